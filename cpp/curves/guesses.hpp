#pragma once

#include <cstdint>
#include <vector>

#include "curves/survey.hpp"

namespace fmlm::curves {

// Random values for a parameter whose meaning is unknown. Whatever it is, it has a unit, so it is
// likely to be a place on an axis, a width, a rate, a frequency in the data, a pure number, or some
// other product of the data's scales. The sequence is the same in every search.
class Guesses {
 public:
  // `data` is what the model's values should be, and `start` holds the user's hints.
  Guesses(const Survey& survey, const Bounds& bounds, const Vector& data, const Vector& start)
      : survey_(survey), bounds_(bounds), data_(data), start_(start) {}

  // Takes places and frequencies from a signal: the data, and later what a fit has left of them.
  void attend(const Vector& signal);

  // A value for parameter j, within its bounds, from the data alone.
  double fresh(Index j);
  // One near its value in `point`.
  double nearby(Index j, const Vector& point);
  // One near the value of another parameter, which may have the same role in another term.
  double like(Index j, double other);

  // Set if no linear parameter carries the data's unit, so that another must.
  bool needs_height = false;
  // The share of guesses that may have any size, as the model may hold a constant of nature.
  double wild_share = 0.01;

  double uniform();
  Index below(Index count) { return Index(uniform() * double(count)); }

 private:
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  double log_uniform(double low, double high);
  double sign(double negative_share) { return uniform() < negative_share ? -1 : 1; }
  double width(const Axis& axis);
  double place(const Axis& axis);
  double frequency(Index axis);
  double product(const Axis& axis);
  double any(Index j);
  double between_bounds(Index j);
  double inside(Index j, double value);

  const Survey& survey_;
  const Bounds& bounds_;
  const Vector& data_;
  const Vector& start_;
  std::uint64_t state_ = 0;
  // How the model is guessed to take its frequencies.
  Index form_ = 0;
  // For the first signal and the latest: the running sum of its fourth powers, and for each axis
  // its strongest waves.
  struct Features {
    std::vector<double> energy;
    std::vector<std::vector<Axis::Wave>> waves;
  };
  std::vector<Features> features_;
};

}  // namespace fmlm::curves
