#pragma once

#include <optional>
#include <span>

#include "solver/step_control.hpp"
#include "solver/stop_rules.hpp"

namespace fmlm {

// Something that Levenberg-Marquardt can minimise. It owns its parameters and its linear algebra.
class Problem {
 public:
  virtual ~Problem() = default;

  // Builds the linear model at the current parameters and returns the objective there. Only here
  // and in `sharpen` may a problem change its objective, for example to update a penalty.
  virtual double linearize() = 0;

  // Solves for the step at the step control's value. Nothing means that there is no such step.
  virtual std::optional<Proposal> propose(double control) = 0;

  // The objective after the step last proposed.
  virtual double try_step() = 0;

  // Moves to the step last tried.
  virtual void accept() = 0;

  // Lets the problem adapt its own model to how a step went, after any `accept`.
  virtual void review(const Trial& /*trial*/) {}

  // The figure that the history records for the current parameters.
  virtual double loss() const = 0;

  // The values that will be asked for if every step is rejected. A problem whose evaluations have
  // a long latency can try them all at once.
  virtual void anticipate(std::span<const double> /*controls*/) {}

  // Multiplies the loop's tolerance at the current parameters.
  virtual double leniency() const { return 1; }

  // The problem's own stop rules, asked after each linearisation and after each trial.
  virtual std::optional<Stop> check_start() { return {}; }
  virtual std::optional<Stop> check_trial(const Trial& /*trial*/) { return {}; }

  // Called when no step gives progress. Returns whether the problem switched to more exact
  // arithmetic or derivatives, or retuned its objective. The loop then linearises again and goes
  // on.
  virtual bool sharpen() { return false; }
};

}  // namespace fmlm
