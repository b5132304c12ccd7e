#pragma once

#include "solver/step_control.hpp"

namespace fmlm {

// The rate of steps on batches. It is cut whenever a stretch of them gains next to nothing, since
// their noise then outweighs what is left to gain.
class Pace final : public StepControl {
 public:
  explicit Pace(double tolerance) : least_gain_(kStepsInAStretch * tolerance) {}

  double value() const override { return kFirstRate * std::pow(kCut, cuts_); }

  void tried(const Trial& trial) override {
    if (!trial.accepted || trial.decrease < least_gain_ * trial.objective) failed();
  }

  void failed() override { ++cuts_; }
  bool exhausted() const override { return cuts_ > kMostCuts; }
  void recover() override {}

  std::optional<Stop> settled() const override {
    if (!least_gain_ || cuts_ < kCutsToSettle) return {};
    return Stop{Reason::kConverged,
                format("At each of %d falling rates, a stretch of batches lowered the objective by "
                       "less than %g of itself, which is %g times tol.",
                       cuts_, least_gain_, kStepsInAStretch)};
  }

 private:
  static constexpr double kFirstRate = 0.15, kCut = 0.4;
  // A stretch must gain what this many dense steps would have to.
  static constexpr double kStepsInAStretch = 40;
  static constexpr int kCutsToSettle = 5, kMostCuts = 12;

  double least_gain_;
  int cuts_ = 0;
};

}  // namespace fmlm
