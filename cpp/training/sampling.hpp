#pragma once

#include <cmath>

#include "training/local_sums.hpp"

namespace fmlm {

// Decides how many rows the curvature is estimated from.
//
// The sample's factor only steers: gradients and losses always come from every row. Now and then a
// step is solved by conjugate gradients on the exact curvature. If that takes many iterations, the
// sample is too small and grows, until it is no longer worth sampling at all.
class Sampling {
 public:
  explicit Sampling(LocalSums& sums) : sums_(sums) {}

  // Draws the first sample, or a larger one if it is needed. `error` is the mean squared residual.
  void prepare(const Architecture& network, double error) {
    // A nearly exact fit moves along narrow valleys, which only an accurate curvature finds.
    if (!precise_ && error < 3e-4) {
      precise_ = stale_ = true;
      size_ *= 1.5;
    }
    if (!stale_) return;
    stale_ = false;
    const double rows = double(sums_.row_count());
    // The curvature of this many rows costs as much as one pass over all.
    const double pass = rows * network.pass_cost() / (sums_.plan(0).cost() + network.pass_cost());
    const double per_weight = 3 / std::sqrt(double(network.outputs()));
    size_ = std::max({2 * size_, per_weight * double(sums_.sharing().shared_count()), 2 * pass});
    // A sample is a copy, so memory limits it. Once at that limit, it is kept while it pays.
    const Index size = Index(std::min(size_, LocalSums::kCopyBytes / sums_.row_bytes()));
    const bool pays = (precise_ ? 3 : 1.5) * size_ + 2 * pass < rows;
    if (!pays || size != drawn_) sums_.sample_rows(drawn_ = pays ? size : 0);
  }

  bool audit_is_due(int epoch) const { return sums_.sampled() && epoch >= next_audit_; }

  void audited(int epoch, int iterations) {
    stale_ = iterations >= 4;
    next_audit_ = epoch + (stale_ ? 1 : 4);
  }

 private:
  LocalSums& sums_;
  double size_ = 0;  // that is wanted
  Index drawn_ = 0;
  bool stale_ = true, precise_ = false;
  int next_audit_ = 0;
};

}  // namespace fmlm
