#include "curves/projection.hpp"

#include <algorithm>
#include <cmath>

namespace fmlm::curves {
namespace {

// Points at which each parameter may be tested, the draws allowed for them, and the tests that must
// show a straight line.
constexpr Index kTestPoints = 16, kTestDraws = 400, kConfirmations = 4;
// A term that was the same in this many evaluations is not computed again.
constexpr int kConstant = 24;

double largest(const Vector& values) { return values.cwiseAbs().maxCoeff(); }

}  // namespace

bool Projection::call(const Vector& point, Vector& values) {
  ++calls_;
  try {
    model_.evaluate(point, values);
  } catch (...) {
    if (!model_.excuses(std::current_exception())) throw;
    return false;
  }
  epsilon = model_.epsilon;
  observations_.whiten(values.data(), values.size());
  return values.allFinite();
}

// Whether the model is a straight line as some parameters move together, through their origin if
// the bounds allow. `size` becomes the largest value seen, which sets the rounding.
Projection::Shape Projection::shape_along(const Vector& point, const Vector& values,
                                          const std::vector<Index>& moving, double& size) {
  Vector origin = point, other = point;
  double share = -0.6;
  for (const Index j : moving) {
    origin[j] = origin_[j];
    const double beyond = origin_[j] + share * (point[j] - origin_[j]);
    if (beyond < bounds_.lower[j] || beyond > bounds_.upper[j]) share = 0.4;
  }
  for (const Index j : moving) other[j] = origin_[j] + share * (point[j] - origin_[j]);
  if (!call(origin, near_) || !call(other, far_)) return Shape::kBent;
  size = std::max({size, largest(values), largest(near_)});
  far_ -= near_;
  near_ = values - near_;
  far_ -= share * near_;
  const double bend = largest(far_) / size;
  if (bend > std::max(1e-7, 1e3 * epsilon)) return Shape::kBent;
  const bool clear = largest(near_) > 1e-2 * size && bend < std::min(1e-5, 1e5 * epsilon);
  return clear ? Shape::kStraight : Shape::kUnknown;
}

bool Projection::classify(const std::function<Vector()>& draw, bool thorough, Index most_calls) {
  origin_ = Vector::Zero(bounds_.lower.size()).cwiseMax(bounds_.lower).cwiseMin(bounds_.upper);
  point_ = origin_;
  const Index effort = thorough ? 8 : 1, n = origin_.size();
  std::vector<Vector> points, images;
  Index draws = 0;
  const auto has_point = [&](Index k) {
    for (Vector values;
         k >= std::ssize(points) && draws < effort * kTestDraws && calls_ < most_calls; ++draws) {
      if (Vector point = draw(); call(point, values) && largest(values) < 1e200) {
        points.push_back(point);
        images.push_back(values);
      }
    }
    return k < std::ssize(points) && calls_ < most_calls;
  };
  if (!has_point(0)) return false;

  linear_.clear();
  nonlinear_.clear();
  for (Index turn = 0; turn < n; ++turn) {
    const Index j = thorough ? n - 1 - turn : turn;
    if (bounds_.lower[j] == bounds_.upper[j]) continue;
    linear_.push_back(j);
    Index straight = 0;
    Shape shape = Shape::kUnknown;
    for (Index k = 0; k < effort * kTestPoints && straight < effort * kConfirmations &&
                      shape != Shape::kBent && has_point(k);
         ++k) {
      Vector point = points[k], values = images[k];
      double size = 0;
      shape = shape_along(point, values, {j}, size);
      // Its term may be too small to see beside the others.
      for (int tries = 0; tries < 2 && shape == Shape::kUnknown && largest(near_) > 0; ++tries) {
        point[j] = std::clamp(point[j] * largest(values) / largest(near_), bounds_.lower[j],
                              bounds_.upper[j]);
        shape = call(point, values) ? shape_along(point, values, {j}, size) : Shape::kBent;
      }
      if (shape != Shape::kStraight) continue;
      ++straight;
      if (linear_.size() > 1) shape = shape_along(point, values, linear_, size);
    }
    if (shape == Shape::kBent || straight == 0) {
      linear_.pop_back();
      nonlinear_.push_back(j);
    }
  }
  std::ranges::sort(nonlinear_);
  terms_.assign(linear_.size() + 1, {});
  return true;
}

bool Projection::update_terms() {
  for (const Index j : linear_) point_[j] = origin_[j];
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    Term& term = terms_[k];
    if (term.unchanged >= kConstant) continue;
    if (k == 0) {
      if (!call(point_, near_)) return false;
    } else {
      // A long step keeps the offset's rounding out of the column.
      const Index j = linear_[k - 1];
      const double above = bounds_.upper[j] - origin_[j], below = origin_[j] - bounds_.lower[j];
      const double length =
          std::max({1.0, std::abs(origin_[j]), std::min(1e20, 1e3 * largest(terms_[0].values))});
      point_[j] += above >= below ? std::min(length, 0.5 * above) : -std::min(length, 0.5 * below);
      const bool finite = call(point_, near_);
      if (finite) near_ = (near_ - terms_[0].values) * (1 / (point_[j] - origin_[j]));
      point_[j] = origin_[j];
      if (!finite) return false;
    }
    if (term.unchanged >= 0 && term.values.size()) {
      far_ = near_ - term.values;
      const double size = largest(near_);
      // A column of zeros is that of a feature which lies outside the data, and tells nothing.
      term.unchanged = largest(far_) > 1e-12 * size ? -1 : term.unchanged + (k == 0 || size > 0);
    }
    term.values.swap(near_);
  }
  return true;
}

