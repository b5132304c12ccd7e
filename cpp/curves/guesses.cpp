#include "curves/guesses.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fmlm::curves {

using std::numbers::pi;

// SplitMix64. The standard library's distributions differ between compilers.
double Guesses::uniform() {
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return double((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

double Guesses::log_uniform(double low, double high) {
  return std::exp(uniform(std::log(low), std::log(high)));
}

void Guesses::attend(const Vector& signal) {
  if (features_.size() > 1) features_.pop_back();
  Features& features = features_.emplace_back();
  double sum = 0;
  const double unit = 1 / std::max(signal.cwiseAbs().maxCoeff(), 1e-300);
  for (const double value : signal) {
    const double square = unit * value * unit * value;
    features.energy.push_back(sum += square * square);
  }
  for (const Axis& axis : survey_.axes) features.waves.push_back(axis.waves(signal, 3));
}

double Guesses::width(const Axis& axis) {
  if (uniform() < 0.5) return axis.span * log_uniform(0.03, 1);
  return log_uniform(std::min(axis.spacing, 0.03 * axis.span), 4 * axis.span);
}

// Near a point, and most often one where the signal is strong.
double Guesses::place(const Axis& axis) {
  const auto& energy = features_[below(std::ssize(features_))].energy;
  const Index m = axis.points.size();
  const Index i = uniform() < 0.5 ? below(m)
                                  : std::ranges::lower_bound(energy, uniform() * energy.back()) -
                                        energy.begin();
  return axis.points[std::min(i, m - 1)] + axis.spacing * uniform(-0.5, 0.5);
}

// As an angular frequency, a frequency or a period; perhaps of a wave that the model squares, or of
// two that it multiplies.
double Guesses::frequency(Index axis) {
  const auto& found = features_[below(std::ssize(features_))].waves[axis];
  double angular = 1 / width(survey_.axes[axis]);
  if (!found.empty()) angular = found[uniform() < 0.5 ? 0 : below(std::ssize(found))].frequency;
  if (found.size() > 1 && uniform() < 0.2) {
    angular = std::abs(found[0].frequency + sign(0.5) * found[1].frequency) / 2;
  }
  angular += uniform(-0.5, 0.5) / survey_.axes[axis].span;
  if (uniform() < 0.2) angular /= 2;
  if (uniform() < 0.3) form_ = below(3);
  return form_ == 0 ? angular : form_ == 1 ? angular / (2 * pi) : 2 * pi / angular;
}

// xⁱ·yʲ, for a length or a position x and a size y of the data.
double Guesses::product(const Axis& axis) {
  static constexpr int kPowers[][2] = {{0, 1},  {0, 1}, {0, 1},   {1, 0},  {1, 0},  {-1, 0},
                                       {-1, 0}, {2, 0}, {-2, 0},  {-2, 0}, {-3, 0}, {0, -1},
                                       {-1, 1}, {1, 1}, {-1, -1}, {1, -1}};
  const auto& powers = kPowers[below(std::ssize(kPowers))];
  const double x = uniform() < 0.5 ? width(axis) : place(axis);
  const double y = uniform() < 0.5 ? data_[below(data_.size())] : data_.cwiseAbs().maxCoeff();
  const double factor = uniform() < 0.3 ? 1 : sign(0.2) * log_uniform(0.1, 10);
  return factor * std::pow(x, powers[0]) * std::pow(y, powers[1]);
}

double Guesses::any(Index j) {
  const Index index = below(std::ssize(survey_.axes));
  const Axis& axis = survey_.axes[index];
  if (needs_height && uniform() < 0.25) {
    return uniform() < 0.5 ? data_[below(data_.size())] : product(axis);
  }
  // The more of the data is a wave of several cycles, the likelier is a frequency.
  const auto& waves = features_[0].waves[index];
  if (!waves.empty() && waves[0].frequency * axis.span > 4 * pi &&
      uniform() < 0.4 * std::min(waves[0].share, 0.6))
    return frequency(index);
  if (uniform() < wild_share) return sign(0.2) * log_uniform(1e-40, 1e40);
  double choice = 100 * uniform();
  const auto percent = [&](double share) { return (choice -= share) < 0; };
  if (percent(18)) return place(axis);
  if (percent(16)) return sign(0.05) * width(axis);
  if (percent(14)) return sign(0.25) / width(axis);
  if (percent(14)) return sign(0.25) * log_uniform(0.2, 6);
  if (percent(10)) return frequency(index);
  if (percent(14)) return product(axis);
  if (percent(4)) {  // a pole or an origin beside the data
    return sign(0.3) * (uniform() < 0.6 ? axis.low - width(axis) : axis.high + width(axis));
  }
  if (percent(3)) {  // a logarithm
    const double value = uniform() < 0.6 ? place(axis) : data_[below(data_.size())];
    return uniform() < 0.6 ? std::log(std::abs(value)) : std::log10(std::abs(value));
  }
  if (percent(2)) {  // a place in units of a width, or the reverse
    return sign(0.3) * place(axis) * (uniform() < 0.5 ? 1 : place(axis)) / width(axis);
  }
  if (percent(2)) return start_[j] * log_uniform(0.3, 3);
  return sign(0.2) * log_uniform(1e-8, 1e8);
}

double Guesses::between_bounds(Index j) {
  const double lower = bounds_.lower[j], upper = bounds_.upper[j];
  if (std::isfinite(upper - lower)) {
    const bool decades = lower > 0 && uniform() < 0.5;
    return std::clamp(decades ? log_uniform(lower, upper) : uniform(lower, upper), lower, upper);
  }
  const double bound = std::isfinite(lower) ? lower : std::isfinite(upper) ? upper : 0;
  const double distance = (bound == 0 ? 1 : std::abs(bound)) * log_uniform(1e-3, 1e2);
  return std::isfinite(upper) ? upper - distance : bound + distance;
}

double Guesses::inside(Index j, double value) {
  return value > bounds_.lower[j] && value < bounds_.upper[j] ? value : fresh(j);
}

double Guesses::fresh(Index j) {
  const bool boxed = std::isfinite(bounds_.upper[j] - bounds_.lower[j]);
  for (int tries = boxed && uniform() < 0.3 ? 0 : 8; tries > 0; --tries) {
    const double value = any(j);
    if (value > bounds_.lower[j] && value < bounds_.upper[j]) return value;
  }
  return between_bounds(j);
}

double Guesses::nearby(Index j, const Vector& point) {
  const Axis& axis = survey_.axes[below(std::ssize(survey_.axes))];
  const bool placed = point[j] > axis.low - axis.span && point[j] < axis.high + axis.span;
  if (placed && uniform() < 0.5) return inside(j, point[j] + 0.3 * sign(0.5) * width(axis));
  return inside(j, point[j] * std::exp(sign(0.5) * log_uniform(0.03, 2)));
}

double Guesses::like(Index j, double other) { return inside(j, other * log_uniform(0.3, 3)); }

}  // namespace fmlm::curves
