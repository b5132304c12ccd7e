#pragma once

#include <optional>

#include "training/groups.hpp"
#include "training/sums.hpp"

namespace fmlm {

// A network fit minimises Σ_datasets Σ_outputs β·loss + Σ_weights λ·w². MacKay's evidence tunes the
// penalty λ of each group of weights, and β where noise levels differ.
class Evidence {
 public:
  // `counts` has each dataset's sum of sample weights. Unless `tuned`, the penalties stay as given.
  Evidence(const Loss& loss, Groups groups, ByGroup penalties, Vector counts, bool tuned);

  static ByGroup first_penalties(const Groups& groups);

  // Whether the objective is tuned at the start of this epoch.
  static bool is_due(int epoch);

  // Estimates γ and the noise, given how far the rows determine each weight.
  void estimate(const Vector& determined, const Matrix& sums, const Terms& terms);

  // After `estimate`: MacKay's update, λ ← γσ²/‖w‖².
  void tune_penalties(const Vector& weights);

  // After `estimate`: β ∝ 1/noise.
  Matrix tuned_output_weights(const Terms& terms) const;

  // The loss's thresholds, in robust standard deviations of the residuals.
  Matrix tuned_thresholds(const Matrix& sums, const Terms& terms) const;

  bool tuned() const { return tuned_; }
  const ByGroup& penalties() const { return penalties_; }
  Vector penalty_by_weight() const { return groups_.by_weight(penalties_); }

  // What `estimate` last found: each group's effective number of weights γ, the noise's variance
  // where β is 1, and that of each dataset's outputs.
  const std::optional<ByGroup>& gamma() const { return gamma_; }
  double variance() const { return variance_; }
  const Matrix& noise() const { return noise_; }

 private:
  const Loss* loss_;
  Groups groups_;
  ByGroup penalties_;
  Vector counts_;
  bool tuned_;

  std::optional<ByGroup> gamma_;
  double free_share_ = 1;  // of the residuals, once γ of them are absorbed
  double noisiness_ = 1;   // of a classifier's labels, from 0 to 1
  double variance_ = 1;
  Matrix noise_;
};

}  // namespace fmlm
