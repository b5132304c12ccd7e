#include "curves/attempt.hpp"

#include <cmath>

namespace fmlm::curves {

Status Attempt::run(const Eigen::Ref<const Vector>& start, const Bounds& bounds,
                    std::function<bool()> callback) {
  full_ = start;
  free_.clear();
  free_.reserve(start.size());
  for (Index j = 0; j < start.size(); ++j) {
    if (bounds.lower[j] == bounds.upper[j]) {
      full_[j] = bounds.lower[j];
    } else {
      free_.push_back(j);
    }
  }
  const Index n = std::ssize(free_);
  for (Vector* each : {&units_, &start_, &bounds_.lower, &bounds_.upper}) each->resize(n);
  settings.x_scale.resize(given_.x_scale.size() ? n : 0);
  settings.diff_step.resize(given_.diff_step.size() ? n : 0);
  plain_ = n == start.size();
  for (Index k = 0; k < n; ++k) {
    const Index j = free_[k];
    const double size = std::abs(start[j]);
    const bool extreme = std::isnormal(size) && (size < 1e-100 || size > 1e100);
    units_[k] = extreme && rescales ? std::ldexp(1.0, std::ilogb(size)) : 1;
    plain_ &= units_[k] == 1;
    start_[k] = start[j] / units_[k];
    bounds_.lower[k] = bounds.lower[j] / units_[k];
    bounds_.upper[k] = bounds.upper[j] / units_[k];
    if (given_.x_scale.size()) settings.x_scale[k] = given_.x_scale[j] / units_[k];
    if (given_.diff_step.size()) settings.diff_step[k] = given_.diff_step[j];
  }
  return fit_.run(start_, std::move(callback));
}

const Vector& Attempt::expand(const Vector& x) {
  if (plain_) return x;
  for (Index k = 0; k < x.size(); ++k) full_[free_[k]] = x[k] * units_[k];
  return full_;
}

const Vector& Attempt::x() { return expand(fit_.x()); }

void Attempt::evaluate(const Vector& x, Vector& values) {
  const Override quiet(model_.exploring, model_.exploring || exploring);
  model_.evaluate(expand(x), values);
  epsilon = model_.epsilon;
}

void Attempt::evaluate_imaginary(const Vector& x, Index j, double step, Vector& values) {
  model_.evaluate_imaginary(expand(x), free_[j], step * units_[j], values);
}

MatrixView Attempt::jacobian(const Vector& x) {
  const Override quiet(model_.exploring, model_.exploring || exploring);
  const MatrixView all = model_.jacobian(expand(x));
  if (plain_) return all;
  columns_.resize(all.rows, x.size());
  for (Index k = 0; k < x.size(); ++k) {
    for (Index i = 0, j = free_[k]; i < all.rows; ++i) {
      columns_(i, k) = units_[k] * all.data[all.row_major ? i * all.cols + j : j * all.rows + i];
    }
  }
  return {columns_.data(), all.rows, x.size(), false};
}

void Attempt::prefetch(const Matrix& points) {
  Matrix all(full_.size(), points.cols());
  for (Index k = 0; k < points.cols(); ++k) all.col(k) = expand(points.col(k).eval());
  model_.prefetch(all);
}

void Attempt::covariance(bool absolute, double* out) {
  fit_.covariance(absolute, covariance_);
  Eigen::Map<Matrix> result(out, full_.size(), full_.size());
  if (!plain_) result.setZero();
  for (Index k = 0; k < units_.size(); ++k) {
    for (Index i = 0; i < units_.size(); ++i) {
      result(free_[i], free_[k]) = covariance_(i, k) * units_[i] * units_[k];
    }
  }
}

Jacobian& Attempt::final_jacobian() {
  Jacobian& jacobian = fit_.final_jacobian();
  for (Index k = 0; !plain_ && k < units_.size(); ++k) jacobian.own().col(k) /= units_[k];
  return jacobian;
}

}  // namespace fmlm::curves
