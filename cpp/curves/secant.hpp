#pragma once

#include <algorithm>
#include <array>

#include "curves/curvature.hpp"

namespace fmlm::curves {

// Gauss-Newton leaves the term S = Σ rᵢ∇²rᵢ out of the Hessian, and so converges only linearly
// where residuals stay large. Each step s reveals S s ≈ (J₊ − J)ᵀr₊. The last few such pairs update
// JᵀJ as in limited-memory BFGS.
class SecantMemory {
 public:
  bool empty() const { return count_ == 0; }
  void clear() { count_ = 0; }

  void remember(const Vector& step, const Vector& missing) {
    std::rotate(pairs_.begin(), pairs_.end() - 1, pairs_.end());
    pairs_[0].step = step;
    pairs_[0].missing = missing;
    count_ = std::min(count_ + 1, kCapacity);
  }

  // The quasi-Newton step, by the two-loop recursion. The curvature must be factored undamped.
  void solve(Curvature& curvature, const Vector& gradient, Vector& step) {
    step = -gradient;
    for (int k = 0; k < count_; ++k) {
      Pair& pair = pairs_[k];
      curvature.product(pair.step, pair.change);
      const double linear = pair.step.dot(pair.change);
      pair.change += pair.missing;
      const double full = pair.step.dot(pair.change);
      pair.weight = full > 0.05 * linear && linear > 0 ? 1 / full : 0;
      pair.share = pair.weight * pair.step.dot(step);
      step -= pair.share * pair.change;
    }
    curvature.solve(step);
    for (int k = count_ - 1; k >= 0; --k) {
      const Pair& pair = pairs_[k];
      step += (pair.share - pair.weight * pair.change.dot(step)) * pair.step;
    }
  }

 private:
  static constexpr int kCapacity = 3;
  struct Pair {
    Vector step, missing, change;
    double weight = 0, share = 0;
  };

  std::array<Pair, kCapacity> pairs_;  // newest first
  int count_ = 0;
};

}  // namespace fmlm::curves
