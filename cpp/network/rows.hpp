#pragma once

#include <cstdint>
#include <limits>
#include <memory>

#include "compute/products.hpp"

namespace fmlm {

// A caller's float32 or float64 matrix, read in place as (value − center) · gain.
struct Table {
  const void* data = nullptr;
  bool float32 = false;
  Index columns = 0;
  Index row_stride = 0;
  Index column_stride = 0;
  Vector center;
  Vector gain;
};

struct Moments {
  double weight;   // the sum of the rows' weights
  Vector mean;     // of each input, then of each target
  Vector squares;  // weighted sums of squares about the means
  Vector least, greatest;
};

// The rows of one dataset. A classifier's targets are one column of class numbers.
struct Rows {
  Table inputs;
  Table targets;  // no columns when predicting
  Table weights;  // no columns if all are equal
  Index count = 0;
  const std::int64_t* index = nullptr;  // the tables' rows to use; null for the first `count`
  std::shared_ptr<void> owner;          // keeps the tables alive
  double plain_weight = 1;              // of every row, if there is no table of weights

  // Writes `size` rows from `first` as one vector for each column, and zeros up to a whole packet.
  template <class T>
  void read(const Table& table, Index first, Index size, Vectors<T> out) const;
  template <class T>
  void read_weights(Index first, Index size, T* out) const;

  // Shows up to kBlock rows at a time, inputs and then targets, until the action returns false.
  using BlockAction =
      std::function<bool(Index first, Vectors<double> values, ConstSpan<double> weights)>;
  static constexpr Index kBlock = padded_stride<double>(240);
  void for_each_block(const BlockAction& action) const;

  // Of the values clipped to ±limit.
  Moments moments(double limit = std::numeric_limits<double>::infinity()) const;

  // A scaled float32 copy, stored by column, which is several times quicker to read.
  Rows packed() const;

  // About `size` rows, weighted so that sums over them estimate sums over all. A row's chance grows
  // with its weight and its share of each input's squares, so that rare, decisive rows are kept.
  Rows sample(Index size) const;
};

}  // namespace fmlm
