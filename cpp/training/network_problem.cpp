#include "training/network_problem.hpp"

#include <utility>

namespace fmlm {
namespace {

// Below this mean squared residual, in scaled units, float32 outputs are too coarse.
constexpr double kFloat32Floor = 1e-8;

}  // namespace

Vector NetworkSettings::errors(const Matrix& sums) const {
  return (loss_sum(sums, kSquares) * units.array()).rowwise().sum() / counts.array();
}

void NetworkSettings::require_fit(const Architecture& network, const Sharing& sharing,
                                  const Terms& terms, const Vector& penalties) const {
  const auto by_output = [&](const Matrix& matrix) {
    return matrix.rows() == sharing.datasets() && matrix.cols() == network.outputs();
  };
  if (!by_output(units) || !by_output(terms.output_weights) || !by_output(terms.thresholds) ||
      counts.size() != sharing.datasets() || penalties.size() != sharing.size()) {
    throw std::invalid_argument("the problem's parts do not fit together");
  }
}

NetworkProblem::NetworkProblem(const Architecture& network, const Loss& loss,
                               const Sharing& sharing, Sums& sums, Team& team,
                               NetworkSettings settings, Penalties penalties, Terms terms,
                               Vector weights, int epoch)
    : weights(std::move(weights)),
      next_terms(std::move(terms)),
      epoch(epoch),
      network_(network),
      loss_(loss),
      sharing_(sharing),
      sums_(sums),
      local_(dynamic_cast<LocalSums*>(&sums)),
      team_(team),
      settings_(std::move(settings)),
      terms_(next_terms),
      evaluated_with_(next_terms) {
  if (Evidence* given = std::get_if<Evidence>(&penalties)) evidence = std::move(*given);
  penalties_ = evidence ? evidence->penalty_by_weight() : std::get<Vector>(penalties);
  settings_.require_fit(network, sharing, terms_, penalties_);
  if (!local_ && (settings_.dual || settings_.shortcuts)) {
    throw std::invalid_argument("the dual form and the shortcuts need the rows in this process");
  }
  if (settings_.shortcuts && !settings_.dual) sampling_.emplace(*local_);
  evaluation_ = sums_.evaluate(request(this->weights, terms_));
}

double NetworkProblem::value(const Evaluation& evaluation, const Vector& stored) const {
  return terms_.total(evaluation.sums, kLoss) + stored.cwiseAbs2().dot(penalties_) + offset_;
}

Vector NetworkProblem::descent(const Evaluation& evaluation, const Vector& stored) const {
  return sharing_.collect(evaluation.gradient) - penalties_.cwiseProduct(stored);
}

double NetworkProblem::scaled_error() const {
  const double residuals = settings_.counts.sum() * double(network_.outputs());
  return loss_sum(evaluation_.sums, kSquares).sum() / residuals;
}

double NetworkProblem::leniency() const {
  return settings_.goal > 0 ? 1 : leniency_for(scaled_error());
}

void NetworkProblem::build_system() {
  system_.reset();
  system_ = settings_.dual ? dual_system(terms_.float32, *local_, team_)
                           : primal_system(terms_.float32, sums_, sharing_, team_);
}

void NetworkProblem::relinearize() {
  current_ = request(weights, terms_);
  if (evaluated_with_ != terms_) {
    evaluation_ = sums_.evaluate(current_);
    evaluated_with_ = terms_;
  }
  system_->assemble(current_);
}

double NetworkProblem::linearize() {
  const double error = scaled_error();
  if (error < kFloat32Floor) next_terms.float32 = false;
  const bool promoted = next_terms.float32 != terms_.float32;
  terms_ = next_terms;
  if (!system_ || promoted) build_system();
  if (sampling_) sampling_->prepare(network_, error);
  relinearize();
  if (evidence && Evidence::is_due(epoch)) tune();
  descent_ = descent(evaluation_, weights);
  offset_ = -terms_.excess(evaluation_.sums, loss_);
  return value_ = value(evaluation_, weights);
}

Vector NetworkProblem::determined() {
  if (!system_ || !system_->factor(penalties_)) return {};
  return system_->determined();
}

void NetworkProblem::tune() {
  next_terms.thresholds = evidence->tuned_thresholds(evaluation_.sums, terms_);
  if (!evidence->tuned()) return;
  const Vector shares = determined();
  if (shares.size() == 0) {
    next_terms.float32 = false;
    return;
  }
  evidence->estimate(shares, evaluation_.sums, terms_, epoch);
  evidence->tune_penalties(weights);
  penalties_ = evidence->penalty_by_weight();
  next_terms.output_weights = evidence->tuned_output_weights(terms_);
}

IterativeSolution NetworkProblem::refine(const Vector& b, double tolerance) {
  const auto multiply = [&](const Vector& direction) -> Vector {
    const double scale = direction.cwiseAbs().maxCoeff();  // keeps float32 in range
    const Matrix image = local_->curvature_times(current_, sharing_.spread(direction / scale));
    return scale * sharing_.collect(image) + shift_.cwiseProduct(direction);
  };
  return conjugate_gradient(
      b, multiply, [&](const Vector& r) { return system_->solve(r); }, tolerance, 5);
}

Vector NetworkProblem::solve(const Vector& b) {
  return settings_.dual ? refine(b, terms_.float32 ? 1e-3 : 1e-20).x : system_->solve(b);
}

std::optional<Proposal> NetworkProblem::propose(double damping) {
  shift_ = penalties_.array() + damping;
  const bool factored = system_->factor(shift_);
  // Switch to float64 once the damping is under 2% of float32's rounding of the diagonal.
  if (!factored || shift_.mean() < 0.02 * system_->resolution()) next_terms.float32 = false;
  if (!factored) return {};
  Vector solved;  // the descent through the factor, where that is the step itself
  if (sampling_ && sampling_->audit_is_due(epoch)) {
    IterativeSolution solution = refine(descent_, 0.05);
    sampling_->audited(epoch, solution.iterations);
    step_ = std::move(solution.x);
  } else {
    step_ = solve(descent_);
    if (!settings_.dual) solved = step_;
  }
  const Proposal plain{step_.dot(descent_ + damping * step_), damping};
  return settings_.shortcuts ? improve_step(plain, std::move(solved)) : plain;
}

// A trial's gradient serves the next epoch, so it is taken with the next output weights.
Request NetworkProblem::trial_request(const Vector& step) const {
  return request(weights + step, {next_terms.output_weights, terms_.thresholds, terms_.float32});
}

void NetworkProblem::anticipate(std::span<const double> dampings) {
  if (!sums_.batches()) return;
  std::vector<Request> requests;
  for (const double damping : dampings) {
    if (system_->factor(penalties_.array() + damping)) {
      const Request trial = trial_request(system_->solve(descent_));
      requests.push_back(trial);
      if (trial.terms != next_terms) requests.push_back({trial.weights, next_terms});
    }
  }
  sums_.anticipate(requests);
}

double NetworkProblem::try_step() {
  if (!extended_) {
    const Request trial = trial_request(step_);
    trial_ = sums_.evaluate(trial);
    trial_terms_ = trial.terms;
  }
  return value(trial_, weights + step_);
}

void NetworkProblem::accept() {
  weights += step_;
  std::swap(evaluation_, trial_);
  std::swap(evaluated_with_, trial_terms_);
  ++epoch;
  idle_updates_ = 0;
}

std::optional<Stop> NetworkProblem::check_start() {
  double worst = errors().maxCoeff();
  if (worst <= settings_.goal && terms_.float32) {
    // Predictions are made in float64, and it is they that must meet the goal.
    worst = settings_
                .errors(sums_.losses(
                    request(weights, {terms_.output_weights, terms_.thresholds, false})))
                .maxCoeff();
  }
  return goal_met(worst, settings_.goal);
}

// Asked here too, so that the step which meets the goal is not followed by a curvature.
std::optional<Stop> NetworkProblem::check_trial(const Trial& trial) {
  return trial.accepted ? check_start() : std::nullopt;
}

bool NetworkProblem::sharpen() {
  next_terms.float32 = false;
  if (terms_.float32) return true;
  // A nearly linear fit reaches its minimum long before the evidence has settled.
  constexpr int kMostIdleUpdates = 30;
  if (!evidence || !evidence->tuned() || ++idle_updates_ > kMostIdleUpdates) return false;
  const Vector before = penalties_;
  tune();
  return ((penalties_ - before).array().abs() > 0.05 * before.array()).any();
}

std::vector<Matrix> NetworkProblem::posterior(double floor) {
  next_terms.float32 = false;
  terms_ = next_terms;
  build_system();
  relinearize();
  if (!system_->factor(penalties_.array() + floor)) return {};
  evidence.value().estimate(system_->determined(), evaluation_.sums, terms_, epoch);
  return std::exchange(system_, nullptr)->posterior();
}

}  // namespace fmlm
