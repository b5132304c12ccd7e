#pragma once

#include "training/local_sums.hpp"

namespace fmlm {

// J over the stored weights, held as its two factors: each layer's inputs and sensitivities, with
// an entry for every residual. That takes the layers' widths in memory, and not their weights.
class FactoredJacobian {
 public:
  // `sums` must outlive this object.
  explicit FactoredJacobian(const LocalSums& sums);

  void compute(const Request& request, Team& team);

  // Counts the padding between datasets, where the sensitivities are zero.
  Index residuals() const { return starts_.back(); }

  Vectors<double> inputs(const Layer& layer) const {
    return inputs_.slice(layer.first_input, layer.fan_in);
  }
  Vectors<double> deltas(const Layer& layer) const {
    return deltas_.slice(layer.first_unit, layer.units);
  }

  void add_column(Index stored, double scale, Vector& sum) const;
  Vector times(const Vector& stored) const;
  Vector transpose_times(const Vector& values) const;

 private:
  template <class Action>
  void for_each_strip(Action action) const;

  const Architecture& network_;
  const Loss& loss_;
  const std::vector<Rows>& rows_;
  const Sharing& sharing_;
  std::vector<Index> starts_;  // each dataset's first residual
  Buffer<double> storage_;
  Vectors<double> inputs_, deltas_;
};

}  // namespace fmlm
