#include "training/factored_jacobian.hpp"

namespace fmlm {

FactoredJacobian::FactoredJacobian(const LocalSums& sums)
    : network_(sums.network()),
      loss_(sums.loss()),
      rows_(sums.rows()),
      sharing_(sums.sharing()),
      starts_{0} {
  for (const Rows& dataset : rows_) {
    starts_.push_back(starts_.back() +
                      round_up(dataset.count * network_.outputs(), kLanes<double>));
  }
  const Index stride = padded_stride<double>(residuals());
  inputs_ = {storage_.zeroed((network_.fan_ins + network_.units) * stride), network_.fan_ins,
             stride};
  deltas_ = inputs_.slice(network_.fan_ins, network_.units);
}

void FactoredJacobian::compute(const Request& request, Team& team) {
  constexpr Index kRows = 64;
  std::vector<std::pair<Index, Index>> tiles;
  for (Index d = 0; d < sharing_.datasets(); ++d) {
    for (Index first = 0; first < rows_[d].count; first += kRows) tiles.emplace_back(d, first);
  }
  team.run(
      std::ssize(tiles),
      [&](Index task, int) {
        const FlushSubnormals flush;
        const auto [d, first] = tiles[task];
        const Index size = std::min(kRows, rows_[d].count - first);
        Tile<double> tile(network_, size, network_.outputs());
        tile.load(rows_[d], first, size);
        tile.forward(&request.weights(d, 0));
        loss_.on(tile).find_sensitivities(tile, &request.weights(d, 0), request.terms.of(d));
        for (Index channel = 0; channel < network_.outputs(); ++channel) {
          const Index at = starts_[d] + channel * rows_[d].count + first;
          const auto copy = [&](Vectors<double> from, Vectors<double> to) {
            for (Index k = 0; k < to.count; ++k) std::copy_n(from[k], size, to[k] + at);
          };
          copy(tile.inputs(network_.layers[0]), inputs_);
          copy(tile.deltas(network_.layers[0], channel), deltas_);
        }
      },
      network_.pass_cost() * double(residuals()) > kParallelCost);
}

void FactoredJacobian::add_column(Index stored, double scale, Vector& sum) const {
  const Layer& layer = network_.layer_of(sharing_.place(stored));
  const Index local = sharing_.place(stored) - layer.first_weight;
  const double *input = inputs(layer)[local / layer.units],
               *delta = deltas(layer)[local % layer.units];
  for (Index d = 0; d < sharing_.datasets(); ++d) {
    if (!sharing_.uses(d, stored)) continue;
    const Index first = starts_[d], size = starts_[d + 1] - first;
    sum.segment(first, size).array() +=
        ConstSpan<double>(input + first, size) * ConstSpan<double>(delta + first, size) * scale;
  }
}

// Calls `action(dataset, layer, first residual, length, scratch)` on strips of residuals.
template <class Action>
void FactoredJacobian::for_each_strip(Action action) const {
  constexpr Index kStrip = 128, kStride = padded_stride<double>(kStrip);
  Buffer<double> scratch(network_.units * kStride);
  for (Index d = 0; d < sharing_.datasets(); ++d) {
    for (Index at = starts_[d]; at < starts_[d + 1]; at += kStrip) {
      for (const Layer& layer : network_.layers) {
        action(d, layer, at, std::min(kStrip, starts_[d + 1] - at),
               Vectors<double>{scratch.data(), layer.units, kStride});
      }
    }
  }
}

Vector FactoredJacobian::times(const Vector& stored) const {
  const Matrix directions = sharing_.spread(stored);
  Vector result = Vector::Zero(residuals());
  for_each_strip([&](Index d, const Layer& layer, Index at, Index length, Vectors<double> sums) {
    combine<double>(sums, Into::kAssign, inputs(layer).from_row(at),
                    layer_matrix(layer, &directions(d, 0)), length);
    for (Index u = 0; u < layer.units; ++u) {
      Span<double>(&result[at], length) +=
          Span<double>(sums[u], length) * Span<double>(deltas(layer)[u] + at, length);
    }
  });
  return result;
}

Vector FactoredJacobian::transpose_times(const Vector& values) const {
  Matrix result = Matrix::Zero(sharing_.datasets(), network_.weights);
  for_each_strip([&](Index d, const Layer& layer, Index at, Index length, Vectors<double> scaled) {
    for (Index u = 0; u < layer.units; ++u) {
      Span<double>(scaled[u], length) =
          ConstSpan<double>(&values[at], length) * Span<double>(deltas(layer)[u] + at, length);
    }
    add_dots<double>(layer_matrix(layer, &result(d, 0)), inputs(layer).from_row(at), scaled,
                     length);
  });
  return sharing_.collect(result);
}

}  // namespace fmlm
