#pragma once

#include <optional>

#include "network/tile.hpp"

namespace fmlm {

// One value for each output. A loss without noise takes weights of 1 and no thresholds.
struct OutputTerms {
  const double* weights;     // multiply the outputs' losses
  const double* thresholds;  // at which residuals are clipped; infinite if they are not
};

// The sums that measure a fit, before the outputs' weights. Each has a value for every output.
// The last two are those of `measure_pull`.
enum LossSum { kLoss, kSquares, kClippedSquares, kJointPull, kOwnPull, kLossSums };

// What a loss does to a tile whose outputs are computed.
template <class T>
class TileLoss {
 public:
  // Adds to sums[kLossSums][outputs], and puts minus half the loss's derivative in channel 0's
  // output deltas.
  virtual void measure(Tile<T>& tile, OutputTerms terms, double* sums) const = 0;

  // Fills one channel for each output with the sensitivities δ, such that the curvature is the sum
  // over rows and channels of (δ ⊗ input)(δ ⊗ input)ᵀ.
  void find_sensitivities(Tile<T>& tile, const T* weights, OutputTerms terms) const {
    output_sensitivities(tile, terms);
    for (Index o = 0; o < tile.network().outputs(); ++o) tile.backward(weights, o);
  }

  // The same for the output layer alone.
  virtual void output_sensitivities(Tile<T>& tile, OutputTerms terms) const = 0;

  // Multiplies channel 0's output deltas by the metric.
  virtual void apply_metric(Tile<T>& tile, OutputTerms terms) const = 0;

  // For a separable metric, its number for each row.
  virtual Span<T> row_metric(Tile<T>& tile, OutputTerms terms) const = 0;

 protected:
  ~TileLoss() = default;
};

// A loss is scaled like a sum of squares. Half its second derivative in the outputs is its
// "metric" M, so that the curvature is JᵀMJ.
class Loss : public TileLoss<float>, public TileLoss<double> {
 public:
  virtual ~Loss() = default;

  template <class T>
  const TileLoss<T>& on(const Tile<T>&) const {
    return *this;
  }

  virtual Index target_columns(Index outputs) const { return outputs; }

  // A row's kSquares, summed over the outputs and divided by this, is the loss that users are
  // shown.
  virtual Index divisor(Index outputs) const { return outputs; }

  // Whether the metric is a number for each row times the outputs' weights.
  virtual bool is_separable(Index outputs) const { return outputs == 1; }

  // Whether the residuals have a variance that must be estimated.
  virtual bool has_noise() const { return true; }

  // Residuals are clipped at `threshold` standard deviations, which leaves the share `variance` of
  // a normal distribution's.
  struct Clipping {
    double threshold, variance;
  };
  virtual std::optional<Clipping> clipping() const { return {}; }

  // How many of a tile's first rows have their own class as the likeliest. NaN without classes.
  virtual double count_correct(const Tile<float>& tile, Index rows) const;
};

// After `measure`: the squared pull of the outputs' residuals on the last hidden layer, all
// together and one by one. The first is larger by as many outputs as share their noise.
template <class T>
void measure_pull(Tile<T>& tile, const T* weights, double* sums);

// e², for the residual e.
const Loss& squared_error();

// c·(2e − c), where c is e clipped to a threshold.
const Loss& huber();

// −2·log(likelihood), added to the first output's sums. The targets are class numbers, and the
// outputs are logits: of one class against the other if there is one output, else of each class.
const Loss& cross_entropy();

}  // namespace fmlm
