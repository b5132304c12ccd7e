#include "network/loss.hpp"

#include <limits>

namespace fmlm {
namespace {

template <class T>
T threshold(OutputTerms terms, Index o) {
  return T(std::min<double>(terms.thresholds[o], std::numeric_limits<T>::max()));
}

// What follows from a diagonal metric. `Formulas::metric` gives its entry for one output, before
// the output's weight.
template <class Formulas>
struct DiagonalMetric {
  template <class T>
  static void output_sensitivities(Tile<T>& tile, OutputTerms terms) {
    const Index outputs = tile.network().outputs();
    for (Index channel = 0; channel < outputs; ++channel) {
      for (Index o = 0; o < outputs; ++o) tile.output_delta(o, channel).setZero();
      tile.output_delta(channel, channel) =
          (Formulas::metric(tile, terms, channel) * T(terms.weights[channel])).sqrt();
    }
  }

  template <class T>
  static void apply_metric(Tile<T>& tile, OutputTerms terms) {
    for (Index o = 0; o < tile.network().outputs(); ++o) {
      tile.output_delta(o) *= Formulas::metric(tile, terms, o) * T(terms.weights[o]);
    }
  }
};

// Squared error is Huber's loss with infinite thresholds.
template <class T>
void measure_residuals(Tile<T>& tile, OutputTerms terms, double* sums) {
  const Index outputs = tile.network().outputs();
  const Span<T> weight = tile.row_weights();
  for (Index o = 0; o < outputs; ++o) {
    const T limit = threshold<T>(terms, o);
    Span<T> residual = tile.scratch(), clipped = tile.output_delta(o);
    residual = tile.target(o) - tile.output(o);
    clipped = residual.min(limit).max(-limit);
    sums[kLoss * outputs + o] += (weight * clipped * (2 * residual - clipped)).sum();
    sums[kSquares * outputs + o] += (weight * residual.square()).sum();
    sums[kClippedSquares * outputs + o] += (weight * clipped.square()).sum();
    clipped *= weight * T(terms.weights[o]);
  }
}

struct SquaredErrorFormulas : DiagonalMetric<SquaredErrorFormulas> {
  template <class T>
  static void measure(Tile<T>& tile, OutputTerms terms, double* sums) {
    measure_residuals(tile, terms, sums);
  }

  template <class T>
  static Span<T> metric(Tile<T>& tile, OutputTerms, Index) {
    return tile.row_weights();
  }
};

struct HuberFormulas : DiagonalMetric<HuberFormulas> {
  template <class T>
  static void measure(Tile<T>& tile, OutputTerms terms, double* sums) {
    measure_residuals(tile, terms, sums);
  }

  // That of the parabola which touches the loss at e and lies above it elsewhere.
  template <class T>
  static Span<T> metric(Tile<T>& tile, OutputTerms terms, Index o) {
    const T limit = threshold<T>(terms, o);
    return tile.scratch() =
               tile.row_weights() * (limit / (tile.target(o) - tile.output(o)).abs().max(limit));
  }
};

struct TwoClasses : DiagonalMetric<TwoClasses> {
  template <class T>
  static double deviance(Tile<T>& tile) {
    const Span<T> weight = tile.row_weights(), label = tile.target(0);
    Span<T> wrong = tile.scratch();  // the logit of the wrong class
    wrong = (1 - 2 * label) * tile.output(0);
    tile.output_delta(0) = weight * (2 * label - 1) / (1 + (-wrong).exp());
    return 2 * (weight * (wrong.max(T(0)) + (1 + (-wrong.abs()).exp()).log())).sum();
  }

  // p(1 − p)
  template <class T>
  static Span<T> metric(Tile<T>& tile, OutputTerms, Index o) {
    Span<T> odds = tile.scratch();
    odds = (-tile.output(o).abs()).exp();
    return odds = tile.row_weights() * odds / (1 + odds).square();
  }
};

struct ManyClasses {
  // Overwrites the outputs with their logarithmic softmax.
  template <class T>
  static void normalize_logits(Tile<T>& tile) {
    const Index classes = tile.network().outputs();
    Span<T> scratch = tile.scratch();
    scratch = tile.output(0);
    for (Index o = 1; o < classes; ++o) scratch = scratch.max(tile.output(o));
    for (Index o = 0; o < classes; ++o) tile.output(o) -= scratch;
    scratch.setZero();
    for (Index o = 0; o < classes; ++o) scratch += tile.output(o).exp();
    scratch = scratch.log();
    for (Index o = 0; o < classes; ++o) tile.output(o) -= scratch;
  }

  template <class T>
  static void find_probabilities(Tile<T>& tile) {
    normalize_logits(tile);
    for (Index o = 0; o < tile.network().outputs(); ++o) tile.output(o) = tile.output(o).exp();
  }

  template <class T>
  static double deviance(Tile<T>& tile) {
    const Span<T> weight = tile.row_weights();
    normalize_logits(tile);
    double sum = 0;
    for (Index o = 0; o < tile.network().outputs(); ++o) {
      sum -= 2 * (weight * tile.target(o) * tile.output(o)).sum();
      tile.output_delta(o) = weight * (tile.target(o) - tile.output(o).exp());
    }
    return sum;
  }

