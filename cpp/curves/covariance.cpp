// What a Fit reports about its result.

#include <algorithm>
#include <cmath>

#include "curves/fit.hpp"

namespace fmlm::curves {
namespace {

// The share of a variance that the Jacobian's errors may explain: before they are reduced, and
// before the variance is taken to be infinite.
constexpr double kAccurate = 1e-9;
constexpr double kDetermined = 1e-2;

}  // namespace

Jacobian& Fit::final_jacobian() {
  if (jacobian_current_ && !loss_.robust()) return jacobian_;
  if (jacobian_current_) --jacobians_;
  jacobian_.transposed_product(differentiate(0, kEpsilon), gradient_);
  return jacobian_;
}

// A bound can switch other parameters off, as a peak's height of zero does its centre and width.
// The rest are still determined. Any other parameter without an effect is a fault of the model.
bool Fit::find_effective(const Vector& norms) {
  effective_.clear();
  for (Index j = 0; j < norms.size(); ++j) {
    if (norms[j] > 0) effective_.push_back(j);
  }
  const bool on_bound =
      (here_.x.array() == bounds.lower.array() || here_.x.array() == bounds.upper.array()).any();
  return on_bound ? !effective_.empty() : std::ssize(effective_) == norms.size();
}

bool Fit::covariance(bool absolute, double* out) {
  const Index n = here_.x.size();
  Eigen::Map<Matrix> result(out, n, n);
  const Index omitted =
      observations.weights.size() > 1 ? (observations.weights.array() == 0).count() : 0;
  const Index freedom = here_.residuals.size() - omitted - n;

  // The last Jacobian serves if the step since then was negligible.
  const bool moved =
      !jacobian_current_ && (step_.array().abs() > 1e-4 * differences_.typical().array()).any();
  bool renew = moved || loss_.robust() || jacobian_.borrowed();
  while (freedom >= (absolute ? 0 : 1)) {
    if (renew) curvature_.build(jacobian_, differentiate(0, kEpsilon), gradient_, team_);
    const Vector& norms = curvature_.norms();
    if (!norms.allFinite() || !find_effective(norms)) break;
    curvature_.restrict(effective_, norms, 1e-6);
    double doubt = curvature_.independence() > 1e-27 ? 0 : kInfinity;
    for (Index j = 0; j < n; ++j) {
      work_ = Vector::Unit(n, j);
      curvature_.solve(work_);
      result.col(j).tail(n - j) = work_.tail(n - j);
      result.row(j).tail(n - j) = work_.tail(n - j);
      if (norms[j] == 0) continue;
      const double error = std::max(differences_.errors()[j], 4 * model_.epsilon * norms[j]);
      doubt += work_[j] * error * error;
    }
    renew = !(doubt < kAccurate) && differences_.sharpen();
    if (renew) continue;
    if (!(doubt < kDetermined)) break;
    if (!absolute) result *= 2 * here_.cost / double(freedom);
    for (Index j = 0; j < n; ++j) {
      if (norms[j] == 0) result(j, j) = kInfinity;
    }
    return true;
  }
  result.setConstant(kInfinity);
  return false;
}

}  // namespace fmlm::curves
