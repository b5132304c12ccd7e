#include "curves/fit.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace fmlm::curves {
namespace {

// A bound is reached on the step after this many were held back by it. Many models degenerate on
// their bounds (a width of zero), so one wild step must not land there.
constexpr int kApproaches = 2;
constexpr int kMaxCorrections = 3;
constexpr double kMaxEntries = 2e9;  // 16 GB

Status status_of(Reason reason) {
  switch (reason) {
    case Reason::kSmallGradient:
      return Status::kGtol;
    case Reason::kSmallDecrease:
      return Status::kFtol;
    case Reason::kShortStep:
    case Reason::kStalled:
      return Status::kXtol;
    case Reason::kSmallDecreaseAndShortStep:
      return Status::kFtolAndXtol;
    case Reason::kJacobianNotFinite:
      return Status::kJacobianNotFinite;
    case Reason::kCallback:
      return Status::kCallback;
    default:
      return Status::kBudgetSpent;
  }
}

}  // namespace

Status Fit::descend(const Eigen::Ref<const Vector>& start, Metric metric, Index evaluations) {
  metric_ = metric;
  evaluation_limit_ = std::min(settings_.max_evaluations, evaluations_ + evaluations);
  if (const auto refusal = begin(start)) return *refusal;
  Options options;
  options.timed = false;
  if (callback_) {
    options.callback = [&](const State&) {
      in_callback_ = true;  // and stays so if it throws
      const bool stop = here_.cost < best_.cost && callback_();
      in_callback_ = false;
      return stop;
    };
  }
  return status_of(minimize(*this, radius_, options, state_).reason);
}

std::optional<Status> Fit::begin(const Eigen::Ref<const Vector>& start) {
  radius_ = {};
  for (auto* history : {&state_.losses, &state_.dampings, &state_.relative_decreases}) {
    history->clear();
    history->reserve(32);
  }
  small_steps_ = poor_steps_ = vanished_steps_ = noisy_failures_ = 0;
  last_predicted_ = 0;
  reweighting_ = 1;
  learning_ = jacobian_current_ = widened_ = false;
  here_.x = start;
  scale_.setZero(start.size());
  largest_norms_.setZero(start.size());
  pressed_.setZero(start.size());
  differences_.restart(here_.x);

  if (!start.allFinite()) return Status::kStartNotFinite;
  for (Index j = 0; j < start.size(); ++j) {
    const double lower = bounds_.lower[j], upper = bounds_.upper[j];
    if (start[j] > lower && start[j] < upper) continue;
    if (start[j] != lower && start[j] != upper) return Status::kStartOutOfBounds;
    // As in SciPy, the model is first evaluated just inside.
    const double inset = 1e-10 * std::min(start[j] == 0 ? 1 : std::abs(start[j]), upper - lower);
    here_.x[j] += start[j] == lower ? inset : -inset;
    pressed_[j] = kApproaches;
  }
  evaluate(here_);
  if (const Index m = here_.values.size(); double(m) * double(start.size()) > kMaxEntries) {
    throw std::invalid_argument(
        format("%td residuals by %td parameters are too many for a dense Jacobian, which may have "
               "%.0f entries. If it is sparse, pass jac_sparsity or a sparse jac.",
               m, start.size(), kMaxEntries));
  }
  if (evaluations_ == 1) first_cost_ = here_.cost;
  if (!std::isfinite(here_.cost)) return Status::kStartNotFinite;
  return {};
}

void Fit::evaluate(Point& point) {
  differences_.evaluate(point.x, point.values);
  if (evaluations_++ == 0) observations_.whitened_target(point.values.size(), target_);
  if (target_.size()) {
    point.residuals = point.values - target_;
  } else {
    point.residuals = point.values;
  }
  point.cost = loss_.cost(point.residuals, target_);
}

