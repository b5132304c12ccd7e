#include "curves/differences.hpp"

#include <algorithm>
#include <cmath>

namespace fmlm::curves {

void Differences::restart(const Vector& x) {
  method_ = settings_.derivatives;
  largest_size_ = 0;
  largest_ = x.cwiseAbs();
  typical_ = largest_;
  norms_.setZero(x.size());
  errors_.setZero(x.size());
  curved_.setConstant(x.size(), kInfinity);
}

bool Differences::sharpen() {
  if (!rough()) return false;
  method_ = Derivatives::kCentral;
  return true;
}

// Over a quarter of the step, a smooth model bends a quarter as much for its change. A bend that
// does not fade so is noise. A central difference over a step h is then off by a share of about
// noise/(slope·h) + (κh)², where κh is the smooth bend for the change.
bool Differences::widen(const Vector& x, const Vector& values, double change) {
  Vector widths(x.size()), slopes(x.size()), curvatures(x.size());
  spare_.resize(values.size());
  point_ = x;
  double noise = 0;
  for (Index j = 0; j < x.size(); ++j) {
    double step = std::min(0.05 * (typical_[j] > 0 ? typical_[j] : 1), 64 * change / norms_[j]);
    double last = kInfinity, last_change = 0;
    widths[j] = slopes[j] = curvatures[j] = 0;
    for (Index calls = 0; calls < kCallsToWiden; calls += 2, step /= 4) {
      const Estimate at = difference(x, values, j, stencil(x, j, step, true), spare_.data());
      const double crooked = at.bend / at.change;
      if (!std::isfinite(crooked)) continue;
      if (widths[j] == 0) {
        widths[j] = at.step;
        slopes[j] = at.change / at.step;
        curvatures[j] = crooked / at.step;
      }
      if (crooked < 1e-4) break;
      // A wave can look straight by chance, but its change then does not shrink with the step.
      if (crooked > 0.6 * last && last < 0.3 && at.change < 0.7 * last_change) {
        noise = std::max(noise, at.bend);
        break;
      }
      last = crooked;
      last_change = at.change;
    }
  }
  if (noise == 0) return false;
  for (Index j = 0; j < x.size(); ++j) {
    const double best = std::cbrt(noise / (slopes[j] * curvatures[j] * curvatures[j]));
    widths[j] = widths[j] > 0 ? std::min(2 * widths[j], best) : first_step(x, j);
  }
  widths_ = widths;
  return true;
}

void Differences::evaluate(const Vector& x, Vector& values) {
  ++calls_;
  model_.evaluate(x, values);
  observations_.whiten(values.data(), values.size());
}

void Differences::learn_scales(const Vector& x, const Vector& norms) {
  norms_ = norms;
  // Residuals are small differences of large terms, whose size only the Jacobian reveals.
  term_size_ = size_;
  if (!observations_.target.size()) {
    const auto terms = norms.array() * x.array().abs().min(curved_.array());
    term_size_ = std::max(size_, terms.maxCoeff());
  }
  for (Index j = 0; j < x.size(); ++j) {
    largest_[j] = std::max(largest_[j], std::abs(x[j]));
    const double natural = norms[j] > 0 ? term_size_ / norms[j] : 0;
    typical_[j] = std::min(curved_[j], std::max(std::abs(x[j]), std::min(natural, largest_[j])));
  }
}

void Differences::differentiate(const Vector& x, const Vector& values, Jacobian& jacobian) {
  const Index m = values.size(), n = x.size();
  jumped_ = false;
  size_ = values.norm();
  largest_size_ = std::max(largest_size_, size_);
  if (method_ == Derivatives::kAnalytic) {
    jacobian.assign(model_.jacobian(x));
    if (!observations_.weighted()) return;
    for (Index j = 0; j < n; ++j) observations_.whiten(jacobian.own().col(j).data(), m);
    return;
  }

  if (epsilon_ != model_.epsilon) {
    epsilon_ = model_.epsilon;
    square_root_ = std::sqrt(epsilon_);
    cube_root_ = std::cbrt(epsilon_);
    fourth_root_ = std::sqrt(square_root_);
  }
  learn_scales(x, norms_);
  Matrix& columns = jacobian.overwrite(m, n);
  point_ = x;
  if (method_ != Derivatives::kComplexStep && model_.prefetches()) prefetch(x);
  for (Index j = 0; j < n; ++j) fill_column(x, values, j, columns.col(j).data());
}

double Differences::first_step(const Vector& x, Index j) const {
  if (wide()) return widths_[j];
  if (settings_.diff_step.size()) {
    const double step = std::abs(settings_.diff_step[j] * x[j]);
    if (x[j] + step != x[j]) return step;
  }
  const double scale = typical_[j] > 1e-290 ? typical_[j] : 1;
  if (method_ == Derivatives::kComplexStep) return epsilon_ * scale;
  return (is_central(j) ? cube_root_ : square_root_) * scale;
}

Differences::Stencil Differences::stencil(const Vector& x, Index j, double step,
                                          bool central) const {
  const double lower = bounds_.lower[j], upper = bounds_.upper[j];
  const double above = upper - x[j], below = x[j] - lower;
  step = std::max(step, 4 * kEpsilon * std::abs(x[j]));
  if (central && step < above && step < below) return {x[j] + step, x[j] - step, true};

  // One-sided: away from zero if there is room, else towards the farther bound.
  double reach = std::copysign(central ? 2 * step : step, x[j]);
  if (reach >= above || -reach >= below) {
    reach = std::copysign(std::min(std::abs(reach), 0.5 * std::max(above, below)), above - below);
  }
  const double far = std::clamp(x[j] + reach, lower, upper);
  return {central ? x[j] + 0.5 * reach : far, far, central};
}

void Differences::prefetch(const Vector& x) {
  Matrix points = x.replicate(1, 2 * x.size());
  Index count = 0;
  for (Index j = 0; j < x.size(); ++j) {
    const Stencil at = stencil(x, j, first_step(x, j), is_central(j));
    points(j, count++) = at.near;
    if (at.central) points(j, count++) = at.far;
  }
  model_.prefetch(points.leftCols(count));
}

Differences::Estimate Differences::difference(const Vector& x, const Vector& values, Index j,
                                              Stencil at, double* column) {
  Eigen::Map<Vector> slope(column, values.size());
  const double a = at.near - x[j], b = at.far - x[j];
  point_[j] = at.near;
  evaluate(point_, near_);
  double bend = 0;
  if (at.central) {
    point_[j] = at.far;
    evaluate(point_, far_);
    // The parabola through the three points, from its divided differences.
    near_ = (near_ - values) * (1 / a);
    far_ = ((far_ - values) * (1 / b) - near_) * (a / (b - a));
    slope = near_ - far_;
    bend = far_.norm() * std::abs(a);
  } else {
    slope = (near_ - values) * (1 / a);
  }
  point_[j] = x[j];
  return {std::abs(a), slope.norm() * std::abs(a), bend};
}

void Differences::fill_column(const Vector& x, const Vector& values, Index j, double* column) {
  Eigen::Map<Vector> slope(column, values.size());
  const double step = first_step(x, j);
  if (method_ == Derivatives::kComplexStep) {
    ++calls_;
    model_.evaluate_imaginary(x, j, step, near_);
    slope = near_ / step;
    observations_.whiten(column, slope.size());
    return;
  }

  bool central = is_central(j);
  Estimate estimate = difference(x, values, j, stencil(x, j, step, central), column);
  // The model may end beside x, where it has no bound: try each side alone.
  for (const double side : {-1.0, 1.0}) {
    if (std::isfinite(estimate.change)) break;
    const double length = central ? step * square_root_ / cube_root_ : step;
    const double near = std::clamp(x[j] + side * length, bounds_.lower[j], bounds_.upper[j]);
    estimate = difference(x, values, j, {near, near, false}, column);
  }

  // Takes central differences with another step, and keeps them if they are `better`.
  const auto retry = [&](double length, auto better) {
    spare_.resize(values.size());
    const Estimate other = difference(x, values, j, stencil(x, j, length, true), spare_.data());
    if (!std::isfinite(other.change) || !better(other)) return false;
    slope = spare_;
    estimate = other;
    return central = true;
  };

  const double lost = square_root_ * fourth_root_ * term_size_;
  const bool adapt = adaptive() && !wide();
  // Even a step that the user set is lengthened if rounding hides it, as it does near zero.
  if (!wide() && estimate.change < lost) {
    const double modest = 1e-3 * std::max(1.0, typical_[j]);
    const double longest = std::max(modest, 1e-12 * size_);
    // A longer step must show the same straight line, only more clearly.
    const auto clearer = [&](Estimate other) {
      const double expected =
          (estimate.change + 4 * epsilon_ * term_size_) * other.step / estimate.step;
      return other.step > estimate.step && other.bend <= std::max(lost, 0.1 * other.change) &&
             (other.step <= 2 * modest || other.change <= 10 * expected);
    };
    for (int tries = 0; tries < 4 && estimate.change < lost; ++tries) {
      const double growth = std::min(1e6, square_root_ * term_size_ / estimate.change);
      const double length = std::min(longest, growth * estimate.step);
      if (length < 2 * estimate.step || !retry(length, clearer)) break;
    }
  } else if (adapt) {
    // So large a change from so short a step may hide curvature, which only three points show.
    if (!central && estimate.change > fourth_root_ * largest_size_) {
      retry(step, [](Estimate) { return true; });
    }
    while (estimate.bend > std::max(lost, 2 * fourth_root_ * estimate.change)) {
      const double shrink = std::clamp(cube_root_ * estimate.change / estimate.bend, 1e-3, 0.1);
      // Noise and kinks also look like curvature, but do not fade with the step.
      const auto straighter = [&](Estimate other) {
        return other.bend * estimate.change < 0.3 * estimate.bend * other.change;
      };
      if (!retry(shrink * estimate.step, straighter)) break;
      curved_[j] = estimate.step / cube_root_;
    }
  }

  jumped_ |= adapt && estimate.bend > std::max(0.5 * estimate.change, square_root_ * term_size_);
  const double norm = estimate.change / estimate.step;
  const double rounding = epsilon_ * std::max(term_size_, norm * std::abs(x[j]));
  // A bend that remains is a kink or noise, which says nothing of the other points' slopes.
  const double bend = std::min(2 * fourth_root_, estimate.bend / estimate.change);
  const double truncation = bend * bend * estimate.change;
  errors_[j] = (rounding + truncation) / estimate.step;
}

}  // namespace fmlm::curves
