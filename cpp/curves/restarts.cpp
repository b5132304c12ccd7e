// A descent that ends badly is repeated with the trust region in another shape, and the best is
// kept.

#include <algorithm>
#include <cmath>

#include "curves/fit.hpp"

namespace fmlm::curves {
namespace {

// Costs within this share of each other are the same minimum, or its mirror image.
constexpr double kSameCost = 1e-7;

Index sign_changes(const Vector& x, const Vector& start) {
  return (x.array() * start.array() < 0).count();
}

}  // namespace

Status Fit::run(const Eigen::Ref<const Vector>& start, std::function<bool()> callback) {
  callback_ = std::move(callback);
  start_ = start;
  steps_ = evaluations_ = jacobians_ = 0;
  differences_.forget_calls();
  best_.cost = kInfinity;

  const Index patience = 50 * (start.size() + 1);
  Outcome outcome = judge(descend(start, Metric::kJacobian, patience));
  const Index allowance = std::min(patience, 30 + 2 * evaluations_);
  if (outcome.unfinished) descend_again(Vector(here_.x), Metric::kJacobian, patience, outcome);
  for (const Metric metric : {Metric::kRelative, Metric::kPlain}) {
    if (outcome.doubtful) descend_again(start, metric, allowance, outcome);
  }
  if (outcome.status == Status::kBudgetSpent || outcome.unfinished) {
    descend_again(Vector(here_.x), Metric::kJacobian, settings_.max_evaluations, outcome);
  }
  return outcome.status;
}

void Fit::descend_again(const Eigen::Ref<const Vector>& start, Metric metric, Index evaluations,
                        Outcome& outcome) {
  if (evaluations_ + 1 >= settings_.max_evaluations || calls() >= settings_.max_calls) return;
  best_ = here_;
  const Status status = descend(start, metric, evaluations);
  const double margin = kSameCost * std::abs(best_.cost);
  const bool lower = status >= Status::kBudgetSpent && here_.cost < best_.cost - margin;
  const bool as_low = status > Status::kBudgetSpent && here_.cost <= best_.cost + margin;
  const bool preferred = outcome.status == Status::kBudgetSpent ||
                         sign_changes(here_.x, start_) < sign_changes(best_.x, start_);
  if (lower || (as_low && preferred) || status == Status::kCallback) {
    outcome = judge(status);
    return;
  }
  outcome.unfinished = false;
  std::swap(here_, best_);
  differences_.restart(here_.x);
  jacobian_current_ = false;
  step_.setConstant(here_.x.size(), kInfinity);  // no Jacobian at hand is near x
}

Fit::Outcome Fit::judge(Status status) const {
  if (status <= Status::kBudgetSpent) return {status, false, status == Status::kBudgetSpent};
  const Vector& r = here_.residuals;
  const Index m = r.size();
  const auto norms = curvature_.norms().array();
  const double size = r.norm();
  const bool exact = size <= 1e-10 * (norms * differences_.typical().array()).maxCoeff();
  if (m < std::max<Index>(2, start_.size()) || exact) return {status};

  const auto faded = norms < 1e-5 * largest_norms_.array();
  const bool unfinished = faded.any() && solver_.best_decrease() > 1e-4 * std::abs(here_.cost);

  // A parameter has lost its effect, or merged with another.
  const auto inside =
      here_.x.array() > bounds.lower.array() && here_.x.array() < bounds.upper.array();
  const bool lost = (faded && inside && norms * differences_.largest().array() < 1e-3 * size).any();
  const bool merged = solver_.independence() < 1e-10 && first_independence_ > 1e-8;
  // After a rough ride, a parameter has changed sign, or the residuals are a curve and not noise.
  const bool flipped = poor_steps_ >= 2 && sign_changes(here_.x, start_);
  const bool curved = poor_steps_ >= 1 && r.head(m - 1).dot(r.tail(m - 1)) > 0.5 * size * size;
  return {status, unfinished, lost || merged || flipped || curved};
}

}  // namespace fmlm::curves
