#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "solver/problem.hpp"

namespace fmlm {

// What the loop remembers. With the problem's parameters and the step control, it resumes a fit.
struct State {
  int rejected_steps = 0;
  // One entry for each accepted step.
  std::vector<double> losses;
  std::vector<double> dampings;
  std::vector<double> relative_decreases;
  // Seconds by phase.
  double linearize_time = 0;
  double solve_time = 0;
  double trial_time = 0;
};

struct Options {
  // The most accepted steps, counting those already in the state.
  int max_iter = std::numeric_limits<int>::max();
  double max_time = std::numeric_limits<double>::infinity();
  // Seconds of `max_time` that are already gone.
  double spent = 0;
  // Stop when the last `window` steps lowered the objective by less than this share each, on
  // average. Zero turns the rule off.
  double tolerance = 0;
  int window = 10;
  // Whether to read the clock, for the phases and `max_time`. A fit of microseconds feels it.
  bool timed = true;
  // Called after each accepted step. Returning true ends the fit.
  std::function<bool(const State&)> callback;
};

// The Levenberg-Marquardt loop. If an exception passes through it, such as the user's interrupt,
// the problem and the state still describe the last accepted step.
Stop minimize(Problem& problem, StepControl& control, const Options& options, State& state);

}  // namespace fmlm
