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
  differences_.forget();
  best_.cost = kInfinity;
  in_callback_ = false;
  noise_probes_ = 2;
  if (start.size() == 0) {  // every parameter is fixed
    exact_ = true;
    return begin(start).value_or(Status::kGtol);
  }
  if (!settings_.restarts) {
    return judge(descend(start, Metric::kJacobian, settings_.max_evaluations)).status;
  }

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
  Status status = Status::kModelRaised;
  try {
    const Override exploring(model_.exploring, model_.exploring || metric != Metric::kJacobian);
    status = descend(start, metric, evaluations);
  } catch (...) {
    const bool needed = outcome.status == Status::kBudgetSpent && metric == Metric::kJacobian;
    if (needed || in_callback_ || !model_.excuses(std::current_exception())) throw;
  }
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

// The norm of the largest term that the residuals are made of.
double Fit::term_size() const {
  return curvature_.norms().cwiseProduct(differences_.typical()).maxCoeff();
}

Fit::Outcome Fit::judge(Status status) {
  final_norms_ = curvature_.norms();
  if (status < Status::kBudgetSpent) return {status};
  final_independence_ = solver_.independence();
  const Vector& r = here_.residuals;
  const Index m = r.size();
  const auto norms = curvature_.norms().array();
  const double size = residual_norm_ = r.norm();
  // Huge terms that cancel leave residuals that are small beside them, but not beside the data.
  exact_ = size <= 1e-10 * term_size() &&
           size <= 1e-6 * (target_.size() ? target_.norm() : std::sqrt(2 * std::abs(first_cost_)));
  stalled_ = !differences_.wide() &&
             solver_.best_decrease() >
                 std::max(0.1 / double(m), 1e3 * settings_.ftol) * std::abs(here_.cost);
  stalled_ |= differences_.jumped();
  if (status == Status::kBudgetSpent) return {status, false, true};
  if (m < std::max<Index>(2, start_.size()) || exact_) return {status};

  const auto faded = norms < 1e-5 * largest_norms_.array();
  const bool unfinished = faded.any() && solver_.best_decrease() > 1e-4 * std::abs(here_.cost);

  // A parameter has lost its effect, or merged with another.
  const auto inside =
      here_.x.array() > bounds_.lower.array() && here_.x.array() < bounds_.upper.array();
  const bool lost = (faded && inside && norms * differences_.largest().array() < 1e-3 * size).any();
  const bool merged = solver_.independence() < 1e-10 && first_independence_ > 1e-8;
  // After a rough ride, a parameter has changed sign, or the residuals are a curve and not noise.
  const bool flipped = poor_steps_ >= 2 && sign_changes(here_.x, start_);
  const bool curved = poor_steps_ >= 1 && r.head(m - 1).dot(r.tail(m - 1)) > 0.5 * size * size;
  return {status, unfinished, lost || merged || flipped || curved};
}

}  // namespace fmlm::curves
