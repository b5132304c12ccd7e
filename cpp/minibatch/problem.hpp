#pragma once

#include <chrono>

#include "minibatch/descent.hpp"
#include "solver/problem.hpp"
#include "training/network_problem.hpp"

namespace fmlm {

// A network whose dense curvature would cost too much. One step of the loop is a stretch of steps
// on batches. It proposes their mean, which is judged on all rows, or on a large sample of them.
// Its step control is a `Pace`.
class MinibatchProblem : public Problem {
 public:
  // The references must outlive this object. It stalls after `most_work` multiply-adds.
  MinibatchProblem(LocalSums& sums, Team& team, NetworkSettings settings, Evidence evidence,
                   Terms terms, Vector weights, int epoch, double most_work);

  // A stretch that is under way by then is cut short.
  void finish_within(double seconds);

  double linearize() override;
  std::optional<Proposal> propose(double rate) override;
  double try_step() override;
  void accept() override;
  void review(const Trial& trial) override;
  double loss() const override { return settings_.loss(sums_now_); }
  std::optional<Stop> check_start() override;
  std::optional<Stop> check_trial(const Trial& trial) override;

  Vector errors() const { return settings_.errors(sums_now_); }

  // Brings the evidence's estimates up to the current weights, and returns the descent's inverses.
  std::vector<Matrix> posterior();

  // The rows on which steps are judged.
  LocalSums& judge() const { return sample_ ? *sample_ : sums_; }

  // Multiply-adds so far.
  double work() const { return double(steps_) * descent_.step_cost(); }

  Vector weights;
  Evidence evidence;
  Terms terms;
  int epoch;

 private:
  using Clock = std::chrono::steady_clock;

  Matrix measure(const Vector& stored) const;
  double value(const Matrix& sums, const Vector& stored) const;
  Index stretch() const;
  bool estimate(double budget);
  void tune();

  LocalSums& sums_;
  Team& team_;
  const NetworkSettings settings_;
  const double most_work_;
  Clock::time_point deadline_ = Clock::time_point::max();
  std::unique_ptr<LocalSums> sample_;  // if the rows are many
  KroneckerDescent descent_;
  Vector penalties_, trial_;
  Matrix sums_now_, trial_sums_;
  double excess_ = 0;
  Index steps_ = 0;
};

}  // namespace fmlm
