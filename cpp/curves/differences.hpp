#pragma once

#include "curves/model.hpp"
#include "curves/settings.hpp"

namespace fmlm::curves {

// Evaluates the whitened model and its Jacobian. Differences stay within the bounds, and their
// steps follow each parameter's own scale: one lost in rounding is lengthened, and one that spans
// the model's curvature is shortened.
class Differences {
 public:
  Differences(Model& model, const Observations& observations, const Bounds& bounds,
              const Settings& settings)
      : model_(model), observations_(observations), bounds_(bounds), settings_(settings) {}

  void restart(const Vector& x);
  void evaluate(const Vector& x, Vector& values);
  void differentiate(const Vector& x, const Vector& values, Jacobian& jacobian);

  // Updates `typical` from the norms of the Jacobian's columns at x.
  void learn_scales(const Vector& x, const Vector& norms);
  // The size of each parameter: |x|, more for one near zero, less for one with a large offset.
  const Vector& typical() const { return typical_; }
  const Vector& largest() const { return largest_; }
  // An estimate of the norm of each column's error, or zero where nothing was differenced.
  const Vector& errors() const { return errors_; }
  // Whether a difference of the last Jacobian lay across a jump in the model.
  bool jumped() const { return jumped_; }
  Index calls() const { return calls_; }
  // Before another problem.
  void forget() { calls_ = 0, widths_.resize(0); }

  bool rough() const { return method_ == Derivatives::kForward && !wide(); }
  // Moves from forward to central differences, if that is still to do.
  bool sharpen();

  // Whether the steps are ours to choose.
  bool adaptive() const {
    return (rough() || method_ == Derivatives::kCentral) && !settings_.diff_step.size();
  }
  // Looks for noise in the model, over steps that change its values by about `change`. If there is
  // any, each parameter takes from now on a step that is long enough to average it out.
  bool widen(const Vector& x, const Vector& values, double change);
  bool wide() const { return widths_.size(); }
  static constexpr Index kCallsToWiden = 12;  // at most, for each parameter

 private:
  // The one or two values of a parameter at which a difference evaluates the model.
  struct Stencil {
    double near;
    double far;
    bool central;
  };
  struct Estimate {
    double step;
    // The norms of the first and second differences over one step.
    double change;
    double bend;
  };

  bool is_central(Index j) const { return !rough() || curved_[j] < kInfinity; }
  double first_step(const Vector& x, Index j) const;
  Stencil stencil(const Vector& x, Index j, double step, bool central) const;
  Estimate difference(const Vector& x, const Vector& values, Index j, Stencil at, double* column);
  void fill_column(const Vector& x, const Vector& values, Index j, double* column);
  void prefetch(const Vector& x);

  Model& model_;
  const Observations& observations_;
  const Bounds& bounds_;
  const Settings& settings_;

  Derivatives method_ = Derivatives::kForward;
  Index calls_ = 0;
  bool jumped_ = false;
  // Powers of the model's rounding error ε.
  double epsilon_ = 0, square_root_ = 0, cube_root_ = 0, fourth_root_ = 0;
  // The norm of the values: now, the largest yet, and that of the terms they are made of.
  double size_ = 0, largest_size_ = 0, term_size_ = 0;
  Vector typical_, largest_, norms_, errors_;
  // The distance over which the model bends, for parameters where that is far less than |x|.
  Vector curved_;
  // The steps for a noisy model.
  Vector widths_;
  Vector point_, near_, far_, spare_;
};

}  // namespace fmlm::curves
