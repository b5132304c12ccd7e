#pragma once

#include <algorithm>

#include "solver/step_control.hpp"

namespace fmlm {

// Nielsen's rule: the better the linear model predicted a step, the further the damping falls, and
// each rejection in a row raises it by a growing factor.
class Damping final : public StepControl {
 public:
  // Beyond `maximum` the fit has stalled.
  Damping(double value, double maximum) : value_(value), first_(value), maximum_(maximum) {}

  double value() const override { return value_; }

  void tried(const Trial& trial) override {
    if (!trial.accepted) return failed();
    const double surprise = 2 * trial.gain() - 1;
    const double factor = std::max(1 / kGreatestFall, 1 - surprise * surprise * surprise);
    first_ = value_ = std::max(kMinimum, value_ * factor);
    rejections_ = 0;
  }

  void failed() override { value_ *= kFirstRise * (1 << std::min(rejections_++, 20)); }

  bool exhausted() const override { return !(value_ <= maximum_); }

  void recover() override {
    value_ = first_;
    rejections_ = 0;
  }

  std::vector<double> upcoming() const override {
    if (rejections_ % kTriedAtOnce) return {};
    std::vector<double> values;
    for (Damping future = *this; std::ssize(values) < kTriedAtOnce; future.failed()) {
      values.push_back(future.value_);
    }
    return values;
  }

 private:
  static constexpr double kGreatestFall = 3, kFirstRise = 2, kMinimum = 1e-20;
  static constexpr int kTriedAtOnce = 3;

  double value_;
  double first_;  // before the rejections in a row
  double maximum_;
  int rejections_ = 0;
};

}  // namespace fmlm
