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
  if (jacobian_current_ && !loss_.reweights()) return jacobian_;
  if (jacobian_current_) --jacobians_;
  jacobian_.transposed_product(differentiate(0, kEpsilon), gradient_);
  return jacobian_;
}

double Fit::column_error(Index j) const {
  return std::max(differences_.errors()[j], 4 * model_.epsilon * curvature_.norms()[j]);
}

// Inverts JᵀJ over the effective parameters. If the Jacobian's errors explain more than `limit` of
// the variances, returns the parameter that is most to blame, and else −1.
Index Fit::invert(Matrix& inverse, double limit) {
  const Index n = here_.x.size();
  curvature_.restrict(effective_, curvature_.norms(), 1e-6);
  if (const Index j = curvature_.dependent(); j >= 0) return j;
  inverse.setZero(n, n);
  double doubt = 0, most = -1;
  Index worst = -1;
  for (const Index j : effective_) {
    work_ = Vector::Unit(n, j);
    curvature_.solve(work_);
    inverse.col(j).tail(n - j) = work_.tail(n - j);
    inverse.row(j).tail(n - j) = work_.tail(n - j);
    const double share = work_[j] * column_error(j) * column_error(j);
    doubt += share;
    if (!(share <= most)) most = share, worst = j;
  }
  return doubt < limit ? -1 : worst;
}

// A column that was left out is a combination of the others, or nothing. The parameters that take
// part in it can be traded for its own, and are as undetermined.
void Fit::mark_undetermined(Matrix& inverse) {
  const Index n = here_.x.size();
  const Vector& norms = curvature_.norms();
  std::vector<bool> undetermined(n, false);
  for (Index j = 0; j < n; ++j) {
    if (std::ranges::binary_search(effective_, j)) continue;
    undetermined[j] = true;
    if (norms[j] == 0) continue;
    curvature_.product(Vector::Unit(n, j), work_);
    curvature_.solve(work_);
    double error = column_error(j);
    for (const Index i : effective_) error += std::abs(work_[i]) * column_error(i);
    for (const Index i : effective_) {
      const double noise =
          std::max(1e-7 * norms[j] / norms[i], 10 * error * std::sqrt(inverse(i, i)));
      if (std::abs(work_[i]) > std::min(noise, 0.1 * norms[j] / norms[i]) &&
          norms[j] > 10 * column_error(j))
        undetermined[i] = true;
    }
  }
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; undetermined[j] && i < n; ++i) {
      inverse(i, j) = inverse(j, i) = undetermined[i] ? kInfinity : 0;
    }
  }
}

void Fit::covariance(bool absolute, Matrix& result) {
  const Index n = here_.x.size();
  const Index omitted =
      observations_.weights.size() > 1 ? (observations_.weights.array() == 0).count() : 0;
  const Index freedom = here_.residuals.size() - omitted - n;
  absolute |= loss_.poisson();

  // The last Jacobian serves if the step since then was negligible.
  const bool moved =
      !jacobian_current_ && (step_.array().abs() > 1e-4 * differences_.typical().array()).any();
  bool renew = moved || loss_.reweights() || jacobian_.borrowed();
  while (freedom >= (absolute ? 0 : 1)) {
    if (renew)
      curvature_.build(jacobian_, differentiate(0, loss_.poisson() ? 1e-200 : kEpsilon), gradient_,
                       team_);
    if (!curvature_.norms().allFinite()) break;
    effective_.clear();
    effective_.reserve(n);
    for (Index j = 0; j < n; ++j) {
      if (curvature_.norms()[j] > 0) effective_.push_back(j);
    }
    Index doubtful = invert(result, differences_.rough() ? kAccurate : kDetermined);
    renew = doubtful >= 0 && differences_.sharpen();
    if (renew) continue;
    for (; doubtful >= 0; doubtful = invert(result, kDetermined)) std::erase(effective_, doubtful);
    if (std::ssize(effective_) < n) mark_undetermined(result);
    if (!absolute)
      result = result.array().isInf().select(result, result * (2 * here_.cost / double(freedom)));
    return;
  }
  result.setConstant(n, n, kInfinity);
}

}  // namespace fmlm::curves
