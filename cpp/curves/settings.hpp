#pragma once

#include "curves/loss.hpp"

namespace fmlm::curves {

enum class Derivatives { kAnalytic, kForward, kCentral, kComplexStep };

// SciPy's codes, and below them the reasons that a fit has no result.
enum class Status {
  kModelRaised = -6,
  kJacobianNotFinite = -5,
  kStartNotFinite = -4,
  kStartOutOfBounds = -3,
  kCallback = -2,
  kBudgetSpent = 0,
  kGtol = 1,
  kFtol = 2,
  kXtol = 3,
  kFtolAndXtol = 4,
};

struct Settings {
  Derivatives derivatives = Derivatives::kForward;
  // Zero turns a rule off.
  double ftol = 1e-8;
  double xtol = 1e-8;
  double gtol = 1e-8;
  // The most evaluations, without and with those for differences.
  Index max_evaluations = 0;
  Index max_calls = 0;
  // Empty means the inverse norms of the Jacobian's columns.
  Vector x_scale;
  // Relative steps for differences. Empty means that they adapt.
  Vector diff_step;
  // The first trust radius, as a multiple of the scaled start.
  double radius_factor = 1;
  Loss loss;
};

}  // namespace fmlm::curves
