#include "solver/stop_rules.hpp"

#include <algorithm>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <numeric>

namespace fmlm {

Stop asked_to_stop() { return {Reason::kCallback, "The callback asked to stop."}; }

Stop stalled(double objective) {
  return {Reason::kStalled, format("No step lowers the objective from %g: it is at a minimum, to "
                                   "the precision of the arithmetic.",
                                   objective)};
}

std::optional<Stop> out_of_steps(int steps, int max_iter) {
  if (steps < max_iter) return {};
  return Stop{Reason::kMaxIter, format("Took max_iter=%d steps; raise it to go on.", max_iter)};
}

std::optional<Stop> out_of_time(double seconds, double max_time) {
  if (seconds < max_time) return {};
  return Stop{Reason::kMaxTime, format("Ran for max_time=%g s; raise it to go on.", max_time)};
}

std::optional<Stop> goal_met(double error, double goal) {
  if (!(error <= goal)) return {};
  return Stop{Reason::kGoal, format("The training error, %.3g, met goal=%g.", error, goal)};
}

std::optional<Stop> progress_ended(std::span<const double> decreases, int window, double tolerance,
                                   double leniency) {
  if (window < 1 || std::ssize(decreases) < window) return {};
  const double mean = std::accumulate(decreases.end() - window, decreases.end(), 0.0) / window;
  if (!(mean < tolerance * leniency)) return {};
  std::string message = format(
      "The last %d steps lowered the objective by %.2g of itself each, below ", window, mean);
  if (mean < tolerance) return Stop{Reason::kConverged, message + format("tol=%g.", tolerance)};
  return Stop{Reason::kConverged,
              message + format("%.2g, to which tol=%g is eased for so close a fit.",
                               tolerance * leniency, tolerance)};
}

double leniency_for(double unexplained) {
  constexpr double kCloseFit = 1e-4, kGreatestLeniency = 25;
  return std::min(1 + kCloseFit / std::abs(unexplained), kGreatestLeniency);
}

std::string format(const char* pattern, ...) {
  char text[512];
  va_list values;
  va_start(values, pattern);
  std::vsnprintf(text, sizeof text, pattern, values);
  va_end(values);
  return text;
}

}  // namespace fmlm
