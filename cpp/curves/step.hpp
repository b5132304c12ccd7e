#pragma once

#include <vector>

#include "curves/curvature.hpp"
#include "curves/model.hpp"

namespace fmlm::curves {

// Minimises gᵀp + ½‖Jp‖² within a trust radius, ‖Dp‖ ≤ Δ, and within a box. The damping that meets
// the radius is found as in MINPACK.
class StepSolver {
 public:
  StepSolver(Curvature& curvature, const Vector& gradient, const Vector& scale)
      : curvature_(curvature), gradient_(gradient), scale_(scale) {}

  // The limits of p, which include zero. Set them, then call `prepare` after each linearisation.
  Bounds box;
  void prepare();

  // The decrease that the undamped step of the unblocked parameters promises, and how far their
  // columns are from depending on each other.
  double best_decrease() const { return best_decrease_; }
  double independence() const { return independence_; }

  // Returns the damping. The curvature is left factored for the parameters that moved freely.
  double solve(double radius, Vector& step);
  // Whether the box changed the last step.
  bool clipped() const { return clipped_; }

  double length(const Vector& step) const { return scale_.cwiseProduct(step).norm(); }
  bool inside(const Vector& step) const;

 private:
  double meet_radius(double radius, Vector& step);
  void meet_box(double damping, Vector& step);
  bool advance(double damping, Vector& step);
  bool release(double damping, const Vector& step);

  Curvature& curvature_;
  const Vector& gradient_;
  const Vector& scale_;

  std::vector<Index> unblocked_, free_;
  Vector newton_, target_, projected_, reached_, work_;
  double best_decrease_ = 0, independence_ = 1, damping_ = 0;
  bool clipped_ = false;
};

}  // namespace fmlm::curves
