#pragma once

#include <memory>

#include "training/local_sums.hpp"

namespace fmlm {

// The linear algebra of a step: (H + diag(shift))·x = b over the stored weights, where H is the
// curvature summed over datasets.
class System {
 public:
  virtual ~System() = default;

  // Computes what stands for H at the request's weights.
  virtual void assemble(const Request& request) = 0;

  // Returns false if rounding made the matrix indefinite.
  virtual bool factor(const Vector& shift) = 0;

  // The rest use the last factor.
  virtual Vector solve(const Vector& b) = 0;

  // For each stored weight, how far the rows determine it: 1 − shift_i · (H + diag(shift))⁻¹_ii.
  virtual Vector determined() = 0;

  // Their sum γ, which `determined` may only estimate.
  virtual double gamma() { return determined().sum(); }

  // Matrices from which jᵀ(H + diag(shift))⁻¹j can be computed for any j.
  virtual std::vector<Matrix> posterior() = 0;

  // About the smallest shift that rounding lets through.
  virtual double resolution() const = 0;

  // Multiply-adds of one factorisation, and their equivalent in time for one solve.
  virtual double factor_cost() const = 0;
  virtual double solve_cost() const = 0;
};

// The share of each diagonal entry that is added to it, to cover the rounding in a matrix of T.
template <class T>
constexpr double kRoundingFloor = sizeof(T) == sizeof(float) ? 1e-6 : 2e-15;

// H itself. Private weights couple only to shared ones, so they are eliminated dataset by dataset
// and the cost is linear in the number of datasets. Its posterior is the factor of the shared
// weights' Schur complement, their coupling to the whitened private weights, and each dataset's
// private factor.
std::unique_ptr<System> primal_system(bool float32, Sums& sums, const Sharing& sharing, Team& team);

// For fewer residuals than weights: with D = diag(shift) and M = I + JD⁻¹Jᵀ = LLᵀ, the inverse is
// D⁻¹ − D⁻¹JᵀM⁻¹JD⁻¹. The subtraction loses digits, so its solutions want refining. Its posterior
// is L⁻¹JD⁻¹. `determined` takes about `budget` multiply-adds, or a few factorisations if that is
// more.
std::unique_ptr<System> dual_system(bool float32, const LocalSums& sums, Team& team,
                                    double budget = 4e9);

}  // namespace fmlm
