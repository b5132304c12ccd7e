#include "problems/objective.hpp"

#include <cmath>

namespace fmlm {
namespace {

// Huber's threshold in standard deviations, and the mean of a standard normal's clipped square.
constexpr double kHuberThreshold = 1.345, kClippedVariance = 0.7102;
constexpr double kTinyVariance = 1e-30;
// An input's relevance is judged as if it had this many more weights, of typical size.
constexpr double kTypicalWeights = 3;

// Each dataset's variances from its own sums, drawn towards the other datasets' on a log scale as
// if it had this many more rows.
Matrix shrunk_variances(const Matrix& sums, const Vector& counts) {
  constexpr double kPriorRows = 10;
  const Eigen::ArrayXXd logs = (sums.array().colwise() / counts.array()).max(kTinyVariance).log();
  Matrix result(sums.rows(), sums.cols());
  for (Index o = 0; o < sums.cols(); ++o) {
    const double typical = (logs.col(o) * counts.array()).sum() / counts.sum();
    const auto trust = counts.array() / (counts.array() + kPriorRows);
    result.col(o) = (typical + trust * (logs.col(o) - typical)).exp();
  }
  return result;
}

// The share of each dataset's and output's residuals that the weights leave free, given the share
// of all. A residual's odds of being absorbed are in proportion to its β. With one share for all,
// what is weighted more would seem less noisy, be weighted more again, and end up interpolated.
Matrix free_shares(const Matrix& output_weights, const Vector& counts, double overall) {
  if (overall >= 1) return Matrix::Ones(output_weights.rows(), output_weights.cols());
  const double wanted = (1 - overall) / overall;
  Matrix odds = wanted * output_weights;
  for (int round = 0; round < 20; ++round) {
    const Matrix free = (1 + odds.array()).inverse();
    odds *= wanted * counts.dot(free.rowwise().sum()) /
            counts.dot(free.cwiseProduct(odds).rowwise().sum());
  }
  return (1 + odds.array()).inverse();
}

}  // namespace

double Objective::value(const Matrix& sums, const Terms& terms, const Vector& weights) const {
  return (loss_sum(sums, kLoss) * terms.output_weights.array()).sum() +
         weights.cwiseAbs2().dot(penalty_by_weight());
}

// An update costs about three factorisations.
bool Objective::is_due(int epoch) { return epoch > 0 && epoch % 3 == 0; }

void Objective::estimate(const Vector& determined_by_weight, const Matrix& sums,
                         const Terms& terms) {
  determined.setZero(penalties.size());
  for (Index s = 0; s < groups.size(); ++s)
    determined[groups[s]] += std::clamp(determined_by_weight[s], 0.0, 1.0);
  if (loss == Loss::kCrossEntropy) {
    // Classes that separate cleanly leave the network no noise to bend to.
    noisiness = std::min(2 * loss_sum(sums, kLoss).sum() / counts.sum(), 1.0);
    return;
  }

  // Each effective weight absorbs one residual's worth of noise.
  const double residuals = counts.sum() * double(terms.output_weights.cols());
  free_share = std::max(1 - determined.sum() / residuals, 0.5 / residuals);
  const Matrix squares =
      loss_sum(sums, kClippedSquares) / (loss == Loss::kHuber ? kClippedVariance : 1);
  const Matrix shares = free_shares(terms.output_weights, counts, free_share);
  noise = shrunk_variances(squares.cwiseQuotient(shares), counts);
  variance = std::max(squares.cwiseProduct(terms.output_weights).sum() / (residuals * free_share),
                      kTinyVariance);
}

void Objective::tune_penalties(const Vector& weights) {
  Vector squares = Vector::Zero(penalties.size());
  for (Index s = 0; s < groups.size(); ++s) squares[groups[s]] += weights[s] * weights[s];

  // An input whose weights are small for their number is shrunk further, and a large one less.
  Vector shape = ratios;
  const double typical = squares.head(inputs).sum() / determined.head(inputs).sum();
  if (typical > 0 && std::isfinite(typical)) {
    shape.head(inputs).array() *= (determined.head(inputs).array() + kTypicalWeights) /
                                  (squares.head(inputs).array() / typical + kTypicalWeights);
  }
  const Index tied = penalties.size() - offsets;
  const double last_level = penalties[tied - 1] / ratios[tied - 1];
  shape.tail(offsets) = ratios.tail(offsets).cwiseMax(penalties.tail(offsets) / last_level);

  // The error expected on new rows stands in for the noise. And γ is that of a linearised network,
  // while a real one also bends to fit noise, about as much again for each hidden layer once it
  // has many weights in play.
  const double new_error = variance / std::max(free_share, 0.25), count = determined.sum();
  const double hidden_layers = double(std::max<Index>(tied - inputs - 2, 0));
  double level = (1 + noisiness * hidden_layers * count / (count + 10)) * new_error * count /
                 squares.dot(shape);
  // The network collapses to a constant, and cannot recover, once the penalties on a path through
  // it outweigh N times the targets' correlation with each input. They may outweigh that of noise,
  // about 1/√N, but never a clear one.
  const double correlation = std::min(2 / std::sqrt(counts.sum()), 0.2);
  const double path = std::sqrt(ratios[0] * ratios[std::max<Index>(tied - 3, 0)]);
  if (hidden_layers > 0) level = std::min(level, counts.sum() * correlation / path);
  for (Index g = 0; g < penalties.size(); ++g) {
    const double wanted = g < tied
                              ? level * shape[g]
                              : std::max(level * ratios[g], new_error * determined[g] / squares[g]);
    if (!std::isfinite(wanted)) continue;
    // A penalty rises slowly: early on, what is not yet fitted looks like noise.
    penalties[g] = std::clamp(std::clamp(wanted, penalties[g] / 10, penalties[g] * 3), 1e-20, 1e8);
  }
}

Matrix Objective::tuned_output_weights() const {
  // The limit keeps a nearly exact dataset or output from drowning the others' curvature.
  const double limit = std::log(100.0);
  Matrix logs = -noise.array().log();
  logs.array() -= counts.dot(logs.rowwise().mean()) / counts.sum();
  return logs.array().min(limit).max(-limit).exp();
}

Matrix Objective::tuned_thresholds(const Matrix& sums) const {
  const Matrix squares = loss_sum(sums, kClippedSquares) / kClippedVariance;
  return (kHuberThreshold * shrunk_variances(squares, counts).cwiseSqrt()).cwiseMax(1e-10);
}

}  // namespace fmlm
