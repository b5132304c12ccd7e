#include "curves/survey.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

namespace fmlm::curves {

namespace {

// In place, by Cooley and Tukey's method. The size is a power of two.
void fourier_transform(std::vector<std::complex<double>>& values) {
  const std::size_t size = values.size();
  for (std::size_t i = 1, reversed = 0; i < size; ++i) {
    std::size_t bit = size;
    do {
      reversed ^= bit /= 2;
    } while (!(reversed & bit));
    if (i < reversed) std::swap(values[i], values[reversed]);
  }
  for (std::size_t half = 1; half < size; half *= 2) {
    const auto turn = std::polar(1.0, std::numbers::pi / double(half));
    for (std::size_t first = 0; first < size; first += 2 * half) {
      std::complex<double> twiddle = 1;
      for (std::size_t i = first; i < first + half; ++i, twiddle *= turn) {
        const auto odd = twiddle * values[i + half];
        values[i + half] = values[i] - odd;
        values[i] += odd;
      }
    }
  }
}

}  // namespace

Axis::Axis(const Vector& coordinates) : points(coordinates) {
  std::vector<double> gaps(points.begin(), points.end());
  if (!std::ranges::is_sorted(gaps)) std::ranges::sort(gaps);
  low = gaps.front();
  high = gaps.back();
  span = high > low ? high - low : high != 0 ? std::abs(high) : 1;
  for (std::size_t i = 0; i + 1 < gaps.size(); ++i) gaps[i] = gaps[i + 1] - gaps[i];
  gaps.back() = 0;
  std::erase(gaps, 0.0);
  if (gaps.empty()) gaps.push_back(span);
  const auto tenth = gaps.begin() + std::ssize(gaps) / 10;
  std::ranges::nth_element(gaps, tenth);
  spacing = *tenth;
}

// The peaks of |Σ sᵢ exp(iωxᵢ)|, with at least four frequencies to the width of a peak. The points
// need not be evenly spaced: each goes to the nearest node of a grid that is finer than most gaps.
std::vector<Axis::Wave> Axis::waves(const Vector& signal, Index count) const {
  const Index m = points.size();
  const double gap = std::max(spacing, span / (4 * double(m)));
  if (!std::isfinite(span / gap)) return {};
  std::vector<std::complex<double>> grid(std::bit_ceil(std::size_t(4 * span / gap) + 4));
  for (Index i = 0; i < m; ++i) grid[std::size_t((points[i] - low) / gap + 0.5)] += signal[i];
  fourier_transform(grid);
  const double step = 2 * std::numbers::pi / (gap * double(grid.size()));
  const Index size = std::ssize(grid) / 2 + 1;
  Vector power(size);
  for (Index k = 0; k < size; ++k) power[k] = std::sqrt(std::norm(grid[k]));
  std::vector<std::pair<double, double>> peaks;
  for (Index k = 1; k + 1 < size; ++k) {
    const double rise = power[k] - power[k - 1], fall = power[k] - power[k + 1];
    if (rise > 0 && fall >= 0) {
      peaks.emplace_back(-power[k], step * (double(k) + 0.5 * (rise - fall) / (rise + fall)));
    }
  }
  count = std::min(count, std::ssize(peaks));
  std::ranges::partial_sort(peaks, peaks.begin() + count);
  std::vector<Wave> best;
  const double whole = 0.5 * double(m) * signal.squaredNorm();
  for (Index k = 0; k < count; ++k) {
    best.push_back({peaks[k].first * peaks[k].first / whole, peaks[k].second});
  }
  return best;
}

double Survey::structure(const Vector& residuals) const {
  const Index m = residuals.size();
  const double squares = residuals.squaredNorm();
  double sum = 0;
  for (const Index lag : {1, 2}) {
    double products = 0;
    for (Index i = lag; i < m; ++i) products += residuals[order[i]] * residuals[order[i - lag]];
    sum += squares > 0 ? std::pow(products / squares, 2) : 0;
  }
  return double(m) * sum;
}

double Survey::noise(const Vector& residuals) const {
  double sum = 0;
  for (Index i = 1; i < residuals.size(); ++i) {
    sum += std::pow(residuals[order[i]] - residuals[order[i - 1]], 2);
  }
  return 0.5 * sum / double(residuals.size());
}

Vector Survey::smoothed(const Vector& values) const {
  const Index m = values.size();
  Vector medians = values;
  for (Index i = 0; m >= 5 && i < m; ++i) {
    std::array<double, 5> window;
    for (Index k = 0; k < 5; ++k) window[k] = values[order[std::clamp<Index>(i - 2, 0, m - 5) + k]];
    std::ranges::sort(window);
    medians[order[i]] = window[2];
  }
  return medians;
}

}  // namespace fmlm::curves
