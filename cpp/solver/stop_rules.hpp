#pragma once

#include <optional>
#include <span>
#include <string>

// The general stop rules. Each gives nothing while the fit should go on.

namespace fmlm {

enum class Reason {
  kConverged,
  kGoal,
  kStalled,
  kMaxIter,
  kMaxTime,
  kCallback,
  kEarlyStopping,
  kInterrupted,
  // The finer rules of a problem with few parameters.
  kSmallGradient,
  kSmallDecrease,
  kShortStep,
  kSmallDecreaseAndShortStep,
  kMaxEvaluations,
  kJacobianNotFinite,
};

// Why a fit ended, for programs and as a sentence for people.
struct Stop {
  Reason reason;
  std::string message{};
};

Stop asked_to_stop();
Stop stalled(double objective);

std::optional<Stop> out_of_steps(int steps, int max_iter);
std::optional<Stop> out_of_time(double seconds, double max_time);
std::optional<Stop> goal_met(double error, double goal);

// Whether the last `window` of the steps' relative decreases average below `tolerance` times
// `leniency`.
std::optional<Stop> progress_ended(std::span<const double> decreases, int window, double tolerance,
                                   double leniency);

// A nearly exact fit gains a little for ever, so it is held to a looser tolerance. `unexplained` is
// its error as a share of the targets' variance.
double leniency_for(double unexplained);

// printf into a string, for stop messages.
std::string format(const char* pattern, ...);

}  // namespace fmlm
