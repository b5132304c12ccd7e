#pragma once

#include <optional>
#include <span>

#include "solver/stop_rules.hpp"

namespace fmlm {

struct Proposal {
  // The decrease of the objective that the linearised model promises.
  double predicted_decrease;
  // The damping of the step. A problem may use another than it was asked for.
  double damping;
};

// What became of a proposal.
struct Trial {
  double objective;  // before the step
  double decrease;   // not finite if the objective could not be evaluated
  double predicted_decrease;
  bool accepted;
};

// Something that Levenberg-Marquardt can minimise. It owns its parameters and its linear algebra.
class Problem {
 public:
  virtual ~Problem() = default;

  // Builds the linear model at the current parameters and returns the objective there. Only here
  // and in `sharpen` may a problem change its objective, for example to update a penalty.
  virtual double linearize() = 0;

  // Solves for the step of a damping. Nothing means that the system could not be solved.
  virtual std::optional<Proposal> propose(double damping) = 0;

  // The objective after the step last proposed.
  virtual double try_step() = 0;

  // Moves to the step last tried.
  virtual void accept() = 0;

  // The figure that the history records for the current parameters.
  virtual double loss() const = 0;

  // The dampings that will be asked for if every step is rejected. A problem whose evaluations have
  // a long latency can try them all at once.
  virtual void anticipate(std::span<const double> /*dampings*/) {}

  // The problem's own stop rules, asked after each linearisation and after each trial.
  virtual std::optional<Stop> check_start() { return {}; }
  virtual std::optional<Stop> check_trial(const Trial& /*trial*/) { return {}; }

  // Called when no damping gives progress. Returns whether the problem switched to more exact
  // arithmetic or derivatives, or retuned its objective. The loop then linearises again and goes
  // on.
  virtual bool sharpen() { return false; }
};

}  // namespace fmlm