  // diag(p) − ppᵀ = Σ_c p_c (1_c − p)(1_c − p)ᵀ
  template <class T>
  static void output_sensitivities(Tile<T>& tile) {
    const Index classes = tile.network().outputs();
    find_probabilities(tile);
    for (Index channel = 0; channel < classes; ++channel) {
      Span<T> own = tile.output_delta(channel, channel);
      own = (tile.row_weights() * tile.output(channel)).sqrt();
      for (Index o = 0; o < classes; ++o) {
        if (o != channel) tile.output_delta(o, channel) = -own * tile.output(o);
      }
      own *= 1 - tile.output(channel);
    }
  }

  template <class T>
  static void apply_metric(Tile<T>& tile) {
    const Index classes = tile.network().outputs();
    find_probabilities(tile);
    Span<T> mean = tile.scratch();
    mean.setZero();
    for (Index o = 0; o < classes; ++o) mean += tile.output(o) * tile.output_delta(o);
    for (Index o = 0; o < classes; ++o) {
      tile.output_delta(o) = tile.row_weights() * tile.output(o) * (tile.output_delta(o) - mean);
    }
  }
};

struct CrossEntropyFormulas {
  template <class T>
  static void measure(Tile<T>& tile, OutputTerms, double* sums) {
    const Index outputs = tile.network().outputs();
    const double deviance = outputs == 1 ? TwoClasses::deviance(tile) : ManyClasses::deviance(tile);
    sums[kLoss * outputs] += deviance;
    sums[kSquares * outputs] += deviance;
  }

  template <class T>
  static void output_sensitivities(Tile<T>& tile, OutputTerms terms) {
    tile.network().outputs() == 1 ? TwoClasses::output_sensitivities(tile, terms)
                                  : ManyClasses::output_sensitivities(tile);
  }

  template <class T>
  static void apply_metric(Tile<T>& tile, OutputTerms terms) {
    tile.network().outputs() == 1 ? TwoClasses::apply_metric(tile, terms)
                                  : ManyClasses::apply_metric(tile);
  }

  template <class T>
  static Span<T> metric(Tile<T>& tile, OutputTerms terms, Index o) {
    return TwoClasses::metric(tile, terms, o);
  }
};

// Implements TileLoss<T> by some formulas.
template <class Formulas, class T, class Base>
class Computing : public Base {
  void measure(Tile<T>& tile, OutputTerms terms, double* sums) const final {
    Formulas::measure(tile, terms, sums);
  }
  void output_sensitivities(Tile<T>& tile, OutputTerms terms) const final {
    Formulas::output_sensitivities(tile, terms);
  }
  void apply_metric(Tile<T>& tile, OutputTerms terms) const final {
    Formulas::apply_metric(tile, terms);
  }
  Span<T> row_metric(Tile<T>& tile, OutputTerms terms) const final {
    return Formulas::metric(tile, terms, 0);
  }
};

template <class Formulas>
using LossBy = Computing<Formulas, float, Computing<Formulas, double, Loss>>;

struct SquaredError final : LossBy<SquaredErrorFormulas> {
  bool is_separable(Index) const override { return true; }
};

struct Huber final : LossBy<HuberFormulas> {
  // Huber's own choice, which is 95% as efficient as least squares on normal noise.
  std::optional<Clipping> clipping() const override { return Clipping{1.345, 0.7102}; }
};

struct CrossEntropy final : LossBy<CrossEntropyFormulas> {
  Index target_columns(Index) const override { return 1; }
  Index divisor(Index) const override { return 2; }
  bool has_noise() const override { return false; }

  double count_correct(const Tile<float>& tile, Index rows) const override {
    const Index outputs = tile.network().outputs();
    double correct = 0;
    for (Index r = 0; r < rows; ++r) {
      Index best = 0;
      for (Index o = 1; o < outputs; ++o) {
        if (tile.output(o)[r] > tile.output(best)[r]) best = o;
      }
      const bool says_yes = outputs > 1 || tile.output(0)[r] > 0;
      correct += says_yes == (tile.target(best)[r] == 1);
    }
    return correct;
  }
};

const SquaredError kSquaredError;
const Huber kHuber;
const CrossEntropy kCrossEntropy;

}  // namespace

double Loss::count_correct(const Tile<float>&, Index) const {
  return std::numeric_limits<double>::quiet_NaN();
}

template <class T>
void measure_pull(Tile<T>& tile, const T* weights, double* sums) {
  const Architecture& network = tile.network();
  const Index outputs = network.outputs();
  const Layer& layer = network.layers.back();
  const Vectors<T> pulls = tile.deltas(network.layers[network.depth() - 2]);
  const Strided<const T> matrix = layer_matrix(layer, weights);
  combine<T>(pulls, Into::kAssign, tile.deltas(layer), matrix.transposed(), tile.length());
  const auto squares = [&](const T* values) {
    return ConstSpan<T>(values, tile.length()).square().sum();
  };
  for (Index u = 0; u < pulls.count; ++u) sums[kJointPull * outputs] += squares(pulls[u]);
  for (Index o = 0; o < outputs; ++o) {
    double leverage = 0;
    for (Index u = 0; u < pulls.count; ++u) leverage += matrix(u, o) * matrix(u, o);
    sums[kOwnPull * outputs + o] += leverage * squares(tile.deltas(layer)[o]);
  }
}

template void measure_pull(Tile<float>&, const float*, double*);
template void measure_pull(Tile<double>&, const double*, double*);

const Loss& squared_error() { return kSquaredError; }
const Loss& huber() { return kHuber; }
const Loss& cross_entropy() { return kCrossEntropy; }

}  // namespace fmlm
