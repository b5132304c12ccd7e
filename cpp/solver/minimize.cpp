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

// Proposes, tries and judges one step, and tells the damping how it went.
Trial attempt(Problem& problem, const Options& options, double objective, State& state) {
  Trial trial{objective, std::nan(""), std::nan(""), false};
  const auto proposal =
      timed(options, state.solve_time, [&] { return problem.propose(state.damping.value); });
  if (proposal) {
    state.damping.value = proposal->damping;
    trial.predicted_decrease = proposal->predicted_decrease;
    trial.decrease =
        objective - timed(options, state.trial_time, [&] { return problem.try_step(); });
    trial.accepted = std::isfinite(trial.decrease) && trial.decrease > 0;
  }
  if (trial.accepted) {
    problem.accept();
    state.losses.push_back(problem.loss());
    state.dampings.push_back(state.damping.value);
    state.relative_decreases.push_back(trial.decrease / objective);
    state.damping.accepted(trial.decrease / std::abs(trial.predicted_decrease));
  } else {
    ++state.rejected_steps;
    state.damping.rejected();
  }
  return trial;
}

}  // namespace

Stop minimize(Problem& problem, const Options& options, State& state) {
  const auto start = Clock::now();
  for (;;) {
    if (auto stop = progress_ended(state.relative_decreases, options.window, options.tolerance))
      return *stop;
    if (auto stop = out_of_steps(int(state.losses.size()), options.max_iter)) return *stop;
    const double objective =
        timed(options, state.linearize_time, [&] { return problem.linearize(); });
    if (auto stop = problem.check_start()) return *stop;

    const Damping first_damping = state.damping;
    for (int tries = 0;; ++tries) {
      const auto upcoming = state.damping.upcoming();
      if (tries % upcoming.size() == 0) problem.anticipate(upcoming);
      const Trial trial = attempt(problem, options, objective, state);

      if (trial.accepted && options.callback && options.callback(state)) {
        return {"callback", "The callback asked to stop."};
      }
      if (auto stop = problem.check_trial(trial)) return *stop;
      if (auto stop = out_of_time(options.timed ? seconds_since(start) : 0, options.max_time))
        return *stop;
      if (trial.accepted) break;
      if (state.damping.exhausted()) {
        state.damping = first_damping;
        if (problem.sharpen()) break;
        return {"stalled", format("No step lowers the objective from %g: it is at a minimum, to "
                                  "the precision of the arithmetic.",
                                  objective)};
      }
    }
  }
}

}  // namespace fmlm
