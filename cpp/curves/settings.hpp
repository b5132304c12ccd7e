#pragma once

#include "curves/loss.hpp"

namespace fmlm::curves {

enum class Derivatives { kAnalytic, kForward, kCentral, kComplexStep };

// SciPy's codes, and below them the other reasons that a fit fails.
enum class Status {
  kRunaway = -7,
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
  // Whether a doubtful descent may be repeated, and its end probed.
  bool restarts = false;
  // The most rounds of the search for a start, and the calls after which it must end.
  Index search_rounds = 0;
  Index search_calls = 0;
};

}  // namespace fmlm::curves
