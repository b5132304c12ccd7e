#pragma once

#include <memory>
#include <vector>

#include "curves/model.hpp"

namespace fmlm::curves {

// Noise has more `structure` than the first once in twenty times, and than the second once in
// 1,000.
constexpr double kLikeNoise = 6, kUnlikeNoise = 14;
// A change of χ² that chance does not explain, even where it has many places to look.
constexpr double kSignificant = 25;

// One independent variable.
struct Axis {
  explicit Axis(const Vector& coordinates);

  struct Wave {
    // The share of the signal's sum of squares, and the angular frequency.
    double share, frequency;
  };
  // The strongest waves in a signal over the points, best first.
  std::vector<Wave> waves(const Vector& signal, Index count) const;

  Vector points;
  double low, high, span;
  // A gap between neighbours that most gaps exceed.
  double spacing;
};

// Where the points of a curve lie.
struct Survey {
  // How much neighbouring residuals have in common: m(ρ₁² + ρ₂²) for the autocorrelations ρ of m
  // residuals. For noise it is χ² with two degrees of freedom.
  double structure(const Vector& residuals) const;
  // The noise's variance, from the differences between neighbours.
  double noise(const Vector& residuals) const;
  // The median of each value and its four nearest neighbours.
  Vector smoothed(const Vector& values) const;

  std::vector<Axis> axes;
  // The points, with neighbours next to each other.
  std::vector<Index> order;

  // Of very many points: a sample that a search can use instead.
  struct Sample {
    std::vector<Index> points;
    std::unique_ptr<Survey> survey;
    Model* model = nullptr;
  } sample;
};

}  // namespace fmlm::curves
