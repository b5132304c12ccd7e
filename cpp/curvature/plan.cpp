#include "curvature/plan.hpp"

namespace fmlm {
namespace {

// Forming a pair takes about as long as this many multiply-adds.
constexpr double kPairCost = 3;

double pair_count(Index first, Index second, bool symmetric) {
  return symmetric ? first * (first + 1) / 2.0 : double(first) * second;
}

double product_cost(double left, Index left_channels, double right, Index right_channels) {
  return left * double(round_up(Index(right), kRightGroup)) +
         kPairCost *
             (left * left_channels * std::ceil(right / kChunk) + 2 * right * right_channels);
}

}  // namespace

CurvaturePlan::CurvaturePlan(const Architecture& network, const Loss& loss, std::vector<int> live)
    : network_(network), loss_(loss), layout_(network), live_(std::move(live)) {
  const double count = double(live_.size());
  const double gathered_cost = network.outputs() * count * (count + 1) / 2;
  cost_ = std::min(gathered_cost, structured_cost());
  if (cost_ < gathered_cost) {
    for (Index l = 0; l < network.depth(); ++l) {
      for (Index m = l; m < network.depth(); ++m) add_block(l, m);
    }
    if (!is_separable(0)) channels_ = network.outputs();
    return;
  }
  Pairs columns;
  for (const int weight : live_) {
    const Layer& layer = network.layer_of(weight);
    const Index local = weight - layer.first_weight;
    columns.list.push_back({int(layout_.delta(layer) + local % layer.units),
                            int(layout_.input(layer) + local / layer.units)});
  }
  channels_ = network.outputs();
  add_product({columns, columns, true, channels_});
}

// In the last two layers of a network with a separable metric, δ is a vector of the tile times a
// constant: the root weight in the output layer, a slope times an output weight in the other.
bool CurvaturePlan::is_separable(Index layer) const {
  return layer >= network_.depth() - 2 && loss_.is_separable(network_.outputs()) &&
         network_.layers.back().activation == Activation::kIdentity;
}

double CurvaturePlan::structured_cost() const {
  double cost = 0;
  for (Index l = 0; l < network_.depth(); ++l) {
    for (Index m = l; m < network_.depth(); ++m) {
      const auto deltas = [&](Index layer) {
        return is_separable(l) && layer + 1 == network_.depth() ? 1 : network_.layers[layer].units;
      };
      cost += pair_count(network_.layers[l].fan_in, network_.layers[m].fan_in, l == m) *
              pair_count(deltas(l), deltas(m), l == m);
    }
  }
  return cost;
}

void CurvaturePlan::add_block(Index l, Index m) {
  const Layer &first = network_.layers[l], &second = network_.layers[m];
  const Index last = network_.depth() - 1;
  Block block{l, m, is_separable(l), Table(first.fan_in, second.fan_in),
              Table::Zero(first.units, second.units)};

  if (block.separable && l == last) {
    // With one δ there is no product of two lists to make, so this block is gathered.
    Pairs columns;
    for (Index i = 0; i < first.fan_in; ++i) {
      columns.list.push_back({int(layout_.root_weight), int(layout_.input(first) + i)});
    }
    const Product& product = add_product({columns, columns, true});
    for (Index i = 0; i < first.fan_in; ++i) {
      for (Index j = i; j < first.fan_in; ++j) block.by_input(i, j) = int(product.position(i, j));
    }
    blocks_.push_back(std::move(block));
    return;
  }

  // Lists the distinct pairs of two runs of vectors, and notes each one's place in `table`.
  const auto list_pairs = [&](Table& table, Index one, Index other) {
    Pairs pairs;
    for (Index i = 0; i < table.rows(); ++i) {
      for (Index j = 0; j < table.cols(); ++j) {
        if (l == m && j < i) {
          table(i, j) = table(j, i);
        } else if (other == layout_.root_weight && j > 0) {
          table(i, j) = table(i, 0);
        } else {
          table(i, j) = int(pairs.list.size());
          pairs.list.push_back({int(one + i), int(other + j)});
        }
      }
    }
    return pairs;
  };
  Pairs inputs = list_pairs(block.by_input, layout_.input(first), layout_.input(second));
  Pairs deltas = block.separable
                     ? list_pairs(block.by_unit, layout_.slopes,
                                  m == last ? layout_.root_weight : layout_.slopes)
                     : list_pairs(block.by_unit, layout_.delta(first), layout_.delta(second));
  deltas.channels = block.separable ? 1 : network_.outputs();

  // With the deltas on the right, unpacking reads memory in order, which is worth a few percent.
  const double input_count = double(inputs.list.size()), delta_count = double(deltas.list.size());
  if (product_cost(input_count, 1, delta_count, deltas.channels) <
      1.03 * product_cost(delta_count, deltas.channels, input_count, 1)) {
    block.by_input *= int(delta_count);
    block.by_input += int(add_product({std::move(inputs), std::move(deltas)}).offset);
  } else {
    block.by_unit *= int(input_count);
    block.by_input += int(add_product({std::move(deltas), std::move(inputs)}).offset);
  }
  blocks_.push_back(std::move(block));
}

const CurvaturePlan::Product& CurvaturePlan::add_product(Product product) {
  product.offset = size_;
  size_ = product.position(std::ssize(product.left.list) - 1, std::ssize(product.right.list));
  return products_.emplace_back(std::move(product));
}

Index CurvaturePlan::Product::position(Index i, Index j) const {
  const Index width = std::ssize(right.list);
  if (!triangular) return offset + i * width + j;
  const Index start = i / kBand * kBand;
  const Index earlier_bands = start * width - start * (start - kBand) / 2;
  return offset + earlier_bands + (i - start) * (width - start) + (j - start);
}

// The constant factors that a separable block's sums lack: Σ_o β_o K(u, o) K(v, o), where K is the
// output weights for the last hidden layer and the identity for the output layer.
Matrix CurvaturePlan::coefficients(const Block& block, const double* weights,
                                   OutputTerms terms) const {
  if (!block.separable) return Matrix::Ones(block.by_unit.rows(), block.by_unit.cols());
  const Layer& output = network_.layers.back();
  const auto factor = [&](Index layer) -> Matrix {
    if (layer + 1 == network_.depth()) return Matrix::Identity(output.units, output.units);
    return Matrix::Map(weights + output.first_weight, output.fan_in - 1, output.units);
  };
  const Matrix weighted =
      factor(block.first_layer) * Vector::Map(terms.weights, output.units).asDiagonal();
  return weighted.lazyProduct(factor(block.second_layer).transpose());
}

void CurvaturePlan::unpack(const double* packed, const double* weights, OutputTerms terms,
                           const RowSink& sink) const {
  const Index count = std::ssize(live_);
  if (!structured()) {
    for (Index row = 0; row < count; ++row) sink(row, packed + products_[0].position(row, row));
    return;
  }
  std::vector<Matrix> factors;
  for (const Block& block : blocks_) factors.push_back(coefficients(block, weights, terms));
  std::vector<double> full(network_.weights), chosen(count);
  std::vector<Index> rows(network_.weights, -1);
  for (Index row = 0; row < count; ++row) rows[live_[row]] = row;
  // Unit by unit, because the rows of one unit's weights read the same sums.
  for (Index l = 0, first_block = 0; l < network_.depth(); first_block += network_.depth() - l++) {
    const Layer& layer = network_.layers[l];
    for (Index u = 0; u < layer.units; ++u) {
      for (Index i = 0; i < layer.fan_in; ++i) {
        const Index row = rows[layer.first_weight + i * layer.units + u];
        if (row < 0) continue;
        for (Index b = first_block; b < first_block + network_.depth() - l; ++b) {
          unpack_row(blocks_[b], packed, &factors[b](u, 0), i, u, full.data());
        }
        if (count < network_.weights) {
          for (Index column = row; column < count; ++column) chosen[column] = full[live_[column]];
        }
        sink(row, &(count < network_.weights ? chosen : full)[row]);
      }
    }
  }
}

// Writes the entries between the weight from input i to unit u and the block's second layer.
void CurvaturePlan::unpack_row(const Block& block, const double* packed, const double* factors,
                               Index i, Index u, double* row) const {
  const Layer& other = network_.layers[block.second_layer];
  const int *by_input = &block.by_input(i, 0), *by_unit = &block.by_unit(u, 0);
  const Index first = block.first_layer == block.second_layer ? i : 0, fan_in = other.fan_in,
              units = other.units;
  double* out = row + other.first_weight;
  // The longer loop goes inside.
  if (units >= fan_in - first) {
    for (Index j = first; j < fan_in; ++j) {
      const double* sums = packed + by_input[j];
      FMLM_UNROLL for (Index v = 0; v < units; ++v) out[j * units + v] =
          factors[v] * sums[by_unit[v]];
    }
  } else {
    for (Index v = 0; v < units; ++v) {
      const double factor = factors[v], *sums = packed + by_unit[v];
      FMLM_UNROLL for (Index j = first; j < fan_in; ++j) out[j * units + v] =
          factor * sums[by_input[j]];
    }
  }
}

}  // namespace fmlm
