#pragma once

#include "curves/fit.hpp"

namespace fmlm::curves {

// A Fit of the parameters that are not fixed, each in a unit of its own.
// Everything public is in terms of the model's own parameters.
class Attempt final : private Model {
 public:
  Attempt(Model& model, const Observations& observations, const Settings& given, Team& team)
      : settings(given),
        model_(model),
        given_(given),
        fit_(*this, observations, bounds_, settings, team) {}

  // A copy, which may be changed between runs.
  Settings settings;
  // Whether a parameter whose start is extremely large or small has that size as its unit, so that
  // the square of its slope stays within the range of a double. Other units are 1.
  bool rescales = false;

  Status run(const Eigen::Ref<const Vector>& start, const Bounds& bounds,
             std::function<bool()> callback = {});

  const Fit& fit() const { return fit_; }
  const Vector& x();
  // The parameters that are not fixed.
  const std::vector<Index>& free() const { return free_; }
  // The norm of the Jacobian's column for the k-th of them.
  double norm(Index k) const { return fit_.norms()[k] / units_[k]; }

  // A fixed parameter has zeros.
  void covariance(bool absolute, double* out);
  // These have a column and an entry for each free parameter.
  Jacobian& final_jacobian();
  Vector gradient() const { return fit_.gradient().cwiseQuotient(units_); }

 private:
  const Vector& expand(const Vector& x);

  void evaluate(const Vector& x, Vector& values) override;
  void evaluate_imaginary(const Vector& x, Index j, double step, Vector& values) override;
  MatrixView jacobian(const Vector& x) override;
  bool prefetches() const override { return model_.prefetches(); }
  void prefetch(const Matrix& points) override;
  bool excuses(std::exception_ptr error) override { return model_.excuses(error); }

  Model& model_;
  const Settings& given_;
  Bounds bounds_;
  Fit fit_;
  std::vector<Index> free_;
  Vector units_, full_, start_;
  // Whether every parameter is free, in a unit of 1.
  bool plain_ = true;
  Matrix columns_, covariance_;
};

}  // namespace fmlm::curves
