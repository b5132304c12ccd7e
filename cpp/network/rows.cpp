#include "network/rows.hpp"

#include <random>
#include <vector>

namespace fmlm {
namespace {

template <class Source, class T, class RowOf>
void read_rows(const Table& table, RowOf row_of, Index size, Vectors<T> out) {
  // A few rows at a time, so that a row-major table's cache lines serve all their columns.
  constexpr Index kRun = 32;
  for (Index start = 0; start < size; start += kRun) {
    const Index end = std::min(start + kRun, size);
    for (Index c = 0; c < table.columns; ++c) {
      const Source* column = static_cast<const Source*>(table.data) + c * table.column_stride;
      const double center = table.center[c], gain = table.gain[c];
      T* values = out[c];
      for (Index r = start; r < end; ++r) {
        values[r] = T((column[row_of(r) * table.row_stride] - center) * gain);
      }
    }
  }
}

template <class Source, class T>
void read_table(const Table& table, const std::int64_t* index, Index first, Index size,
                Vectors<T> out) {
  if (index) {
    read_rows<Source>(table, [=](Index r) { return index[first + r]; }, size, out);
  } else if (table.row_stride != 1) {
    read_rows<Source>(table, [=](Index r) { return first + r; }, size, out);
  } else {
    for (Index c = 0; c < table.columns; ++c) {
      const Source* column =
          static_cast<const Source*>(table.data) + c * table.column_stride + first;
      const double center = table.center[c], gain = table.gain[c];
      T* values = out[c];
      if (center == 0 && gain == 1) {
        std::copy_n(column, size, values);
      } else {
        for (Index r = 0; r < size; ++r) values[r] = T((column[r] - center) * gain);
      }
    }
  }
}

Table packed_table(Vectors<float> columns) {
  const Index count = columns.count;
  return {columns.data, true, count, 1, columns.stride, Vector::Zero(count), Vector::Ones(count)};
}

// `boosts` multiply the first rows' weights.
Rows pack(const Rows& rows, const std::vector<float>& boosts) {
  const Index stride = padded_stride<float>(rows.count);
  const auto storage =
      std::make_shared<Buffer<float>>((rows.inputs.columns + rows.targets.columns + 1) * stride);
  const Vectors<float> x{storage->data(), rows.inputs.columns, stride};
  const Vectors<float> y{x[x.count], rows.targets.columns, stride}, w{y[y.count], 1, stride};
  rows.read(rows.inputs, 0, rows.count, x);
  rows.read(rows.targets, 0, rows.count, y);
  rows.read_weights(0, rows.count, w.data);
  for (std::size_t r = 0; r < boosts.size(); ++r) w.data[r] *= boosts[r];
  return {packed_table(x), packed_table(y), packed_table(w), rows.count, nullptr, storage};
}

}  // namespace

template <class T>
void Rows::read(const Table& table, Index first, Index size, Vectors<T> out) const {
  if (table.float32) {
    read_table<float>(table, index, first, size, out);
  } else {
    read_table<double>(table, index, first, size, out);
  }
  for (Index c = 0; c < table.columns; ++c) {
    std::fill(out[c] + size, out[c] + round_up(size, kLanes<T>), T(0));
  }
}

template <class T>
void Rows::read_weights(Index first, Index size, T* out) const {
  if (weights.columns) return read(weights, first, size, Vectors<T>{out, 1, 0});
  std::fill(std::fill_n(out, size, T(plain_weight)), out + round_up(size, kLanes<T>), T(0));
}

void Rows::for_each_block(const BlockAction& action) const {
  const Index columns = inputs.columns + targets.columns;
  const Index stride = padded_stride<double>(std::min(count, kBlock));
  Buffer<double> buffer((columns + 1) * stride);
  const Vectors<double> block{buffer.data(), columns, stride};
  for (Index first = 0; first < count; first += stride) {
    const Index size = std::min(stride, count - first);
    read(inputs, first, size, block);
    read(targets, first, size, block.slice(inputs.columns, targets.columns));
    read_weights(first, size, block[columns]);
    if (!action(first, block, ConstSpan<double>(block[columns], size))) return;
  }
}

Moments Rows::moments(double limit) const {
  const Index columns = inputs.columns + targets.columns;
  Moments total{0, Vector::Zero(columns), Vector::Zero(columns), Vector::Constant(columns, limit),
                Vector::Constant(columns, -limit)};
  // Chan's update, block by block. Measuring from a block's first value keeps a constant exact.
  for_each_block([&](Index, Vectors<double> block, ConstSpan<double> weights) {
    const double weight = weights.sum();
    if (weight == 0) return true;
    const double share = weight / (total.weight + weight);
    for (Index c = 0; c < columns; ++c) {
      Span<double> values(block[c], weights.size());
      if (std::isfinite(limit)) values = values.min(limit).max(-limit);
      total.least[c] = std::min(total.least[c], values.minCoeff());
      total.greatest[c] = std::max(total.greatest[c], values.maxCoeff());
      const double mean = values[0] + ((values - values[0]) * weights).sum() / weight;
      const double shift = mean - total.mean[c];
      total.squares[c] +=
          ((values - mean).square() * weights).sum() + total.weight * share * shift * shift;
      total.mean[c] += share * shift;
    }
    total.weight += weight;
    return true;
  });
  return total;
}

Rows Rows::packed() const { return pack(*this, {}); }

Rows Rows::sample(Index size) const {
  const Moments spread = moments();
  const auto for_each_score = [&](auto action) {
    Eigen::ArrayXd scores;
    for_each_block([&](Index first, Vectors<double> block, ConstSpan<double> weights) {
      scores.setConstant(weights.size(), double(inputs.columns));
      for (Index c = 0; c < inputs.columns; ++c) {
        if (!(spread.squares[c] > 0)) continue;
        scores += (ConstSpan<double>(block[c], weights.size()) - spread.mean[c]).square() *
                  (spread.weight / spread.squares[c]);
      }
      scores *= weights;
      action(first, scores);
      return true;
    });
  };
  double total = 0;
  for_each_score([&](Index, const Eigen::ArrayXd& scores) { total += scores.sum(); });

  // The chances, laid end to end, cover about `size` unit intervals. One random point in each picks
  // the rows: as even as a fixed step, and without its resonance with periodic data.
  std::mt19937 generator(1);
  const auto uniform = [&] { return double(generator()) / 4294967296.0; };
  std::vector<std::int64_t> chosen;
  std::vector<float> boosts;
  double position = 0, point = uniform();
  for_each_score([&](Index first, const Eigen::ArrayXd& scores) {
    for (Index r = 0; r < scores.size(); ++r) {
      const double chance = std::min(scores[r] * (double(size) / total), 1.0);
      int hits = chance == 1;
      if (!hits) position += chance;
      for (; point < position; ++hits) point = std::floor(point) + 1 + uniform();
      if (!hits) continue;
      chosen.push_back(index ? index[first + r] : first + r);
      boosts.push_back(float(hits / chance));
    }
  });

  Rows picked = *this;
  picked.index = chosen.data();
  picked.count = std::ssize(chosen);
  return pack(picked, boosts);
}

template void Rows::read(const Table&, Index, Index, Vectors<float>) const;
template void Rows::read(const Table&, Index, Index, Vectors<double>) const;
template void Rows::read_weights(Index, Index, float*) const;
template void Rows::read_weights(Index, Index, double*) const;

}  // namespace fmlm
