#pragma once

#include <functional>
#include <vector>

#include "network/loss.hpp"

namespace fmlm {

// How to sum the curvature JᵀMJ over tiles of rows without forming J.
//
// In a layer, a row of J is input ⊗ δ, so every entry of the curvature is a sum over rows of a
// product of four of a tile's vectors. The plan groups the four into two pairs, which turns the sum
// into matrix products between lists of pairs, in one of two ways:
//
// - Gathered: (input·δ) by (input·δ), for the live weights only. Best when masks leave few.
// - Structured: (input·input) by (δ·δ), for each two layers. The sum over outputs moves inside the
//   δ pairs, and within a layer both lists are symmetric, which halves the work again. If the
//   metric is separable, the output weights leave the sum over rows altogether.
class CurvaturePlan {
 public:
  // Receives row `row` of the curvature over the live weights, from the diagonal on.
  using RowSink = std::function<void(Index row, const double* values)>;

  // `live` lists the weights wanted, in ascending order. The cheaper way is chosen.
  CurvaturePlan(const Architecture& network, const Loss& loss, std::vector<int> live);

  bool structured() const { return !blocks_.empty(); }
  double cost() const { return cost_; }  // multiply-adds for each row
  Index size() const { return size_; }   // of the packed sums
  Index channels() const { return channels_; }

  // Adds the rows of a tile, after its forward pass, to the packed sums. Threads that take
  // different slices write different sums.
  template <class T>
  void add(Tile<T>& tile, const T* weights, OutputTerms terms, Buffer<T>& scratch, double* packed,
           const std::function<void()>& poll, int slice = 0, int slices = 1) const;

  void unpack(const double* packed, const double* weights, OutputTerms terms,
              const RowSink& sink) const;

 private:
  struct Pair {
    int first, second;  // vectors of the tile
  };
  struct Pairs {
    std::vector<Pair> list;
    Index channels = 1;  // both vectors are deltas, and their products add over this many channels
  };
  // Either every left pair with every right pair, or one triangle of a list with itself, in which
  // case each pair's first vector is a delta and the triangles add over `channels`.
  struct Product {
    Pairs left, right;
    bool triangular = false;
    Index channels = 1;
    Index offset = 0;

    Index position(Index i, Index j) const;
  };
  using Table = Eigen::Array<int, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  // The entry for two weights, one in each layer, is at by_input(i, j) + by_unit(u, v).
  struct Block {
    Index first_layer, second_layer;
    bool separable;
    Table by_input, by_unit;
  };

  bool is_separable(Index layer) const;
  double structured_cost() const;
  void add_block(Index first_layer, Index second_layer);
  const Product& add_product(Product product);
  Matrix coefficients(const Block& block, const double* weights, OutputTerms terms) const;

  void unpack_row(const Block& block, const double* packed, const double* factors, Index i, Index u,
                  double* row) const;

  template <class T>
  void find_separable_factors(Tile<T>& tile, OutputTerms terms) const;
  template <class T>
  static void multiply(const Tile<T>& tile, const Pairs& pairs, Index first, Index channel,
                       Vectors<T> out);

  const Architecture& network_;
  const Loss& loss_;
  const TileLayout layout_;
  const std::vector<int> live_;
  std::vector<Product> products_;
  std::vector<Block> blocks_;
  double cost_ = 0;
  Index size_ = 0;
  Index channels_ = 1;
};

// How a triangular product is stored: each band of this many rows starts at its first row's column.
constexpr Index kBand = 12;
static_assert(kBand % kLeftGroup == 0 && kBand % kRightGroup == 0);

// The right-hand pairs are formed this many at a time, to stay in the second-level cache.
constexpr Index kChunk = 7 * kBand;

}  // namespace fmlm
