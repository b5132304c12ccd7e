#pragma once

#include "training/sums.hpp"

namespace fmlm {

// The number of observations from which an estimate is trusted as much as what was assumed.
constexpr double kFew = 10;

// The independent observations in each dataset's rows. Rows with the same inputs are one point,
// whose weight is the sum of theirs. docs/method.md derives what is made of this.
struct Observations {
  // A row for each dataset: the weights that its points have, and how many points have each.
  Matrix point_weights;
  Matrix point_counts;
  // How many observations each dataset would hold if its rows were all independent.
  Vector rows;
  // The share of the inputs' range that each dataset has seen.
  Vector breadths;
  // For each dataset and output, the part of the summed loss that is scatter within points.
  Matrix scatter;
  // The weights that one observation can determine: 1 for a number, and its bits for a class.
  double information = 1;
  // By how much the classes' unequal weights raise the noise. The points' weights leave them out.
  double imbalance = 1;

  // Each dataset's total.
  Vector weights() const { return point_counts.cwiseProduct(point_weights).rowwise().sum(); }
};

struct Noise {
  // That of the gradient over the curvature. It is σ² if the rows are independent and weigh 1.
  double variance = 1;
  // The share of the residuals that the weights have not absorbed.
  double free_share = 1;
  // The variance of a new row's noise, for each dataset and output.
  Matrix by_output{};
};

// `losses` is summed for each dataset and output, at weights of which `gamma` are effective.
Noise estimate_noise(const Loss& loss, const Observations& observations, const Matrix& losses,
                     const Matrix& output_weights, double gamma);

// Each dataset's variances, drawn towards the other datasets' the more, the less it weighs.
Matrix shrunk_variances(const Matrix& variances, const Vector& counts);

}  // namespace fmlm
