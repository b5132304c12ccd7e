#pragma once

#include <limits>

#include "curves/jacobian.hpp"

namespace fmlm::curves {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A user's function from parameters to a vector of values.
class Model {
 public:
  virtual ~Model() = default;

  virtual void evaluate(const Vector& x, Vector& values) = 0;
  // The imaginary part of the values at x + i·step·e_j.
  virtual void evaluate_imaginary(const Vector& x, Index j, double step, Vector& values) = 0;
  // The user's Jacobian, valid until the next call for one.
  virtual MatrixView jacobian(const Vector& x) = 0;

  // A model that can evaluate many points at once is told which are next, one to a column.
  virtual bool prefetches() const { return false; }
  virtual void prefetch(const Matrix& /*points*/) {}

  // The relative rounding error of the values, known once they have been evaluated.
  double epsilon = kEpsilon;
};

// What the model's values are compared with. The residuals are whiten(values) − whiten(target).
struct Observations {
  // Empty if the values are the residuals. A single entry stands for all.
  Vector target;
  // 1/σ, or empty. Zero leaves a point out.
  Vector weights;
  // L with LLᵀ the covariance of the target, or empty.
  Matrix covariance_factor;

  bool weighted() const { return weights.size() || covariance_factor.size(); }

  void whiten(double* values, Index size) const {
    if (weights.size() == 1) {
      Eigen::Map<Vector>(values, size) *= weights[0];
    } else if (weights.size()) {
      for (Index i = 0; i < size; ++i) values[i] = weights[i] == 0 ? 0 : weights[i] * values[i];
    } else if (covariance_factor.size()) {
      Eigen::Map<Vector> solution(values, size);
      covariance_factor.triangularView<Eigen::Lower>().solveInPlace(solution);
    }
  }
};

struct Bounds {
  Vector lower;
  Vector upper;
};

}  // namespace fmlm::curves
