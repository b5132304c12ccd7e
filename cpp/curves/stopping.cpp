// When a Fit ends.

#include <algorithm>
#include <cmath>

#include "curves/fit.hpp"

namespace fmlm::curves {
namespace {

// Below this independence of the columns, the error of forward differences shows in the result.
constexpr double kRoughIndependence = 1e-6;
// Steps in a row that may meet ftol while the parameters still move.
constexpr int kMaxSmallSteps = 6;
// Enough to finish a fit whose data are merely tiny beside the start.
constexpr int kMaxVanishedSteps = 40;
// Trials that may fail once the model is known to be noisy. Shorter steps would only chase noise.
constexpr int kMaxNoisyFailures = 3;

}  // namespace

bool Fit::budget_spent() const {
  return evaluations_ >= evaluation_limit_ || calls() >= settings_.max_calls;
}

std::optional<Stop> Fit::check_budget() const {
  if (!budget_spent()) return {};
  return Stop{small_steps_ ? Reason::kSmallDecrease : Reason::kMaxEvaluations};
}

// gtol bounds the cosine between the residuals and the span of the Jacobian's free columns, which
// depends on neither the residuals' units nor the parameters'.
std::optional<Stop> Fit::check_start() {
  if (!jacobian_finite_) return Stop{Reason::kJacobianNotFinite};
  const double best = solver_.best_decrease();
  const double limit = settings_.gtol * settings_.gtol, cost = std::abs(here_.cost);
  // Residuals that only tend to zero, at a singular solution or at infinity, meet no relative rule.
  // Unlike those of tiny data, they have vanished beside the model's present terms as well.
  if (cost <= kEpsilon * kEpsilon * first_cost_ && gradient_.cwiseAbs().maxCoeff() < limit) {
    const bool solved = here_.residuals.norm() <= std::sqrt(kEpsilon) * term_size();
    vanished_steps_ += solved ? kMaxVanishedSteps / 2 : 1;
  }
  if (vanished_steps_ > kMaxVanishedSteps || (best >= 0 && best <= limit * cost)) {
    return Stop{Reason::kSmallGradient};
  }
  return check_budget();
}

std::optional<Stop> Fit::check_trial(const Trial& trial) {
  const double cost = std::abs(trial.objective);
  const bool delicate = solver_.independence() < kRoughIndependence;

  if (differences_.wide()) {
    noisy_failures_ += TrustRadius::went_badly(trial);
    if (noisy_failures_ > kMaxNoisyFailures) return Stop{Reason::kSmallDecrease};
  } else if (model_is_rough(trial)) {
    widened_ = stuck_ = true;
    learning_ = jacobian_current_ = false;
    largest_norms_.setZero();
    radius_.reset(0);
    return check_budget();
  }

  if (const auto reason = converged(trial)) {
    // If the model still promised much, its Jacobian may be at fault.
    const bool unmet = (damping_ > 0 || !trial.accepted) && *reason != Reason::kShortStep &&
                       solver_.best_decrease() > 1e-2 * settings_.ftol * cost;
    const bool shrunk = damping_ > 0 && *reason == Reason::kShortStep;
    if (!differences_.rough() || budget_spent() || !(unmet || shrunk)) return Stop{*reason};
    if (trial.accepted) {
      sharpen();
    } else {
      stuck_ = true;
    }
    return {};
  }
  if (trial.accepted) {
    last_predicted_ = damping_ == 0 ? predicted_ : 0;
    if (delicate && damping_ == 0 && predicted_ < 1e-3 * cost) differences_.sharpen();
  }
  return check_budget();
}

// A smooth model follows its Jacobian over a step that is short for every parameter. One that does
// not may hold an adaptive solver or a random number, and then needs far wider differences.
bool Fit::model_is_rough(const Trial& trial) {
  if (trial.accepted || !noise_probes_ || !differences_.adaptive() || loss_.poisson()) return false;
  work_ = trial_.x - here_.x;
  if ((work_.array().abs() > 0.03 * differences_.typical().array()).any()) return false;
  const double change = curvature_.norms().cwiseProduct(work_).norm();
  discrepancy_ = here_.residuals - trial_.residuals;
  if (loss_.reweights()) discrepancy_.array() *= weights_.array();
  jacobian_.add_product(work_, discrepancy_);
  const double least = std::max(0.1 * change, 1e-5 * here_.residuals.norm());
  if (!(discrepancy_.norm() > std::max(least, 1e3 * model_.epsilon * term_size()))) return false;
  if (calls() + Differences::kCallsToWiden * work_.size() >= settings_.max_calls) return false;
  --noise_probes_;
  return differences_.widen(here_.x, here_.values, here_.residuals.norm());
}

bool Fit::sharpen() {
  if (widened_) return true;
  if (!differences_.sharpen()) return false;
  radius_.reset(1e3 * radius_.value());
  return true;
}

// A small decrease alone leaves the parameters at about √ftol. So ftol also waits until the steps
// still to come, extrapolated from how fast they shrink, would hardly move any parameter.
std::optional<Reason> Fit::converged(const Trial& trial) {
  const double ftol = settings_.ftol, xtol = settings_.xtol;
  const double cost = std::abs(trial.objective);
  const double gain = trial.decrease / predicted_;
  if (damping_ > 0 && gain >= 0.75) return {};  // only the radius kept the step small

  // A parameter that tends to zero never takes a step that is short for its size, so its former
  // size counts too. But while the cost plunges, it may be heading for a merely small value.
  const bool plunging = trial.decrease > 0.999 * cost && here_.cost > 1e-150 * first_cost_;
  const auto size =
      differences_.typical().array() + (plunging ? 0 : xtol) * differences_.largest().array();
  const bool short_step = (step_.array().abs() <= xtol * size).all();
  const bool small = predicted_ <= ftol * cost && std::abs(trial.decrease) <= ftol * cost;
  if (trial.accepted) small_steps_ = small ? small_steps_ + 1 : 0;
  if (short_step) return small ? Reason::kSmallDecreaseAndShortStep : Reason::kShortStep;

  bool settled = small && (small_steps_ >= kMaxSmallSteps || predicted_ <= 1e-4 * ftol * cost);
  if (trial.accepted && damping_ == 0 && predicted_ <= 100 * ftol * cost) {
    const double shrinkage = last_predicted_ > 0 ? std::sqrt(predicted_ / last_predicted_) : 1;
    const double rate = std::min(0.9, std::max(shrinkage, std::abs(gain - 1)));
    const double rest = rate / (1 - rate);
    const double decrease = predicted_ * rest * rest;
    const bool still = (rest * step_.array().abs() <= 50 * ftol * here_.x.array().abs()).all();
    settled = small_steps_ >= kMaxSmallSteps || decrease <= (still ? 1e-2 : 1e-5) * ftol * cost;
  }
  if (settled && ftol > 0) return Reason::kSmallDecrease;
  return {};
}

}  // namespace fmlm::curves
