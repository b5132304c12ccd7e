#pragma once

#include "solver/conjugate_gradient.hpp"
#include "solver/problem.hpp"
#include "training/evidence.hpp"
#include "training/sampling.hpp"
#include "training/system.hpp"

namespace fmlm {

struct NetworkSettings {
  // Each dataset's sum of sample weights.
  Vector counts;
  // Turns each dataset's summed squares, output by output, into its share of the reported error.
  Matrix units;
  // The fit ends when every dataset's error is this low.
  double goal = 0;
  // These need the rows in this process.
  bool dual = false;
  bool shortcuts = false;  // sample the curvature, and bend and extend each step

  // Each dataset's reported error, and their mean, from the loss's sums.
  Vector errors(const Matrix& sums) const;
  double loss(const Matrix& sums) const { return errors(sums).dot(counts) / counts.sum(); }

  void require_fit(const Architecture& network, const Sharing& sharing, const Terms& terms,
                   const Vector& penalties) const;
};

// A network on one dataset or several, wherever their rows are.
class NetworkProblem : public Problem {
 public:
  // Either each stored weight's own, or the evidence that keeps them.
  using Penalties = std::variant<Vector, Evidence>;

  // The references must outlive this object.
  NetworkProblem(const Architecture& network, const Loss& loss, const Sharing& sharing, Sums& sums,
                 Team& team, NetworkSettings settings, Penalties penalties, Terms terms,
                 Vector weights, int epoch);

  double linearize() override;
  std::optional<Proposal> propose(double damping) override;
  double try_step() override;
  void accept() override;
  double loss() const override { return settings_.loss(evaluation_.sums); }
  void anticipate(std::span<const double> dampings) override;
  std::optional<Stop> check_start() override;
  std::optional<Stop> check_trial(const Trial& trial) override;
  double leniency() const override;
  bool sharpen() override;

  // Each dataset's error at the current weights.
  Vector errors() const { return settings_.errors(evaluation_.sums); }

  // Brings the evidence's estimates of γ and the noise up to the current weights, in float64,
  // and returns the posterior there. `floor` is added to every penalty. It wants no shortcuts.
  std::vector<Matrix> posterior(double floor);

  const Vector& step() const { return step_; }
  Vector determined();  // by stored weight, after `linearize`
  bool sampled() const { return local_ && local_->sampled(); }

  // With the loop's State, these resume a fit exactly.
  Vector weights;
  std::optional<Evidence> evidence;
  Terms next_terms;  // in force from the next linearisation
  int epoch;

 private:
  Request request(const Vector& stored, const Terms& terms) const {
    return {sharing_.networks(stored), terms};
  }
  Request trial_request(const Vector& step) const;
  double value(const Evaluation& evaluation, const Vector& stored) const;
  Vector descent(const Evaluation& evaluation, const Vector& stored) const;
  double scaled_error() const;
  void build_system();
  void relinearize();
  void tune();
  IterativeSolution refine(const Vector& b, double tolerance);
  Vector solve(const Vector& b);

  // In shortcuts.cpp.
  Proposal improve_step(Proposal plain, Vector solved);
  void bend_step(double damping);
  double extend(Vector solved);
  bool extension_pays() const;
  double pass_cost() const;
  double epoch_cost() const;

  const Architecture& network_;
  const Loss& loss_;
  const Sharing& sharing_;
  Sums& sums_;
  LocalSums* const local_;
  Team& team_;
  const NetworkSettings settings_;
  std::unique_ptr<System> system_;
  std::optional<Sampling> sampling_;

  Vector penalties_;  // of each stored weight
  Terms terms_;
  Request current_;
  Evaluation evaluation_, trial_;
  Terms evaluated_with_, trial_terms_;
  double offset_ = 0;  // added to the objective in this epoch
  double value_ = 0;
  Vector descent_;  // minus half the objective's gradient
  Vector shift_;    // the penalties plus the damping
  Vector step_;
  int idle_updates_ = 0;   // of the evidence, since the last step
  bool extended_ = false;  // `propose` has already tried the step
};

}  // namespace fmlm
