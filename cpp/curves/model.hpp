#pragma once

#include <exception>
#include <limits>
#include <stdexcept>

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
  virtual void evaluate_imaginary(const Vector& /*x*/, Index /*j*/, double /*step*/,
                                  Vector& /*values*/) {
    throw std::logic_error("This model takes no complex parameters.");
  }
  // The user's Jacobian, valid until the next call for one.
  virtual MatrixView jacobian(const Vector& /*x*/) {
    throw std::logic_error("This model has no Jacobian of its own.");
  }

  // A model that can evaluate many points at once is told which are next, one to a column.
  virtual bool prefetches() const { return false; }
  virtual void prefetch(const Matrix& /*points*/) {}

  // Whether an exception only means that the model has no value at a point. Ctrl-C does not.
  virtual bool excuses(std::exception_ptr /*error*/) { return false; }

  // Set while the points are not of the user's choosing, so that an overflow is nothing to warn of.
  bool exploring = false;
  // Set while they are wild guesses. A model may then give up on a point that takes it too long,
  // and takes from `work_left` the calls that it makes inside.
  bool guessing = false;
  long long work_left = 0;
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

  // The target, whitened, for `size` values.
  void whitened_target(Index size, Vector& out) const {
    out = target;
    if (out.size() == 1) out.setConstant(size, target[0]);
    if (out.size()) whiten(out.data(), size);
  }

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

// Gives a variable another value until the end of the scope.
template <class Value>
class Override {
 public:
  Override(Value& variable, Value value) : variable_(variable), old_(variable) { variable = value; }
  ~Override() { variable_ = old_; }

 private:
  Value& variable_;
  Value old_;
};

// A parameter whose two bounds are equal is fixed.
struct Bounds {
  Vector lower;
  Vector upper;
};

}  // namespace fmlm::curves
