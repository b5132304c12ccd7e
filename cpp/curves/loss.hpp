#pragma once

#include <functional>
#include <string>

#include "curves/jacobian.hpp"

namespace fmlm::curves {

// The cost ½ s² Σ ρ(z), with z = (r/s)² for each residual r and a scale s. Or, for counts
// y and their expected values μ = y + r, half the Poisson deviance: Σ μ − y − y log(μ/y).
class Loss {
 public:
  // Fills the three rows of `rho` with ρ(z), ρ′(z) and ρ″(z).
  using Rho = std::function<void(const Vector& z, Eigen::Matrix3Xd& rho)>;

  // "poisson", or one of SciPy's names.
  static Loss named(const std::string& name, double scale);

  Loss() = default;
  Loss(Rho rho, double scale) : function_(std::move(rho)), scale_(scale) {}

  // Whether the cost is anything but half the sum of squares.
  bool reweights() const { return poisson_ || function_; }
  bool poisson() const { return poisson_; }
  double cost(const Vector& residuals, const Vector& target);

  // The cost's first derivative by a residual is slope·r, and its second derivative is `curvature`.
  // For counts that is its expected value, as in Fisher's scoring.
  void derivatives(const Vector& residuals, const Vector& target, Vector& slope, Vector& curvature);

 private:
  void evaluate(const Vector& residuals);

  Rho function_;
  double scale_ = 1;
  bool poisson_ = false;
  Vector z_;
  Eigen::Matrix3Xd rho_;
};

}  // namespace fmlm::curves
