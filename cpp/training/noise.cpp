#include "training/noise.hpp"

#include <cmath>

namespace fmlm {
namespace {

// Where weights are uneven, no fit is taken to cost less than this share of what it would if not.
constexpr double kLeastCost = 0.25;
constexpr double kTinyVariance = 1e-30;

// Sums over independent observations, each of weight W, of which a fit leaves the share f free.
struct Free {
  double count = 0;      // Σ f
  double weight = 0;     // Σ W·f
  double residuals = 0;  // Σ W·f²
  double gradient = 0;   // Σ W²·f²

  double mean_weight() const { return weight / count; }
  // Kish's effective number of observations.
  double effective() const { return weight * weight / gradient; }
};

// The observations of each dataset, if each of its points is `splits` of them. An observation's
// odds of being absorbed by the weights are in proportion to its own weight and its output's.
class Absorption {
 public:
  Absorption(const Observations& seen, const Matrix& splits, const Matrix& output_weights)
      : counts_(seen.point_counts.cwiseProduct(splits)),
        weights_(seen.point_weights.cwiseQuotient(splits)),
        output_weights_(output_weights),
        total_(counts_.sum() * double(output_weights.cols())) {}

  // Newton's method rises to the odds from zero, since Σ f is convex in them.
  void absorb(double observations) {
    const double wanted = std::max(total_ - observations, std::min(total_ / 2, 0.5));
    odds_ = 0;
    for (int round = 0; round < 100; ++round) {
      double slope;
      const double excess = all(&slope).count - wanted;
      if (!(excess > 1e-10 * wanted)) break;
      odds_ += excess / slope;
    }
  }

  double total() const { return total_; }

  Free of(Index dataset, Index output, Free sums = {}) const {
    for (Index k = 0; k < counts_.cols(); ++k) {
      const double count = counts_(dataset, k), weight = weights_(dataset, k);
      const double free = 1 / (1 + odds_ * output_weights_(dataset, output) * weight);
      sums.count += count * free;
      sums.weight += count * weight * free;
      sums.residuals += count * weight * free * free;
      sums.gradient += count * weight * weight * free * free;
    }
    return sums;
  }

  // `slope` is minus the derivative of Σ f by the odds.
  Free all(double* slope = nullptr) const {
    Free sums;
    if (slope) *slope = 0;
    for (Index d = 0; d < output_weights_.rows(); ++d) {
      for (Index o = 0; o < output_weights_.cols(); ++o) {
        if (slope) *slope += output_weights_(d, o) * of(d, o).residuals;
        sums = of(d, o, sums);
      }
    }
    return sums;
  }

