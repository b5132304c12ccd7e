#include "network/tile.hpp"

#include "network/activations.hpp"

namespace fmlm {

template <class T>
Tile<T>::Tile(const Architecture& network, Index capacity, Index channels)
    : network_(network),
      layout_(network),
      capacity_(round_up(capacity, kLanes<T>)),
      channels_(channels),
      stride_(padded_stride<T>(capacity_)),
      storage_(layout_.size(channels) * stride_) {
  for (const Layer& layer : network.layers) {
    std::fill_n(inputs(layer)[layer.fan_in - 1], stride_, T(1));
  }
}

template <class T>
Index Tile<T>::capacity_for(Index vectors) {
  // Long vectors repay the summing of lanes that ends each dot product; a short tile stays in the
  // second-level cache. Only a huge layer gets vectors shorter than 1 KiB.
  const Index shortest = std::clamp<Index>((16 << 20) / vectors, 256, 1024);
  const Index bytes = std::clamp<Index>((600 << 10) / vectors, shortest, 3072);
  return bytes / 256 * 256 / sizeof(T);
}

template <class T>
void Tile<T>::load(const Rows& rows, Index first, Index size) {
  length_ = round_up(size, kLanes<T>);
  rows.read(rows.inputs, first, size, inputs(network_.layers.front()));
  rows.read(rows.targets, first, size, vectors(layout_.targets, network_.outputs()));
  rows.read_weights(first, size, row_weights().data());
  if (rows.targets.columns == 1 && network_.outputs() > 1) {
    // Class numbers become indicators; the first is overwritten last.
    for (Index o = network_.outputs() - 1; o >= 0; --o) {
      target(o) = (target(0) == T(o)).template cast<T>();
    }
  }
}

template <class T>
Vectors<T> Tile<T>::values(Index layer) const {
  const bool last = layer + 1 == network_.depth();
  return vectors(last ? layout_.outputs : layout_.input(network_.layers[layer + 1]),
                 network_.layers[layer].units);
}

// A strip of rows goes through all layers while it is in the first-level cache.
template <class T>
template <class Action>
void Tile<T>::for_each_strip(Action action) const {
  constexpr Index kStrip = 256 / sizeof(T);
  for (Index row = 0; row < length_; row += kStrip) action(row, std::min(kStrip, length_ - row));
}

template <class T>
void Tile<T>::apply_slopes(Index layer, Vectors<T> vectors, Index row, Index length) const {
  if (network_.layers[layer].activation == Activation::kIdentity) return;
  const Vectors<T> activated = values(layer);
  with_activation(network_.layers[layer].activation, [=](auto activation) {
    for (Index u = 0; u < vectors.count; ++u) {
      for (Index r = row; r < row + length; r += kLanes<T>) {
        const auto slope = activation.slope(simd::pload<Packet<T>>(activated[u] + r));
        simd::pstore(vectors[u] + r, simd::pmul(simd::pload<Packet<T>>(vectors[u] + r), slope));
      }
    }
  });
}

template <class T>
void Tile<T>::forward(const T* weights) {
  for_each_strip([&](Index row, Index length) {
    for (Index l = 0; l < network_.depth(); ++l) {
      const Layer& layer = network_.layers[l];
      const Vectors<T> out = values(l).from_row(row);
      combine<T>(out, Into::kAssign, inputs(layer).from_row(row), layer_matrix(layer, weights),
                 length);
      with_activation(layer.activation, [=](auto activation) {
        for (Index u = 0; u < out.count; ++u) {
          for (Index r = 0; r < length; r += kLanes<T>) {
            simd::pstore(out[u] + r, activation.value(simd::pload<Packet<T>>(out[u] + r)));
          }
        }
      });
    }
  });
}

template <class T>
void Tile<T>::backward(const T* weights, Index channel) {
  for_each_strip([&](Index row, Index length) {
    for (Index l = network_.depth() - 1; l >= 0; --l) {
      const Layer& layer = network_.layers[l];
      apply_slopes(l, deltas(layer, channel), row, length);
      if (l == 0) break;
      combine<T>(deltas(network_.layers[l - 1], channel).from_row(row), Into::kAssign,
                 deltas(layer, channel).from_row(row), layer_matrix(layer, weights).transposed(),
                 length);
    }
  });
}

template <class T>
void Tile<T>::add_gradient(double* gradient) const {
  for (const Layer& layer : network_.layers) {
    add_dots<T>(layer_matrix(layer, gradient), inputs(layer), deltas(layer), length_);
  }
}

template <class T>
void Tile<T>::tangent(const T* weights, const T* direction) {
  for_each_strip([&](Index row, Index length) {
    for (Index l = 0; l < network_.depth(); ++l) {
      const Layer& layer = network_.layers[l];
      const Vectors<T> change = deltas(layer).from_row(row);
      combine<T>(change, Into::kAssign, inputs(layer).from_row(row), layer_matrix(layer, direction),
                 length);
      if (l > 0) {
        combine<T>(change, Into::kAdd, deltas(network_.layers[l - 1]).from_row(row),
                   layer_matrix(layer, weights), length);
      }
      apply_slopes(l, deltas(layer), row, length);
    }
  });
}

template class Tile<float>;
template class Tile<double>;

}  // namespace fmlm
