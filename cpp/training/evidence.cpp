#include "training/evidence.hpp"

#include <cmath>

namespace fmlm {
namespace {

// An update costs about three factorisations, so there is one in this many epochs.
constexpr int kEpochsPerUpdate = 3;
// The most that one update multiplies or divides a penalty by. Early on, what is not yet fitted
// looks like noise.
constexpr double kGreatestChange = 3;
// An input's relevance is judged as if it had this many more weights, of typical size.
constexpr double kTypicalWeights = 3;
// No penalty may erase this correlation between an input and the targets.
constexpr double kClearCorrelation = 0.1;
// The overlap that outputs are assumed to have falls by this factor at each update.
constexpr double kOverlapDecay = 1.5;
// Keeps a nearly exact dataset or output from drowning the others' curvature.
constexpr double kGreatestOutputWeight = 100;
// These only keep the arithmetic in range.
constexpr double kLeastPenalty = 1e-20, kGreatestPenalty = 1e8, kLeastThreshold = 1e-10;

}  // namespace

Evidence::Evidence(const Loss& loss, Groups groups, Observations observations, ByGroup penalties,
                   double ceiling)
    : loss_(&loss),
      groups_(std::move(groups)),
      observations_(std::move(observations)),
      penalties_(std::move(penalties)),
      ceiling_(ceiling) {
  const Observations& seen = observations_;
  const Index datasets = seen.rows.size();
  if (seen.point_counts.rows() != datasets || seen.point_weights.rows() != datasets ||
      seen.scatter.rows() != datasets || seen.point_counts.cols() != seen.point_weights.cols()) {
    throw std::invalid_argument("the observations need a row for each dataset");
  }
  counts_ = seen.weights();
}

bool Evidence::is_due(int epoch) { return epoch > 0 && epoch % kEpochsPerUpdate == 0; }

void Evidence::estimate(const Vector& determined, const Matrix& sums, const Terms& terms,
                        int epoch) {
  gamma_ = groups_.totals(determined.cwiseMax(0).cwiseMin(1));
  const auto clipping = loss_->clipping();
  const Matrix losses = clipping ? Matrix(loss_sum(sums, kClippedSquares) / clipping->variance)
                                 : Matrix(loss_sum(sums, kSquares));
  // A fit can absorb the noise that outputs share before it is seen, so at first they all share it.
  const double outputs = double(loss_->target_columns(losses.cols()));
  const double seen = loss_sum(sums, kJointPull).sum() / loss_sum(sums, kOwnPull).sum();
  overlap_ = std::max(
      {1.0, seen > 0 ? seen : 1, outputs / std::pow(kOverlapDecay, epoch / kEpochsPerUpdate)});
  noise_ = estimate_noise(*loss_, observations_, losses, terms.output_weights,
                          overlap_ * gamma_->all.dot(shares().all));
  if (!loss_->has_noise()) {
    // Classes that separate cleanly leave the network no noise to bend to.
    const double bits = losses.sum() / counts_.sum() / (2 * std::log(2.0));
    bending_ = std::sqrt(
        std::min(bits / std::min(observations_.information * observations_.imbalance, 1.0), 1.0));
  }
}

void Evidence::tune_penalties(const Vector& weights) {
  const ByGroup squares = groups_.squares(weights), &gamma = gamma_.value();
  const ByGroup ratios = gamma.with(groups_.ratios().all.cwiseProduct(shares().all));

  // The penalties keep their ratios. Tuned apart, layers drift to tiny input weights and huge
  // output weights: polynomials, which extrapolate wildly. But an input whose weights are small for
  // their number is shrunk further, and a large one less.
  ByGroup shape = ratios;
  const double typical = squares.inputs().sum() / gamma.inputs().sum();
  if (typical > 0 && std::isfinite(typical)) {
    shape.inputs().array() *= (gamma.inputs().array() + kTypicalWeights) /
                              (squares.inputs().array() / typical + kTypicalWeights);
  }
  const double last_level = penalties_.hidden_biases() / ratios.hidden_biases();
  shape.offsets() = ratios.offsets().cwiseMax(penalties_.offsets() / last_level);

  // The error expected on new rows stands in for the noise. And γ is that of a linearised network,
  // while a real one also bends to fit noise, about as much again for each hidden layer.
  const double new_error = noise_.variance / (loss_->has_noise() ? noise_.free_share : 1);
  const double hidden_layers = double(ratios.layers().size()), count = gamma.all.dot(shares().all);
  double level = (1 + bending_ * hidden_layers * count / (count + kFew)) * new_error * overlap_ *
                 count / squares.all.dot(shape.all);
  if (hidden_layers > 0) {
    // The network collapses to a constant, and cannot recover, once the penalties on a path through
    // it outweigh N times the targets' correlation with each input.
    const ByGroup& plain = groups_.ratios();
    const double path = std::sqrt(plain.inputs()[0] * plain.layers().tail(1)[0]);
    level = std::min(level, overlap_ * counts_.sum() * kClearCorrelation / path);
  }
  level = std::min(level, ceiling_);

  // The offsets are tuned alone, with their ratio as a floor.
  ByGroup wanted = shape.with(level * shape.all);
  for (Index k = 0; k < wanted.offsets().size(); ++k) {
    wanted.offsets()[k] = std::max(level * ratios.offsets()[k],
                                   new_error * gamma.offsets()[k] / squares.offsets()[k]);
  }
  for (Index g = 0; g < wanted.all.size(); ++g) {
    if (!std::isfinite(wanted.all[g])) continue;
    double& penalty = penalties_.all[g];
    penalty = std::clamp(wanted.all[g], penalty / kGreatestChange, penalty * kGreatestChange);
    penalty = std::clamp(penalty, kLeastPenalty, kGreatestPenalty);
  }
}

Matrix Evidence::tuned_output_weights(const Terms& terms) const {
  if (!loss_->has_noise() || terms.output_weights.size() == 1) return terms.output_weights;
  const double limit = std::log(kGreatestOutputWeight);
  Matrix logs = -kNoisePower * noise_.by_output.array().log();
  // Rows from one corner of the inputs are not left to shape the shared network everywhere.
  logs.colwise() +=
      observations_.breadths.array().max((3 * kFew / counts_.array()).min(1.0)).log().matrix();
  logs.array() -= counts_.dot(logs.rowwise().mean()) / counts_.sum();
  return logs.array().min(limit).max(-limit).exp();
}

Matrix Evidence::tuned_thresholds(const Matrix& sums, const Terms& terms) const {
  const auto clipping = loss_->clipping();
  if (!clipping) return terms.thresholds;
  const Matrix variances =
      (loss_sum(sums, kClippedSquares) / clipping->variance).colwise() / counts_.array();
  return (clipping->threshold * shrunk_variances(variances, counts_).cwiseSqrt())
      .cwiseMax(kLeastThreshold);
}

}  // namespace fmlm
