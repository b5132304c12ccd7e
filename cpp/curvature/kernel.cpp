// The part of CurvaturePlan that runs on every tile.

#include "curvature/plan.hpp"

namespace fmlm {

template <class T>
void CurvaturePlan::multiply(const Tile<T>& tile, const Pairs& pairs, Index first, Index channel,
                             Vectors<T> out) {
  using P = Packet<T>;
  const Vectors<T> vectors = tile.vectors(0, 0);
  const Index step = tile.layout().channel_size * vectors.stride, length = tile.length();
  const Index channels = pairs.channels;
  for (Index i = 0; i < out.count; ++i) {
    const T* one = vectors[pairs.list[first + i].first] + channel * step;
    const T* other = vectors[pairs.list[first + i].second];
    T* target = out[i];
    const auto product = [=](Index r) {
      return simd::pmul(simd::pload<P>(one + r), simd::pload<P>(other + r));
    };
    if (channels == 1) {
      FMLM_UNROLL for (Index r = 0; r < length; r += kLanes<T>)
          simd::pstore(target + r, product(r));
      continue;
    }
    for (Index r = 0; r < length; r += kLanes<T>) {
      P sum = product(r);
      for (Index c = 1; c < channels; ++c) sum = simd::padd(sum, product(r + c * step));
      simd::pstore(target + r, sum);
    }
  }
}

// Fills the tile's root_weight with the root of the metric's number for each row, and its slopes
// with the last hidden layer's slopes times that root.
template <class T>
void CurvaturePlan::find_separable_factors(Tile<T>& tile, OutputTerms terms) const {
  Span<T> root = tile.span(layout_.root_weight);
  root = loss_.on(tile).row_metric(tile, terms).sqrt();
  const Index hidden = network_.depth() - 2;
  if (hidden < 0) return;
  const Index units = network_.layers[hidden].units;
  for (Index u = 0; u < units; ++u) tile.span(layout_.slopes + u) = root;
  tile.apply_slopes(hidden, tile.vectors(layout_.slopes, units));
}

template <class T>
void CurvaturePlan::add(Tile<T>& tile, const T* weights, OutputTerms terms, Buffer<T>& scratch,
                        double* packed, const std::function<void()>& poll, int slice,
                        int slices) const {
  if (structured() && is_separable(network_.depth() - 1)) find_separable_factors(tile, terms);
  if (!structured() || !is_separable(0)) loss_.on(tile).find_sensitivities(tile, weights, terms);

  const Index stride = padded_stride<T>(tile.length());
  const Vectors<T> group{scratch.reserve((kLeftGroup + kChunk) * stride), kLeftGroup, stride};
  for (const Product& product : products_) {
    const Index rows = std::ssize(product.left.list), columns = std::ssize(product.right.list);
    for (Index channel = 0; channel < product.channels; ++channel) {
      for (Index begin = 0; begin < columns; begin += kChunk) {
        poll();
        const Index end = std::min(begin + kChunk, columns);
        const Vectors<T> chunk = group.slice(kLeftGroup, end - begin);
        multiply(tile, product.right, begin, channel, chunk);
        for (Index i = slice * kLeftGroup; i < rows; i += slices * kLeftGroup) {
          const Index j =
              product.triangular ? std::max(begin, i / kRightGroup * kRightGroup) : begin;
          if (j >= end) break;
          // On a triangle's diagonal the pairs are already in the chunk.
          const bool formed = product.triangular && i >= begin;
          const Index count = std::min<Index>(kLeftGroup, rows - i);
          const Vectors<T> left = formed ? chunk.slice(i - begin, count) : group.slice(0, count);
          if (!formed) multiply(tile, product.left, i, channel, left);
          const Index at = product.position(i, j);
          add_dots<T>({packed + at, product.position(i + 1, j) - at, 1}, left,
                      chunk.slice(j - begin, end - j), tile.length());
        }
      }
    }
  }
}

template void CurvaturePlan::add(Tile<float>&, const float*, OutputTerms, Buffer<float>&, double*,
                                 const std::function<void()>&, int, int) const;
template void CurvaturePlan::add(Tile<double>&, const double*, OutputTerms, Buffer<double>&,
                                 double*, const std::function<void()>&, int, int) const;

}  // namespace fmlm
