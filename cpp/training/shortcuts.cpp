// The part of NetworkProblem that gets more from a factor than the textbook step.

#include "solver/quasi_newton.hpp"
#include "training/network_problem.hpp"

namespace fmlm {

// `solved` is the descent through the factor, if that is known.
Proposal NetworkProblem::improve_step(Proposal plain, Vector solved) {
  const double predicted = plain.predicted_decrease, damping = plain.damping;
  // Bending matters where the residuals are small, and then steps remove much of them.
  if (!sampled() || predicted > 0.03 * value_) bend_step(damping);
  extended_ = extension_pays();
  if (!extended_) return plain;
  // The damping follows how well the first step was predicted, whatever its extension adds.
  const double gain = (value_ - extend(std::move(solved))) / predicted;
  return Proposal{(value_ - value(trial_, weights + step_)) / std::max(gain, 1e-9), damping};
}

// Geodesic acceleration: the outputs bend along a step, and the residuals that this leaves are
// fitted with the same Jacobian and factor.
void NetworkProblem::bend_step(double damping) {
  const Vector moved = weights + step_;
  const Evaluation there = local_->evaluate_displaced(current_, sharing_.networks(moved));
  const Vector correction = solve(descent(there, moved) - damping * step_);
  if (correction.norm() < 0.5 * step_.norm()) step_ += correction;
}

// Leaves the best point found in `step_` and `trial_`, and returns the value after the first step.
double NetworkProblem::extend(Vector solved) {
  trial_ = evaluation_;
  trial_terms_ = terms_;
  const auto probe = [&](const Vector& step, double best) {
    const Vector moved = weights + step;
    Evaluation there = sums_.evaluate(request(moved, terms_));
    Probe result{value(there, moved), descent(there, moved)};
    if (result.value < best) trial_ = std::move(there);
    return result;
  };
  const auto solve = [&](const Vector& b) { return system_->solve(b); };
  const double probe_cost = pass_cost() + system_->solve_cost();
  Extension extension = extend_step(step_, {value_, descent_, std::move(solved)}, probe, solve,
                                    epoch_cost() / probe_cost);
  step_ = std::move(extension.step);
  return extension.first_value;
}

bool NetworkProblem::extension_pays() const {
  // With many small datasets the solves are bound by memory, and cost what the extension saves.
  if (sharing_.datasets() > 1 && system_->solve_cost() > 4 * pass_cost()) return false;
  // Extensions amplify rounding. A small problem is quick without them, and more reproducible.
  return local_->row_count() * network_.outputs() > (epoch_cost() > 2e7 ? 256 : 1000);
}

double NetworkProblem::pass_cost() const {
  return double(local_->row_count()) * network_.pass_cost();
}

// What a new curvature and its factor cost, in multiply-adds.
double NetworkProblem::epoch_cost() const {
  const double factoring = 2 * system_->factor_cost();
  if (settings_.dual) return factoring;
  return factoring + double(local_->curvature_rows()) * local_->plan(0).cost();
}

}  // namespace fmlm
