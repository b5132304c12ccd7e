#pragma once

#include <memory>

#include "curves/attempt.hpp"
#include "curves/survey.hpp"

namespace fmlm::curves {

// A whole fit: from the start, then from a searched start if that fit will not do, and a verdict on
// the better one. One Fitter can serve many fits in turn.
class Fitter {
 public:
  Fitter(Model& model, const Settings& settings, Team& team);

  // Set these before each run.
  Observations observations;
  Bounds bounds;
  // The parameters of a guessed start that the user did give. The fit stays near those.
  std::vector<Index> hints;
  // Called only when it is needed. Without it there is no search.
  std::function<const Survey&()> survey;

  // The start is `guessed` if the user gave none. `callback` follows each step that is the best so
  // far, and ends the fit by returning true.
  Status run(const Eigen::Ref<const Vector>& start, bool guessed,
             std::function<bool()> callback = {});

  // The fit that is kept or, during a callback, the one under way.
  Attempt& result() { return *kept_; }
  // The parameter that runs away or whose slope is not finite, or −1.
  Index culprit() const { return culprit_; }
  // Whether the residuals look like noise.
  bool leaves_noise();
  // Writes the n² entries, as `Fit::covariance` does. Returns whether all are finite.
  bool covariance(bool absolute, double* out);

  struct Counts {
    Index steps = 0, evaluations = 0, calls = 0, jacobians = 0;
  };
  // Of everything that this run did.
  Counts counts() const;
  double first_cost() const { return first_cost_; }

 private:
  Status attempt(const Eigen::Ref<const Vector>& start, Index evaluations);
  Status fit_from_guess();
  Status search_and_refit(Status status, bool guessed);
  std::optional<Vector> search(Status status);
  bool sample_serves(const Vector& found);
  Attempt& spare();
  void retire(const Attempt& attempt);
  Index calls_left() const;

  bool describes_data();
  bool faint(Index k);
  bool on_bound();
  bool suspect();
  bool broken();
  bool degenerate();
  bool has_no_effect(Index k);
  bool plainly_poor();
  double variation(const Vector& values);
  Index find_runaway();
  double cost_with(Index j, double value, Vector& x, double enough);

  Model& model_;
  const Settings& settings_;
  Team& team_;
  Attempt first_;
  std::unique_ptr<Attempt> second_;  // made when it is needed
  Attempt *kept_ = &first_, *spare_ = nullptr;
  std::function<bool()> callback_;
  bool in_callback_ = false;
  // The lowest cost of the attempts before the one under way.
  double record_ = kInfinity;
  double first_cost_ = 0;
  Counts retired_;
  Vector start_, level_, work_;
  bool guessed_ = false, searched_ = false;
  Index culprit_ = -1;
};

}  // namespace fmlm::curves
