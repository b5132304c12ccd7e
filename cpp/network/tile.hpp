#pragma once

#include "network/architecture.hpp"
#include "network/rows.hpp"

namespace fmlm {

// Where each vector lies in a tile. A tile holds one vector, running along its rows, for each
// input, unit, target and so on. A "channel" is one set of deltas for all units.
struct TileLayout {
  explicit TileLayout(const Architecture& network)
      : outputs(network.fan_ins),
        targets(outputs + network.outputs()),
        weight(targets + network.outputs()),
        root_weight(weight + 1),
        scratch(root_weight + 1),
        slopes(scratch + 1),
        deltas(slopes + network.layers.back().fan_in - 1),
        channel_size(network.units) {}

  Index input(const Layer& layer) const { return layer.first_input; }
  Index delta(const Layer& layer, Index channel = 0) const {
    return deltas + channel * channel_size + layer.first_unit;
  }
  Index size(Index channels) const { return deltas + channels * channel_size; }

  Index outputs, targets, weight, root_weight, scratch, slopes, deltas, channel_size;
};

// A few hundred rows on their way through a network, small enough to stay in cache.
template <class T>
class Tile {
 public:
  // `network` must outlive the tile.
  Tile(const Architecture& network, Index capacity, Index channels = 1);

  // The most rows that a tile of this many vectors should hold.
  static Index capacity_for(Index vectors);

  // Reads inputs, targets and weights. The rows that pad the last packet get weight zero.
  void load(const Rows& rows, Index first, Index size);

  // Computes every layer's values, and so the outputs.
  void forward(const T* weights);

  // Carries a channel's deltas from the outputs back to every unit.
  void backward(const T* weights, Index channel = 0);

  // gradient += Jᵀ·d, where d was in channel 0's output deltas before `backward`.
  void add_gradient(double* gradient) const;

  // Puts J·direction in channel 0's output deltas.
  void tangent(const T* weights, const T* direction);

  // Multiplies one vector for each of a layer's units by the slope of that unit.
  void apply_slopes(Index layer, Vectors<T> vectors) const {
    apply_slopes(layer, vectors, 0, length_);
  }

  const Architecture& network() const { return network_; }
  const TileLayout& layout() const { return layout_; }
  Index capacity() const { return capacity_; }
  Index channels() const { return channels_; }
  Index length() const { return length_; }  // the rows loaded, rounded up to a whole packet

  Vectors<T> vectors(Index first, Index count) const {
    return {storage_.data() + first * stride_, count, stride_};
  }
  Span<T> span(Index vector) const { return {vectors(vector, 1).data, length_}; }
  Vectors<T> inputs(const Layer& layer) const {
    return vectors(layout_.input(layer), layer.fan_in);
  }
  Vectors<T> deltas(const Layer& layer, Index channel = 0) const {
    return vectors(layout_.delta(layer, channel), layer.units);
  }
  Span<T> row_weights() const { return span(layout_.weight); }
  Span<T> scratch() const { return span(layout_.scratch); }
  Span<T> output(Index o) const { return span(layout_.outputs + o); }
  Span<T> target(Index o) const { return span(layout_.targets + o); }
  Span<T> output_delta(Index o, Index channel = 0) const {
    return span(layout_.delta(network_.layers.back(), channel) + o);
  }

 private:
  Vectors<T> values(Index layer) const;
  void apply_slopes(Index layer, Vectors<T> vectors, Index row, Index length) const;
  template <class Action>
  void for_each_strip(Action action) const;

  const Architecture& network_;
  const TileLayout layout_;
  const Index capacity_;
  const Index channels_;
  const Index stride_;
  Buffer<T> storage_;
  Index length_ = 0;
};

// A layer's weights as coefficients(input, unit).
template <class T>
Strided<T> layer_matrix(const Layer& layer, T* weights) {
  return {weights + layer.first_weight, layer.units, 1};
}

}  // namespace fmlm