 private:
  const Matrix counts_, weights_;
  const Matrix& output_weights_;
  const double total_;
  double odds_ = 0;
};

struct Splits {
  Matrix of_noise;
  // The same, drawn to 1 by the shared part of a mean's noise, which a new point draws afresh.
  Matrix of_errors;
};

// How many independent observations each point is: m / (1 + (m − 1)ρ), if its m rows share ρ of
// their noise. The scatter within points shows the noise that they do not share, and the rest of
// the loss shows that of the points' means.
Splits find_splits(const Loss& loss, const Observations& seen, const Matrix& losses,
                   const Matrix& output_weights, Index logits, double absorbed) {
  const Vector points = seen.point_counts.rowwise().sum(), weights = seen.weights();
  const Vector rows = seen.rows.cwiseMax(points),
               total = losses.rowwise().sum().cwiseMax(kTinyVariance);
  const Vector scatter = seen.scatter.rowwise().sum().cwiseMin(total);
  const auto rows_in = [&](Index d, Index k) {
    return std::max(seen.point_weights(d, k) * rows[d] / weights[d], 1.0);
  };

  // As far as the loss is scatter, two points are trusted to have no noise of their own.
  const double trusted = 1 + scatter.sum() / total.sum() * 2 / points.sum();
  Matrix splits = seen.point_weights;
  for (Index d = 0; d < splits.rows(); ++d)
    splits.row(d).setConstant(std::min(trusted, rows[d] / points[d]));
  Absorption of_points(seen, splits, output_weights);
  of_points.absorb(absorbed);
  Matrix of_errors = splits;

  for (Index d = 0; d < splits.rows(); ++d) {
    double of_means = 0;
    for (Index o = 0; o < losses.cols(); ++o) {
      of_means += std::max(losses(d, o) - seen.scatter(d, o), 0.0) / of_points.of(d, o).weight;
    }
    const double unshared =
        seen.scatter.row(d).sum() / weights[d] / std::max(1 - points[d] / rows[d], 1e-9);
    // By chance alone, the classes of a mixed point misfit by one unit for each logit.
    const double by_chance = loss.has_noise() ? unshared : scatter[d] / total[d] * double(logits);
    const double shared = std::max(of_means - by_chance * points[d] / rows[d], 0.0);
    const double rho = (shared + kTinyVariance) / (shared + unshared + kTinyVariance);
    for (Index k = 0; k < splits.cols(); ++k) {
      const double split = splits(d, k) = rows_in(d, k) / (1 + (rows_in(d, k) - 1) * rho);
      of_errors(d, k) = rho * split + (1 - rho * split) * split;
    }
  }
  return {splits, of_errors};
}

}  // namespace

Noise estimate_noise(const Loss& loss, const Observations& seen, const Matrix& all_losses,
                     const Matrix& all_output_weights, double gamma) {
  const Index outputs = loss.target_columns(all_losses.cols());
  const Matrix losses = all_losses.leftCols(outputs),
               output_weights = all_output_weights.leftCols(outputs);
  const double absorbed = gamma / seen.information;
  const Index logits = std::max<Index>(all_losses.cols() - 1, 1);
  const auto [splits, of_means] = find_splits(loss, seen, losses, output_weights, logits, absorbed);
  Absorption absorption(seen, splits, output_weights), new_points(seen, of_means, output_weights);
  new_points.absorb(absorbed);
  const Free fresh = new_points.all();

  // Where weights are uneven, a closer fit also spreads over more observations, and so costs less.
  constexpr double kCloser = 0.9;  // the step of a finite difference
  absorption.absorb(kCloser * absorbed);
  const double fewer = absorption.all().effective();
  // A network also bends towards heavy points, as if it absorbed about as many again.
  const double left = absorption.total() - absorbed;
  absorption.absorb(absorbed - (left > 0 ? left * std::expm1(-absorbed / left) : 0));
  const double bent = absorption.all().mean_weight();
  absorption.absorb(absorbed);
  const Free all = absorption.all();
  const double cost =
      std::clamp(1 - std::log(fewer / all.effective()) / std::log(kCloser), kLeastCost, 1.0);

  Noise noise{.variance = cost * all.gradient / all.residuals,
              .free_share = fresh.residuals / fresh.weight,
              .by_output = all.mean_weight() / bent * losses};
  for (Index d = 0; d < losses.rows(); ++d) {
    for (Index o = 0; o < outputs; ++o) noise.by_output(d, o) /= absorption.of(d, o).weight;
  }
  // A dataset seen in one corner may be noisier elsewhere.
  const Matrix by_breadth =
      shrunk_variances(noise.by_output, seen.weights().cwiseProduct(seen.breadths));
  noise.by_output = shrunk_variances(noise.by_output, seen.weights()).cwiseMax(by_breadth);
  noise.variance *=
      loss.has_noise()
          ? std::max(losses.cwiseProduct(output_weights).sum() / all.weight, kTinyVariance)
          : seen.imbalance;
  return noise;
}

Matrix shrunk_variances(const Matrix& variances, const Vector& counts) {
  Matrix result = variances.array().max(kTinyVariance).log();
  for (Index o = 0; o < result.cols(); ++o) {
    const double typical = result.col(o).dot(counts) / counts.sum();
    for (Index d = 0; d < result.rows(); ++d) {
      const double shift = kFew / (counts[d] + kFew) * (typical - result(d, o));
      // A fit can hide noise, but a variance is too large only by chance.
      result(d, o) = std::exp(result(d, o) + std::max(shift, -std::sqrt(2 / counts[d])));
    }
  }
  return result;
}

}  // namespace fmlm
