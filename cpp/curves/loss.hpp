#pragma once

#include <functional>
#include <string>

#include "curves/jacobian.hpp"

namespace fmlm::curves {

// The cost ½ s² Σ ρ(z), with z = (r/s)² for each residual r and a scale s.
class Loss {
 public:
  // Fills the three rows of `rho` with ρ(z), ρ′(z) and ρ″(z).
  using Rho = std::function<void(const Vector& z, Eigen::Matrix3Xd& rho)>;

  // One of SciPy's names. The function is empty for "linear", where ρ(z) = z.
  static Rho named(const std::string& name);

  Loss() = default;
  Loss(Rho rho, double scale) : function_(std::move(rho)), scale_(scale) {}

  bool robust() const { return bool(function_); }
  double cost(const Vector& residuals);

  // The cost's first derivative by a residual is slope·r, and its second derivative is `curvature`.
  void derivatives(const Vector& residuals, Vector& slope, Vector& curvature);

 private:
  void evaluate(const Vector& residuals);

  Rho function_;
  double scale_ = 1;
  Vector z_;
  Eigen::Matrix3Xd rho_;
};

}  // namespace fmlm::curves
