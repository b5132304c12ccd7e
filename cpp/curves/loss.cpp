#include "curves/loss.hpp"

#include <array>
#include <cmath>
#include <stdexcept>

namespace fmlm::curves {
namespace {

using Terms = std::array<double, 3>;

Terms huber(double z) {
  if (z <= 1) return {z, 1, 0};
  const double root = std::sqrt(z);
  return {2 * root - 1, 1 / root, -0.5 / (z * root)};
}

Terms soft_l1(double z) {
  const double root = std::sqrt(1 + z);
  // 2(√(1+z) − 1), in a form that keeps its digits for small z.
  return {2 * z / (root + 1), 1 / root, -0.5 / ((1 + z) * root)};
}

Terms cauchy(double z) {
  const double slope = 1 / (1 + z);
  return {std::log1p(z), slope, -slope * slope};
}

Terms arctan(double z) {
  const double slope = 1 / (1 + z * z);
  return {std::atan(z), slope, -2 * z * slope * slope};
}

template <Terms (*terms)(double)>
void each(const Vector& z, Eigen::Matrix3Xd& rho) {
  for (Index i = 0; i < z.size(); ++i) rho.col(i) = Eigen::Vector3d(terms(z[i]).data());
}

}  // namespace

Loss::Rho Loss::named(const std::string& name) {
  if (name == "linear") return {};
  if (name == "huber") return each<huber>;
  if (name == "soft_l1") return each<soft_l1>;
  if (name == "cauchy") return each<cauchy>;
  if (name == "arctan") return each<arctan>;
  throw std::invalid_argument(
      "`loss` must be 'linear', 'huber', 'soft_l1', 'cauchy', 'arctan' or a callable, got '" +
      name + "'.");
}

void Loss::evaluate(const Vector& residuals) {
  z_ = (residuals / scale_).cwiseAbs2();
  rho_.resize(3, z_.size());
  function_(z_, rho_);
}

double Loss::cost(const Vector& residuals) {
  const double squares = 0.5 * residuals.squaredNorm();
  // A bounded ρ would make an infinite residual look acceptable.
  if (!robust() || !std::isfinite(squares)) return squares;
  evaluate(residuals);
  return 0.5 * scale_ * scale_ * rho_.row(0).sum();
}

void Loss::derivatives(const Vector& residuals, Vector& slope, Vector& curvature) {
  evaluate(residuals);
  slope = rho_.row(1);
  curvature = slope + 2 * rho_.row(2).transpose().cwiseProduct(z_);
}

}  // namespace fmlm::curves
