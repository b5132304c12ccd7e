#include "training/evidence.hpp"

#include <cmath>

namespace fmlm {
namespace {

// An update costs about three factorisations, so there is one in this many epochs.
constexpr int kEpochsPerUpdate = 3;
// The first penalties, as multiples of the groups' ratios, and how much higher the offsets' are.
constexpr double kFirstLevel = 1e-3, kFirstOffsetFactor = 5;
// One update's limits. A penalty rises slowly: early on, what is not yet fitted looks like noise.
constexpr double kGreatestFall = 10, kGreatestRise = 3;
constexpr double kLeastPenalty = 1e-20, kGreatestPenalty = 1e8;
// An input's relevance is judged as if it had this many more weights, of typical size.
constexpr double kTypicalWeights = 3;
// A dataset's noise is drawn towards the others' as if it had this many more rows.
constexpr double kPriorRows = 10;
// The error on new rows is the noise over the free share of the residuals, or over this.
constexpr double kLeastFreeShare = 0.25;
// With this many effective weights, a network bends half as much as a large one.
constexpr double kHalfBending = 10;
// No penalty may erase this correlation between an input and the targets, or this many times
// noise's.
constexpr double kClearCorrelation = 0.2, kNoiseCorrelations = 2;
// Keeps a nearly exact dataset or output from drowning the others' curvature.
constexpr double kGreatestOutputWeight = 100;
constexpr double kTinyVariance = 1e-30, kLeastThreshold = 1e-10;

// Each dataset's variances from its own sums, drawn towards the other datasets' on a log scale.
Matrix shrunk_variances(const Matrix& sums, const Vector& counts) {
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

Evidence::Evidence(const Loss& loss, Groups groups, ByGroup penalties, Vector counts, bool tuned)
    : loss_(&loss),
      groups_(std::move(groups)),
      penalties_(std::move(penalties)),
      counts_(std::move(counts)),
      tuned_(tuned) {}

ByGroup Evidence::first_penalties(const Groups& groups) {
  ByGroup penalties = groups.ratios().with(kFirstLevel * groups.ratios().all);
  penalties.offsets() *= kFirstOffsetFactor;
  return penalties;
}

bool Evidence::is_due(int epoch) { return epoch > 0 && epoch % kEpochsPerUpdate == 0; }

void Evidence::estimate(const Vector& determined, const Matrix& sums, const Terms& terms) {
  gamma_ = groups_.totals(determined.cwiseMax(0).cwiseMin(1));
  if (!loss_->has_noise()) {
    // Classes that separate cleanly leave the network no noise to bend to.
    noisiness_ = std::min(2 * loss_sum(sums, kLoss).sum() / counts_.sum(), 1.0);
    return;
  }

  // Each effective weight absorbs one residual's worth of noise.
  const double residuals = counts_.sum() * double(terms.output_weights.cols());
  free_share_ = std::max(1 - gamma_->all.sum() / residuals, 0.5 / residuals);
  const auto clipping = loss_->clipping();
  const Matrix squares = loss_sum(sums, kClippedSquares) / (clipping ? clipping->variance : 1);
  const Matrix shares = free_shares(terms.output_weights, counts_, free_share_);
  noise_ = shrunk_variances(squares.cwiseQuotient(shares), counts_);
  variance_ = std::max(squares.cwiseProduct(terms.output_weights).sum() / (residuals * free_share_),
                       kTinyVariance);
}

void Evidence::tune_penalties(const Vector& weights) {
  const ByGroup squares = groups_.squares(weights);
  const ByGroup &gamma = gamma_.value(), &ratios = groups_.ratios();

  // The penalties keep their ratios. Tuned apart, layers drift to tiny input weights and huge
  // output weights: polynomials, which extrapolate wildly. But an input whose weights are small for
  // their number is shrunk further, and a large one less.
  ByGroup shape = ratios;
  const double typical = squares.inputs().sum() / gamma.inputs().sum();
  if (typical > 0 && std::isfinite(typical)) {
    shape.inputs().array() *= (gamma.inputs().array() + kTypicalWeights) /
                              (squares.inputs().array() / typical + kTypicalWeights);
  }
  const double last_level = penalties_.output_biases() / ratios.output_biases();
  shape.offsets() = ratios.offsets().cwiseMax(penalties_.offsets() / last_level);

  // The error expected on new rows stands in for the noise. And γ is that of a linearised network,
  // while a real one also bends to fit noise, about as much again for each hidden layer once it
  // has many weights in play.
  const double new_error = variance_ / std::max(free_share_, kLeastFreeShare),
               count = gamma.all.sum();
  const double hidden_layers = double(ratios.layers().size());
  double level = (1 + noisiness_ * hidden_layers * count / (count + kHalfBending)) * new_error *
                 count / squares.all.dot(shape.all);
  if (hidden_layers > 0) {
    // The network collapses to a constant, and cannot recover, once the penalties on a path through
    // it outweigh N times the targets' correlation with each input. Noise's is about 1/√N.
    const double correlation =
        std::min(kNoiseCorrelations / std::sqrt(counts_.sum()), kClearCorrelation);
    const double path = std::sqrt(ratios.inputs()[0] * ratios.layers().tail(1)[0]);
    level = std::min(level, counts_.sum() * correlation / path);
  }

  // The offsets are tuned alone, with their ratio as a floor.
  ByGroup wanted = shape.with(level * shape.all);
  for (Index k = 0; k < wanted.offsets().size(); ++k) {
    wanted.offsets()[k] = std::max(level * ratios.offsets()[k],
                                   new_error * gamma.offsets()[k] / squares.offsets()[k]);
  }
  for (Index g = 0; g < wanted.all.size(); ++g) {
    if (!std::isfinite(wanted.all[g])) continue;
    double& penalty = penalties_.all[g];
    penalty = std::clamp(wanted.all[g], penalty / kGreatestFall, penalty * kGreatestRise);
    penalty = std::clamp(penalty, kLeastPenalty, kGreatestPenalty);
  }
}

Matrix Evidence::tuned_output_weights(const Terms& terms) const {
  if (!loss_->has_noise() || terms.output_weights.size() == 1) return terms.output_weights;
  const double limit = std::log(kGreatestOutputWeight);
  Matrix logs = -noise_.array().log();
  logs.array() -= counts_.dot(logs.rowwise().mean()) / counts_.sum();
  return logs.array().min(limit).max(-limit).exp();
}

Matrix Evidence::tuned_thresholds(const Matrix& sums, const Terms& terms) const {
  const auto clipping = loss_->clipping();
  if (!clipping) return terms.thresholds;
  const Matrix squares = loss_sum(sums, kClippedSquares) / clipping->variance;
  return (clipping->threshold * shrunk_variances(squares, counts_).cwiseSqrt())
      .cwiseMax(kLeastThreshold);
}

}  // namespace fmlm
