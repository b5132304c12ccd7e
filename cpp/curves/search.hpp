#pragma once

#include <optional>

#include "curves/fit.hpp"
#include "curves/guesses.hpp"
#include "curves/projection.hpp"

namespace fmlm::curves {

// Finds a start for a curve fit from the data, knowing nothing of the model but its values. It is
// an iterated local search over the nonlinear parameters: each round builds one point from random
// guesses, and disturbs some of the best so far, and LM descends from each.
class Search {
 public:
  // `start` is the user's, or ones.
  Search(Model& model, const Observations& observations, const Bounds& bounds, const Survey& survey,
         const Vector& start, const Loss& loss, Team& team);

  // All the parameters of the best point, if the model is finite anywhere. `seeds` are tried first.
  // If no point leaves only noise, the best is the sound minimum nearest to the start's `hints`.
  std::optional<Vector> run(const std::vector<Vector>& seeds, const std::vector<Index>& hints,
                            Index rounds, Index calls);
  Index calls() const { return projection_.calls(); }

 private:
  // With x the nonlinear parameters.
  struct Candidate {
    Vector x;
    double cost = kInfinity;
  };
  struct Minimum : Candidate {
    Vector parameters, residuals;
    // The descents that have ended here.
    int visits = 1;
    // The nonlinear parameters that have no effect here.
    std::vector<Index> idle = {};
    bool degenerate = false, simplified = false;
  };

  bool spent() const;
  bool offer(const Vector& x, Candidate& best);
  void redraw(Vector& x, Index k, bool informed);
  Candidate build();
  Candidate disturb(const Minimum& from);
  Candidate nudge(const Minimum& from);
  void descend(Candidate point);
  bool walk(Candidate& point, Index k);
  Minimum examine(const Vector& x);
  void remember(Minimum minimum);
  bool same(double cost, double other) const;
  double oddness(const Minimum& minimum);
  void simplify(Minimum& minimum);
  bool describes_data(const Minimum& minimum) const;
  Index patience() const;
  bool prepare(const std::vector<Vector>& seeds, bool thorough);
  Vector nonlinear_part(const Vector& all) const;
  void explore(Index& rounds);
  void follow_hints(const std::vector<Index>& hints);

  const Model& model_;
  const Bounds& bounds_;
  const Survey& survey_;
  const Vector& start_;
  Observations observations_;  // with weights that stand in for the loss
  Observations projected_;     // only the whitened target
  Bounds box_;                 // of the nonlinear parameters
  Settings settings_;
  Projection projection_;
  Guesses guesses_;
  Fit fit_;
  Index most_calls_ = 0;
  // The lowest minima, best first.
  std::vector<Minimum> minima_;
  Vector values_;
};

}  // namespace fmlm::curves
