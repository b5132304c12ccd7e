#pragma once

#include <functional>
#include <vector>

#include "curves/model.hpp"

namespace fmlm::curves {

// A model as a function of its nonlinear parameters alone. Those in which it is linear always have
// their best values, by least squares: Golub and Pereyra's variable projection. The values are
// whitened, and NaN where the model raises.
class Projection final : public Model {
 public:
  Projection(Model& model, const Observations& observations, const Bounds& bounds,
             const Vector& target)
      : model_(model), observations_(observations), bounds_(bounds), target_(target) {}

  // Sorts the free parameters into linear and nonlinear, from the model at points that `draw`
  // gives. Returns false if the model is finite at none of them. A `thorough` test takes many more
  // points, and of two parameters that are linear only one at a time it prefers the later.
  bool classify(const std::function<Vector()>& draw, bool thorough, Index most_calls);
  const std::vector<Index>& linear() const { return linear_; }
  const std::vector<Index>& nonlinear() const { return nonlinear_; }

  void evaluate(const Vector& x, Vector& values) override;
  // All the parameters of the last evaluation.
  const Vector& parameters() const { return point_; }
  // The model itself at those. If it does not bear out `values`, the shortcuts are given up.
  void verify(Vector& values);

  Index calls() const { return calls_; }

 private:
  // A term of the model: the offset, or the column of a linear parameter.
  struct Term {
    Vector values;
    // Evaluations at which it was the same, or −1 once it has changed.
    int unchanged = 0;
  };
  enum class Shape { kUnknown, kStraight, kBent };

  bool call(const Vector& point, Vector& values);
  Shape shape_along(const Vector& point, const Vector& values, const std::vector<Index>& moving,
                    double& size);
  bool update_terms();
  void solve(Vector& values);
  void solve_unheld(const Vector& remainder);

  Model& model_;
  const Observations& observations_;
  const Bounds& bounds_;
  const Vector& target_;
  Index calls_ = 0;

  std::vector<Index> linear_, nonlinear_;
  // For each parameter, the value nearest to zero within its bounds.
  Vector origin_;
  Vector point_;
  std::vector<Term> terms_;  // the offset first
  Vector near_, far_, remainder_, amounts_, sizes_;
  std::vector<bool> held_;
  Matrix basis_, triangle_;
};

}  // namespace fmlm::curves
