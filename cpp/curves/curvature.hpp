#pragma once

#include <vector>

#include "curves/jacobian.hpp"

namespace fmlm::curves {

// Solves (JᵀJ + λD²) p = b over a set of free parameters, for a diagonal scale D. The factor comes
// from Cholesky where that is safe, and from a QR decomposition of J where it is not. With more
// free parameters than rows, the system is solved in the space of the rows.
class Curvature {
 public:
  // Also computes gradient = Jᵀv. The Jacobian must outlive the solves.
  void build(const Jacobian& jacobian, const Vector& v, Vector& gradient, Team& team);

  // The norms of J's columns.
  const Vector& norms() const { return norms_; }
  // out = JᵀJ p
  void product(const Vector& p, Vector& out);
  // ‖J p‖²
  double quadratic(const Vector& p);

  // Picks the free parameters and factors with λ = 0. Cholesky is used if every column keeps more
  // than `safe` of its squared norm outside the span of those before it.
  void restrict(const std::vector<Index>& free, const Vector& scale, double safe = 1e-10);
  // The least such share.
  double independence() const { return independence_; }

  // A free parameter whose column depends on those before it, or −1.
  Index dependent() const;

  void factor(double damping);
  // Replaces b with p, which is zero outside the free parameters.
  void solve(Vector& b);
  // bᵀ(JᵀJ + λD²)⁻¹b
  double inverse_quadratic(const Vector& b);

 private:
  bool cholesky(double damping, double safe);
  void prepare_root();
  void forward_substitute(const Vector& b);

  const Jacobian* jacobian_ = nullptr;
  Vector norms_;
  Matrix gram_;  // JᵀJ, unless J is wide
  Matrix root_;  // R with RᵀR = JᵀJ, if `has_root_`
  bool wide_ = false, has_root_ = false;

  // The free parameters, in units of D.
  std::vector<Index> free_;
  Vector inverse_scale_;
  Matrix free_root_;  // triangular, if `use_root_`
  Matrix basis_;      // of the rows' span, if `use_basis_`
  Vector ridge_;      // holds still the columns that depend on others
  bool use_root_ = false, use_basis_ = false;
  double independence_ = 1;

  Matrix lower_;  // the factor L of LLᵀ
  Vector inverse_diagonal_;
  double damping_ = 0;
  Vector work_, image_;
};

}  // namespace fmlm::curves
