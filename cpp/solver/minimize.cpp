#include "solver/minimize.hpp"

#include <chrono>
#include <cmath>

namespace fmlm {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

template <class Phase>
auto timed(const Options& options, double& total, Phase phase) {
  if (!options.timed) return phase();
  const auto start = Clock::now();
  auto result = phase();
  total += seconds_since(start);
  return result;
}

// Proposes, tries and judges one step. Nothing means that the problem had none to propose.
std::optional<Trial> attempt(Problem& problem, StepControl& control, const Options& options,
                             double objective, State& state) {
  if (const auto upcoming = control.upcoming(); !upcoming.empty()) problem.anticipate(upcoming);
  const auto proposal =
      timed(options, state.solve_time, [&] { return problem.propose(control.value()); });
  if (!proposal) {
    ++state.rejected_steps;
    control.failed();
    return {};
  }
  const double decrease =
      objective - timed(options, state.trial_time, [&] { return problem.try_step(); });
  const Trial trial{*proposal, objective, decrease, std::isfinite(decrease) && decrease > 0};
  if (trial.accepted) {
    problem.accept();
    state.losses.push_back(problem.loss());
    state.dampings.push_back(proposal->damping);
    state.relative_decreases.push_back(decrease / objective);
  } else {
    ++state.rejected_steps;
  }
  control.tried(trial);
  problem.review(trial);
  return trial;
}

}  // namespace

Stop minimize(Problem& problem, StepControl& control, const Options& options, State& state) {
  const auto start = Clock::now();
  for (;;) {
    if (auto stop = progress_ended(state.relative_decreases, options.window, options.tolerance,
                                   problem.leniency()))
      return *stop;
    if (auto stop = out_of_steps(int(state.losses.size()), options.max_iter)) return *stop;
    const double objective =
        timed(options, state.linearize_time, [&] { return problem.linearize(); });
    if (auto stop = problem.check_start()) return *stop;

    for (;;) {
      const std::optional<Trial> trial = attempt(problem, control, options, objective, state);
      const bool accepted = trial && trial->accepted;
      if (accepted && options.callback && options.callback(state)) return asked_to_stop();
      if (auto stop = trial ? problem.check_trial(*trial) : std::nullopt) return *stop;
      if (auto stop = control.settled()) return *stop;
      if (auto stop = out_of_time(options.timed ? options.spent + seconds_since(start) : 0,
                                  options.max_time))
        return *stop;
      if (accepted) break;
      if (control.exhausted()) {
        control.recover();
        if (problem.sharpen()) break;
        return stalled(objective);
      }
    }
  }
}

}  // namespace fmlm