void Fit::move(const Vector& step, Point& point) {
  point.x = here_.x + step;
  for (Index j = 0; j < step.size(); ++j) {
    if (std::abs(point.x[j]) <= 2 * kEpsilon * std::abs(step[j])) point.x[j] = 0;  // only rounding
    if (step[j] <= bounds_.lower[j] - here_.x[j]) point.x[j] = bounds_.lower[j];
    if (step[j] >= bounds_.upper[j] - here_.x[j]) point.x[j] = bounds_.upper[j];
  }
  point.x = point.x.cwiseMax(bounds_.lower).cwiseMin(bounds_.upper);
}

// Evaluates the Jacobian at x, and returns the v for which the gradient is Jᵀv. For a robust loss
// each row is scaled by the root of the loss's curvature, kept above both floors.
const Vector& Fit::differentiate(double least_share, double least_curvature) {
  ++jacobians_;
  jacobian_current_ = true;
  differences_.differentiate(here_.x, here_.values, jacobian_);
  if (!loss_.reweights()) return here_.residuals;
  loss_.derivatives(here_.residuals, target_, slope_, weights_);
  weights_ = weights_.cwiseMax(least_share * slope_).cwiseMax(least_curvature).cwiseSqrt();
  jacobian_.own().array().colwise() *= weights_.array();
  slope_ = slope_.cwiseProduct(here_.residuals).cwiseQuotient(weights_);
  return slope_;
}

double Fit::linearize() {
  const Vector& v = differentiate(reweighting_, 1e-200);
  curvature_.build(jacobian_, v, gradient_, team_);
  jacobian_finite_ = curvature_.norms().allFinite();
  if (!jacobian_finite_) {
    // An infinite slope on a bound, as of √x at 0, only keeps that parameter there.
    for (Index j = 0; j < gradient_.size(); ++j) {
      const bool on_bound = here_.x[j] == bounds_.lower[j] || here_.x[j] == bounds_.upper[j];
      if (on_bound && !std::isfinite(curvature_.norms()[j])) jacobian_.own().col(j).setZero();
    }
    curvature_.build(jacobian_, v, gradient_, team_);
    jacobian_finite_ = curvature_.norms().allFinite();
    if (!jacobian_finite_) return here_.cost;
  }
  differences_.learn_scales(here_.x, curvature_.norms());
  update_scale();
  if (radius_.value() == 0) radius_.reset(first_radius(v.norm()));
  update_box();
  solver_.prepare();
  if (jacobians_ == 1) first_independence_ = solver_.independence();

  if (learning_) {
    old_gradient_ = gradient_ - old_gradient_;
    secant_.remember(last_step_, old_gradient_);
  } else {
    secant_.clear();
  }
  learning_ = stuck_ = widened_ = false;
  return here_.cost;
}

void Fit::update_scale() {
  const Vector& norms = curvature_.norms();
  largest_norms_ = largest_norms_.cwiseMax(norms);
  if (metric_ == Metric::kJacobian && !settings_.x_scale.size()) {
    // Never lowering a scale keeps a parameter from running off to where it has no effect.
    scale_ = largest_norms_.cwiseMax(1e-150);
  } else if (metric_ == Metric::kJacobian) {
    scale_ = settings_.x_scale.cwiseInverse();
  } else if (metric_ == Metric::kPlain) {
    scale_.setOnes();
  } else {
    const auto size = differences_.largest().array();
    scale_ = (size > 0).select(size.inverse(), 1);
  }
}

double Fit::first_radius(double residual_norm) const {
  const double start = solver_.length(here_.x);
  if (metric_ == Metric::kRelative) return 0.1 * std::max(start, 1.0);
  // A start near zero says nothing of how far the parameters must move, but the residuals do.
  const double steepest = curvature_.norms().cwiseQuotient(scale_).maxCoeff();
  return settings_.radius_factor * std::max(start, 0.5 * residual_norm / steepest);
}

void Fit::update_box() {
  Bounds& box = solver_.box;
  box.lower = bounds_.lower - here_.x;
  box.upper = bounds_.upper - here_.x;
  for (Index j = 0; j < pressed_.size(); ++j) {
    if (pressed_[j] >= kApproaches) continue;
    const double near = 1e-6 * differences_.typical()[j];
    const double share = pressed_[j] == 0 ? 0.7 : 0.9;
    if (-box.lower[j] > near) box.lower[j] *= share;
    if (box.upper[j] > near) box.upper[j] *= share;
  }
}

