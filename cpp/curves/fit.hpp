#pragma once

#include <functional>

#include "curves/differences.hpp"
#include "curves/secant.hpp"
#include "curves/step.hpp"
#include "solver/minimize.hpp"
#include "solver/trust_radius.hpp"

namespace fmlm::curves {

// The Problem of a user's residual function, within bounds. Its steps are held by a trust
// radius. One Fit can serve many fits in turn, and then reuses its memory.
class Fit final : private Problem {
 public:
  // The observations, the bounds and the settings, but for their loss, may change between runs.
  Fit(Model& model, const Observations& observations, const Bounds& bounds,
      const Settings& settings, Team& team)
      : model_(model),
        observations_(observations),
        bounds_(bounds),
        settings_(settings),
        team_(team),
        loss_(settings.loss) {}

  // `callback` follows each accepted step, and ends the fit by returning true.
  Status run(const Eigen::Ref<const Vector>& start, std::function<bool()> callback = {});

  const Vector& x() const { return here_.x; }
  const Vector& residuals() const { return here_.residuals; }
  double residual_norm() const { return residual_norm_; }
  double cost() const { return here_.cost; }
  double first_cost() const { return first_cost_; }
  Index steps() const { return steps_; }
  Index evaluations() const { return evaluations_; }
  Index jacobians() const { return jacobians_; }
  Index calls() const { return differences_.calls(); }

  // The whitened target.
  const Vector& target() const { return target_; }
  // Near x, after a run that found a point: the norms of the Jacobian's columns, and how far those
  // that no bound holds are from depending on each other.
  const Vector& norms() const { return final_norms_; }
  double independence() const { return final_independence_; }
  // Whether the residuals are only the rounding of the model's terms.
  bool exact() const { return exact_; }
  // Whether the fit ended at a jump, or with a promised decrease that no step delivered.
  bool stalled() const { return stalled_; }

  // The Jacobian at x, scaled so that JᵀJ is the Gauss-Newton Hessian of the cost, and the
  // gradient.
  Jacobian& final_jacobian();
  const Vector& gradient() const { return gradient_; }

  // Writes the parameters' covariance, scaled by the residuals' variance unless
  // `absolute`. A parameter that the data do not determine has an infinite variance.
  // Call it before `final_jacobian`.
  void covariance(bool absolute, Matrix& result);

 private:
  struct Point {
    Vector x, values, residuals;
    double cost = 0;
  };

  // How the trust region measures a step: by the Jacobian's columns or `x_scale`, relative to each
  // parameter's size, or as it is.
  enum class Metric { kJacobian, kRelative, kPlain };

  struct Outcome {
    Status status;
    // The linear model promises more than the trust region allowed.
    bool unfinished = false;
    // There are signs that a lower minimum was missed.
    bool doubtful = false;
  };

  Status descend(const Eigen::Ref<const Vector>& start, Metric metric, Index evaluations);
  void descend_again(const Eigen::Ref<const Vector>& start, Metric metric, Index evaluations,
                     Outcome& outcome);
  Outcome judge(Status status);
  double term_size() const;

  double linearize() override;
  std::optional<Proposal> propose(double radius) override;
  double try_step() override;
  void accept() override;
  void review(const Trial& trial) override;
  double loss() const override { return here_.cost; }
  std::optional<Stop> check_start() override;
  std::optional<Stop> check_trial(const Trial& trial) override;
  bool sharpen() override;

  // Gives a status if the start cannot be used.
  std::optional<Status> begin(const Eigen::Ref<const Vector>& start);
  void evaluate(Point& point);
  void move(const Vector& step, Point& point);
  const Vector& differentiate(double least_share, double least_curvature);
  void update_scale();
  double first_radius(double residual_norm) const;
  void update_box();
  bool correct_trial();
  std::optional<Reason> converged(const Trial& trial);
  bool budget_spent() const;
  std::optional<Stop> check_budget() const;
  bool model_is_rough(const Trial& trial);
  double column_error(Index j) const;
  Index invert(Matrix& inverse, double limit);
  void mark_undetermined(Matrix& inverse);

  Model& model_;
  const Observations& observations_;
  const Bounds& bounds_;
  const Settings& settings_;
  Team& team_;
  Loss loss_;
  State state_;
  TrustRadius radius_;
  std::function<bool()> callback_;
  bool in_callback_ = false;
  Index steps_ = 0, evaluations_ = 0, jacobians_ = 0, evaluation_limit_ = 0;
  double first_cost_ = 0;

  Vector target_;  // whitened
  Point here_, trial_, corrected_;
  Vector start_;
  Point best_;  // of the descents before this one
  Metric metric_ = Metric::kJacobian;
  Vector largest_norms_;
  double first_independence_ = 1;
  Vector final_norms_;
  double final_independence_ = 1, residual_norm_ = 0;
  bool exact_ = false, stalled_ = false;
  Vector gradient_, scale_, step_;
  Differences differences_{model_, observations_, bounds_, settings_};
  Jacobian jacobian_;
  Curvature curvature_;
  StepSolver solver_{curvature_, gradient_, scale_};
  SecantMemory secant_;
  // Whether the Jacobian is that of x, and whether its entries are finite.
  bool jacobian_current_ = false, jacobian_finite_ = true;

  double damping_ = 0;
  double predicted_ = 0, last_predicted_ = 0;
  // A robust loss's curvature is kept above this share of its slope: 1 is reweighted least squares.
  double reweighting_ = 1;
  // For each parameter, the steps in a row that a bound has held back.
  Eigen::VectorXi pressed_;
  // Accepted steps in a row that met ftol.
  int small_steps_ = 0;
  // Trials in this descent that fell far short of their promise.
  int poor_steps_ = 0;
  // Linearisations at which the cost was nothing beside the first.
  int vanished_steps_ = 0;
  // Looks for noise in the model that are left to this run, and trials that have failed since
  // noise was found.
  int noise_probes_ = 0, noisy_failures_ = 0;
  // The differences have just been widened, and the Jacobian must be renewed.
  bool widened_ = false;
  // No further step is proposed from this linearisation.
  bool stuck_ = false;
  // The last step, and the old Jacobian's gradient at its end, if they are to be remembered.
  bool learning_ = false;
  Vector last_step_, old_gradient_;

  Vector slope_, weights_, work_, correction_, discrepancy_;
  std::vector<Index> effective_;
};

}  // namespace fmlm::curves
