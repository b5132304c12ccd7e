#include "curves/step.hpp"

#include <algorithm>
#include <cmath>

namespace fmlm::curves {

void StepSolver::prepare() {
  unblocked_.clear();
  unblocked_.reserve(gradient_.size());
  for (Index j = 0; j < gradient_.size(); ++j) {
    const bool blocked = gradient_[j] > 0 ? box.lower[j] == 0 : box.upper[j] == 0;
    if (!blocked && curvature_.norms()[j] > 0) unblocked_.push_back(j);
  }
  curvature_.restrict(unblocked_, scale_);
  independence_ = curvature_.independence();
  clipped_ = false;
  newton_ = -gradient_;
  curvature_.solve(newton_);
  best_decrease_ = -0.5 * gradient_.dot(newton_);
}

bool StepSolver::inside(const Vector& step) const {
  return (step.array() >= box.lower.array() && step.array() <= box.upper.array()).all();
}

double StepSolver::solve(double radius, Vector& step) {
  if (clipped_) curvature_.restrict(unblocked_, scale_);
  damping_ = meet_radius(radius, step);
  clipped_ = !inside(step) && step.allFinite();
  if (clipped_) {
    meet_box(damping_, step);
    if (const double excess = length(step) / radius; excess > 1.5) step /= excess;
  }
  return damping_;
}

// Newton's method on 1/‖Dp(λ)‖ − 1/Δ, which is nearly linear in λ, kept within a bracket.
double StepSolver::meet_radius(double radius, Vector& step) {
  step = newton_;
  curvature_.factor(0);
  double size = length(step);
  if (size <= 1.1 * radius) return 0;

  const auto correction = [&] {
    work_ = scale_.cwiseAbs2().cwiseProduct(step) / size;
    return (size - radius) / radius / curvature_.inverse_quadratic(work_);
  };
  double low = std::max(0.0, correction());
  double high = gradient_.cwiseQuotient(scale_).norm() / radius;
  if (!(low < high)) low = 0;
  double damping = low > 0 ? low : 1e-3 * high;
  for (int tries = 1;; ++tries) {
    curvature_.factor(damping);
    step = -gradient_;
    curvature_.solve(step);
    size = length(step);
    if (std::abs(size - radius) <= 0.1 * radius || tries == 20) break;
    (size > radius ? low : high) = damping;
    damping += correction();
    if (!(low < damping && damping < high)) damping = std::max(1e-3 * high, std::sqrt(low * high));
  }
  if (size > radius) step = step / size * radius;
  return damping;
}

// An active-set method for the damped model, from p = 0. Each pass lowers the model.
void StepSolver::meet_box(double damping, Vector& step) {
  free_ = unblocked_;
  target_ = step;
  step.setZero();
  for (int releases = 0; advance(damping, step) || (++releases <= 3 && release(damping, step));) {
    curvature_.restrict(free_, scale_);
    curvature_.factor(damping);
    curvature_.product(step, target_);
    target_ = -(gradient_ + target_ + damping * scale_.cwiseAbs2().cwiseProduct(step));
    curvature_.solve(target_);
    target_ += step;
  }
}

// Moves towards the target. Returns whether limits were met, and fixes the parameters at them.
bool StepSolver::advance(double damping, Vector& step) {
  projected_ = target_.cwiseMax(box.lower).cwiseMin(box.upper);
  double share = 1;
  Index first = -1;
  for (const Index j : free_) {
    if (projected_[j] == target_[j]) continue;
    const double reach = (projected_[j] - step[j]) / (target_[j] - step[j]);
    if (reach <= share) share = reach, first = j;
  }
  if (first < 0) {
    step = projected_;
    return false;
  }
  const auto move = [&](double part, Vector& out) {
    out = (step + part * (target_ - step)).cwiseMax(box.lower).cwiseMin(box.upper);
  };
  const auto model = [&](const Vector& p) {
    return 2 * gradient_.dot(p) + curvature_.quadratic(p) + damping * length(p) * length(p);
  };
  move(share, reached_);
  reached_[first] = projected_[first];
  // Going further, along the walls of the box, meets many limits for one factorisation.
  const double least = model(reached_);
  work_ = projected_;
  for (double part = 1; part > std::max(share, 1e-3); move(part /= 2, work_)) {
    if (model(work_) >= least) continue;
    reached_ = work_;
    break;
  }
  step = reached_;
  std::erase_if(free_,
                [&](Index j) { return projected_[j] != target_[j] && step[j] == projected_[j]; });
  return true;
}

// Frees the fixed parameters that the model pulls back into the box. Returns whether there were
// any.
bool StepSolver::release(double damping, const Vector& step) {
  curvature_.product(step, work_);
  const auto count = free_.size();
  for (Index j = 0; j < step.size(); ++j) {
    const double slope = gradient_[j] + work_[j] + damping * scale_[j] * scale_[j] * step[j];
    const bool pulled = slope < 0 ? step[j] == box.lower[j] : step[j] == box.upper[j];
    if (pulled && curvature_.norms()[j] > 0 && std::ranges::find(free_, j) == free_.end()) {
      free_.push_back(j);
    }
  }
  std::ranges::sort(free_);
  return free_.size() > count;
}

}  // namespace fmlm::curves
