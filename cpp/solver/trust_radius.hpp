#pragma once

#include <algorithm>

#include "solver/step_control.hpp"

namespace fmlm {

// Moré's rule, as in MINPACK: the radius grows after a step that kept its promise, and shrinks
// after one that fell far short of it.
class TrustRadius final : public StepControl {
 public:
  static bool went_well(const Trial& trial) { return trial.gain() >= 0.75; }
  static bool went_badly(const Trial& trial) { return !(trial.gain() >= 0.25); }

  // Only a problem knows the scale of its parameters, so it sets the first radius.
  void reset(double radius) { radius_ = radius; }

  double value() const override { return radius_; }

  void tried(const Trial& trial) override {
    const double length = trial.proposal.length, slope = trial.proposal.slope;
    if (went_well(trial)) {
      radius_ = std::max(radius_, 2 * length);
    } else if (went_badly(trial)) {
      // The minimum of the parabola through the objective and its slope, and the trial's objective.
      const double share = 0.5 * slope / (slope - trial.decrease);
      radius_ = std::min(radius_, length) *
                (share > kLeastShare ? std::min(share, kMostShare) : kLeastShare);
    }
  }

  // Any radius has a step unless it is too short to move the parameters, and so would a shorter be.
  void failed() override { exhausted_ = true; }

  bool exhausted() const override { return exhausted_; }
  void recover() override { exhausted_ = false; }

 private:
  static constexpr double kLeastShare = 0.2, kMostShare = 0.5;

  double radius_ = 0;
  bool exhausted_ = false;
};

}  // namespace fmlm
