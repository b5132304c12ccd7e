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

// The variance of a count is taken to be max(μ, kLeastVariance). The deviance then goes on as a
// steep parabola where μ is zero or negative, and leads a fit back from there.
constexpr double kLeastVariance = 1e-10;

double half_deviance(double residual, double count) {
  const double mean = count + residual;
  if (mean < kLeastVariance) {
    const double edge = count > 0 ? count * std::log(count / kLeastVariance) - count : 0;
    const double below = mean - kLeastVariance;
    return edge + 0.5 * kLeastVariance + (0.5 * mean * mean - count * below) / kLeastVariance;
  }
  if (count == 0) return mean;
  const double excess = residual / count;
  return residual - count * (std::abs(excess) < 0.1 ? std::log1p(excess) : std::log(mean / count));
}

}  // namespace

Loss Loss::named(const std::string& name, double scale) {
  if (name == "poisson") {
    Loss loss;
    loss.poisson_ = true;
    return loss;
  }
  if (name == "linear") return {};
  if (name == "huber") return {each<huber>, scale};
  if (name == "soft_l1") return {each<soft_l1>, scale};
  if (name == "cauchy") return {each<cauchy>, scale};
  if (name == "arctan") return {each<arctan>, scale};
  throw std::invalid_argument(
      "`loss` must be 'linear', 'huber', 'soft_l1', 'cauchy', 'arctan', 'poisson' or a callable, "
      "got '" +
      name + "'.");
}

void Loss::evaluate(const Vector& residuals) {
  z_ = (residuals / scale_).cwiseAbs2();
  rho_.resize(3, z_.size());
  function_(z_, rho_);
}

double Loss::cost(const Vector& residuals, const Vector& target) {
  const double squares = 0.5 * residuals.squaredNorm();
  // A bounded ρ would make an infinite residual look acceptable.
  if (!reweights() || !std::isfinite(squares)) return squares;
  if (poisson_) return residuals.binaryExpr(target, &half_deviance).sum();
  evaluate(residuals);
  return 0.5 * scale_ * scale_ * rho_.row(0).sum();
}

void Loss::derivatives(const Vector& residuals, const Vector& target, Vector& slope,
                       Vector& curvature) {
  if (poisson_) {
    curvature = slope = (target + residuals).cwiseMax(kLeastVariance).cwiseInverse();
    return;
  }
  evaluate(residuals);
  slope = rho_.row(1);
  curvature = slope + 2 * rho_.row(2).transpose().cwiseProduct(z_);
}

}  // namespace fmlm::curves