std::optional<Proposal> Fit::propose(double radius) {
  if (stuck_) return {};
  damping_ = solver_.solve(radius, step_);
  predicted_ = -gradient_.dot(step_) - 0.5 * curvature_.quadratic(step_);
  if (damping_ == 0 && !solver_.clipped() && !secant_.empty()) {
    secant_.solve(curvature_, gradient_, work_);
    const double predicted = -0.5 * gradient_.dot(work_);
    if (predicted > 0 && solver_.inside(work_) && solver_.length(work_) <= 2 * radius) {
      step_ = work_;
      predicted_ = predicted;
    }
  }
  move(step_, trial_);
  stuck_ = !step_.allFinite() || trial_.x == here_.x;
  if (stuck_) return {};
  return Proposal{predicted_, damping_, solver_.length(step_), -gradient_.dot(step_)};
}

double Fit::try_step() {
  evaluate(trial_);
  if (jacobian_.borrowed()) jacobian_current_ = false;  // the model may have written over it
  for (int count = 0; count < kMaxCorrections && correct_trial();) ++count;
  return trial_.cost;
}

// A disappointing trial shows how the residuals curve along the step: c = r(x + p) − r − Jp. Moving
// by the damped solution of J a = −c bends the step along the valley, at one evaluation instead of
// a Jacobian. It is geodesic acceleration, with the curvature measured over the whole step.
bool Fit::correct_trial() {
  const double shortfall = predicted_ - (here_.cost - trial_.cost);
  if (!std::isfinite(shortfall) || shortfall < 0.25 * predicted_) return false;
  if (loss_.reweights() || budget_spent() || !secant_.empty()) return false;

  work_ = trial_.x - here_.x;
  discrepancy_ = here_.residuals - trial_.residuals;
  jacobian_.add_product(step_, discrepancy_);
  jacobian_.transposed_product(discrepancy_, correction_);
  curvature_.solve(correction_);
  if (!(solver_.length(correction_) < 0.5 * solver_.length(step_))) return false;
  work_ += correction_;
  if (!solver_.inside(work_)) return false;

  discrepancy_ = trial_.residuals;
  jacobian_.add_product(correction_, discrepancy_);
  if (!(trial_.cost - 0.5 * discrepancy_.squaredNorm() > 0.5 * shortfall)) return false;
  move(work_, corrected_);
  evaluate(corrected_);
  if (!(corrected_.cost < trial_.cost)) return false;
  std::swap(trial_, corrected_);
  return true;
}

void Fit::accept() {
  const double gain = (here_.cost - trial_.cost) / predicted_;
  const bool settled = damping_ == 0 && !solver_.clipped() && predicted_ < 0.1 * here_.cost;
  learning_ = settled && !loss_.reweights() && (!secant_.empty() || std::abs(gain - 1) > 0.01);
  if (learning_) {
    last_step_ = trial_.x - here_.x;
    jacobian_.transposed_product(trial_.residuals, old_gradient_);
  }
  for (Index j = 0; j < step_.size(); ++j) {
    const bool held = step_[j] == solver_.box.lower[j] || step_[j] == solver_.box.upper[j];
    pressed_[j] = held ? pressed_[j] + 1 : damping_ > 0 ? pressed_[j] : 0;
  }
  std::swap(here_, trial_);
  if (here_.cost < best_.cost) ++steps_;
  jacobian_current_ = false;
}

void Fit::review(const Trial& trial) {
  if (TrustRadius::went_well(trial)) {
    reweighting_ = std::max(1e-8, reweighting_ * 0.3);
  } else if (TrustRadius::went_badly(trial)) {
    reweighting_ = std::min(1.0, reweighting_ * 4);
    if (!trial.accepted) secant_.clear();
    if (predicted_ > 1e-4 * trial.objective) ++poor_steps_;
  }
}

}  // namespace fmlm::curves
