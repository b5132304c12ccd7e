#pragma once

#include <optional>

#include "training/groups.hpp"
#include "training/noise.hpp"

namespace fmlm {

// β follows this power of the precision. Residuals hold misfit besides noise, and a full power
// would starve what is not yet fitted.
constexpr double kNoisePower = 0.75;

// A network fit minimises Σ_datasets Σ_outputs β·loss + Σ_weights λ·w². MacKay's evidence tunes the
// penalty λ of each group of weights, and β where noise levels differ.
class Evidence {
 public:
  // The penalties' level never rises above `ceiling`. With a ceiling of zero they stay as given.
  Evidence(const Loss& loss, Groups groups, Observations observations, ByGroup penalties,
           double ceiling);

  // Whether the objective is tuned at the start of this epoch.
  static bool is_due(int epoch);

  // Estimates γ and the noise, given how far the rows determine each weight.
  void estimate(const Vector& determined, const Matrix& sums, const Terms& terms, int epoch);

  // After `estimate`: MacKay's update, λ ← γσ²/‖w‖².
  void tune_penalties(const Vector& weights);

  // After `estimate`: β falls with the noise.
  Matrix tuned_output_weights(const Terms& terms) const;

  // The loss's thresholds, in robust standard deviations of the residuals.
  Matrix tuned_thresholds(const Matrix& sums, const Terms& terms) const;

  bool tuned() const { return ceiling_ > 0; }
  const ByGroup& penalties() const { return penalties_; }
  Vector penalty_by_weight() const { return groups_.by_weight(penalties_); }

  // What `estimate` last found: each group's effective number of weights γ, and the noise.
  const std::optional<ByGroup>& gamma() const { return gamma_; }
  const Noise& noise() const { return noise_; }

  // How many outputs share each draw of the noise, from 1 to all of them.
  double overlap() const { return overlap_; }

 private:
  // An output layer's weight answers to one output, and any other to all that share their noise. So
  // the first counts for 1/overlap of the second.
  ByGroup shares() const { return groups_.in_output_layer(1 / overlap_, 1); }

  const Loss* loss_;
  Groups groups_;
  Observations observations_;
  Vector counts_;  // each dataset's sum of sample weights
  ByGroup penalties_;
  double ceiling_;

  std::optional<ByGroup> gamma_;
  Noise noise_;
  double overlap_ = 1;
  double bending_ = 1;  // how much noise there is for the network to bend to, from 0 to 1
};

}  // namespace fmlm