// By modified Gram-Schmidt. A column that depends on those before it keeps the amount of zero.
void Projection::solve_unheld(const Vector& remainder) {
  const Index count = std::ssize(linear_);
  basis_.resize(target_.size(), count + 1);
  triangle_.setZero(count, count + 1);
  sizes_.setZero(count);
  for (Index k = 0; k <= count; ++k) {
    auto column = basis_.col(k);
    if (k < count) {
      if (held_[k]) continue;
      amounts_[k] = 0;
      sizes_[k] = largest(terms_[k + 1].values);
      if (!(sizes_[k] > 1e-290)) continue;
      column = terms_[k + 1].values * (1 / sizes_[k]);
    } else {
      column = remainder;
    }
    for (Index i = 0; i < k; ++i) {
      if (triangle_(i, i) == 0) continue;
      triangle_(i, k) = basis_.col(i).dot(column);
      column -= triangle_(i, k) * basis_.col(i);
    }
    if (k == count) break;
    if (const double own = column.norm(); own > std::sqrt(epsilon)) {
      triangle_(k, k) = own;
      column *= 1 / own;
    }
  }
  for (Index k = count - 1; k >= 0; --k) {
    if (triangle_(k, k) == 0) continue;
    const double amount = triangle_(k, count) / triangle_(k, k);
    for (Index i = 0; i < k; ++i) triangle_(i, count) -= amount * triangle_(i, k);
    amounts_[k] = amount / sizes_[k];
  }
}

// The parameter that is farthest beyond its bound is held there, and the others are solved again.
void Projection::solve(Vector& values) {
  const Index count = std::ssize(linear_);
  held_.assign(count, false);
  amounts_.resize(count);
  values = terms_[0].values;
  for (Index worst = 0; worst >= 0 && count > 0;) {
    remainder_ = target_ - values;
    solve_unheld(remainder_);
    worst = -1;
    double most = 0;
    for (Index k = 0; k < count; ++k) {
      if (held_[k]) continue;
      const Index j = linear_[k];
      const double wanted = origin_[j] + amounts_[k];
      point_[j] = std::clamp(wanted, bounds_.lower[j], bounds_.upper[j]);
      const double excess = std::abs(point_[j] - wanted) * sizes_[k];
      if (excess > most) most = excess, worst = k;
    }
    for (Index k = 0; k < count; ++k) {
      if (held_[k] || (worst >= 0 && k != worst)) continue;
      held_[k] = true;
      values += (point_[linear_[k]] - origin_[linear_[k]]) * terms_[k + 1].values;
    }
  }
}

void Projection::evaluate(const Vector& x, Vector& values) {
  for (Index k = 0; k < x.size(); ++k) point_[nonlinear_[k]] = x[k];
  if (update_terms()) {
    solve(values);
  } else {
    values.setConstant(target_.size(), std::nan(""));
  }
}

void Projection::verify(Vector& values) {
  if (!values.allFinite() || linear_.empty()) return;
  if (!call(point_, near_)) near_.setConstant(target_.size(), kInfinity);
  values.swap(near_);
  near_ -= values;
  if (largest(near_) <= 1e-3 * largest(target_)) return;
  for (Term& term : terms_) term.unchanged = std::min(term.unchanged, 0);
}

}  // namespace fmlm::curves
