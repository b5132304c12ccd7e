#include "network/neighbours.hpp"

#include <limits>

namespace fmlm {
namespace {

// Scaled inputs are cut off here, so that ‖x‖² − 2x·p + ‖p‖² keeps the digits of short distances.
constexpr double kFarthest = 1e3;
constexpr Index kPointsAtOnce = 12, kPointsPerTask = 256;

// Adds the rows of one block, at these squared distances, to the neighbourhood of one point.
void add_block(Neighbourhoods& found, Index point, const double* own, const double* distances,
               double reach, Vectors<double> targets, ConstSpan<double> weights, Index classes) {
  const auto target = [&](Index row, Index o) {
    return classes ? double(targets[0][row] == double(o)) : targets[o][row];
  };
  for (Index row = 0; row < weights.size(); ++row) {
    const double distance = distances[row];
    if (distance < reach) {
      const double weight = weights[row] * (1 - distance * distance / (reach * reach));
      found.weight[point] += weight;
      bool is_copy = true;
      for (Index o = 0; o < targets.count; ++o)
        is_copy &= std::abs(targets[o][row] - own[o]) < 1e-9;
      found.copies[point] += is_copy * weight;
      for (Index o = 0; o < found.sums.cols(); ++o) {
        found.sums(point, o) += weight * target(row, o);
        found.squares(point, o) += weight * target(row, o) * target(row, o);
      }
    } else if (distance < found.distance[point] * (1 - 1e-6)) {  // rounding must not break a tie
      found.distance[point] = distance;
      for (Index o = 0; o < found.sums.cols(); ++o) found.nearest(point, o) = target(row, o);
    }
  }
}

}  // namespace

Neighbourhoods find_neighbours(const Rows& rows, const Matrix& points, double radius, Index classes,
                               Team& team) {
  const Index count = points.rows(), inputs = rows.inputs.columns;
  if (points.cols() != inputs + rows.targets.columns)
    throw std::invalid_argument("the points do not fit the rows");
  const Matrix zeros = Matrix::Zero(count, classes ? classes : rows.targets.columns);
  Neighbourhoods found{Vector::Zero(count),
                       Vector::Zero(count),
                       zeros,
                       zeros,
                       Vector::Constant(count, std::numeric_limits<double>::infinity()),
                       zeros};

  // A point's coefficients of x, ‖x‖² and 1.
  Matrix coefficients(count, inputs + 2);
  for (Index p = 0; p < count; ++p) {
    Span<double> point(&coefficients(p, 0), inputs);
    point = ConstSpan<double>(&points(p, 0), inputs).min(kFarthest).max(-kFarthest);
    coefficients(p, inputs) = 1;
    coefficients(p, inputs + 1) = point.square().sum();
    point *= -2;
  }

  const auto search = [&](Index task, int worker) {
    constexpr Index kStride = Rows::kBlock;
    Buffer<double> memory;
    const Vectors<double> terms{memory.zeroed((inputs + 2 + kPointsAtOnce) * kStride), inputs + 2,
                                kStride};
    std::fill_n(terms[inputs + 1], kStride, 1.0);
    rows.for_each_block([&](Index, Vectors<double> block, ConstSpan<double> weights) {
      team.poll(worker);
      const Index size = weights.size(), end = std::min(count, (task + 1) * kPointsPerTask);
      Span<double> norms(terms[inputs], size);
      norms.setZero();
      for (Index c = 0; c < inputs; ++c) {
        Span<double>(terms[c], size) = Span<double>(block[c], size).min(kFarthest).max(-kFarthest);
        norms += Span<double>(terms[c], size).square();
      }
      for (Index first = task * kPointsPerTask; first < end; first += kPointsAtOnce) {
        const Vectors<double> distances =
            terms.slice(terms.count, std::min(kPointsAtOnce, end - first));
        combine<double>(distances, Into::kAssign, terms, {&coefficients(first, 0), 1, inputs + 2},
                        round_up(size, kLanes<double>));
        for (Index k = 0; k < distances.count; ++k) {
          if (Span<double>(distances[k], size).minCoeff() >= found.distance[first + k]) continue;
          add_block(found, first + k, &points(first + k, inputs), distances[k], radius * radius,
                    block.slice(inputs, rows.targets.columns), weights, classes);
        }
      }
      return true;
    });
  };
  team.run(ceil_div(count, kPointsPerTask), search,
           double(count) * double(rows.count * inputs) > 10 * kParallelCost);
  return found;
}

}  // namespace fmlm
