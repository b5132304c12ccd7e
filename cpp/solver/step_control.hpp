#pragma once

#include <cmath>
#include <vector>

#include "solver/stop_rules.hpp"

namespace fmlm {

// What a problem's linear model says of a step.
struct Proposal {
  // The decrease of the objective that the model promises.
  double predicted_decrease;
  // The damping with which the step was solved for.
  double damping;
  // For a trust radius: the step's length, and the objective's decrease along it to first order.
  double length = 0;
  double slope = 0;
};

// What became of a proposal.
struct Trial {
  Proposal proposal;
  double objective;  // before the step
  double decrease;   // not finite if the objective could not be evaluated
  bool accepted;

  // The actual decrease over the predicted one.
  double gain() const { return decrease / std::abs(proposal.predicted_decrease); }
};

// Decides how far the next step may go, from how the earlier ones went. Its value is a damping, a
// trust radius or a rate, and the loop is given the kind that its problem's `propose` takes.
class StepControl {
 public:
  virtual ~StepControl() = default;

  virtual double value() const = 0;

  virtual void tried(const Trial& trial) = 0;

  // The problem had no step to propose.
  virtual void failed() = 0;

  // Whether no value is left to try at this linearisation.
  virtual bool exhausted() const = 0;

  // Returns from there to a value with which a sharper linearisation, or a later fit, can begin.
  virtual void recover() = 0;

  // Why the fit has converged, if the control can tell.
  virtual std::optional<Stop> settled() const { return {}; }

  // If every step is rejected, the values from this one on that are worth trying all at once.
  virtual std::vector<double> upcoming() const { return {}; }
};

}  // namespace fmlm
