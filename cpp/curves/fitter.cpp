#include "curves/fitter.hpp"

#include <algorithm>
#include <cmath>

#include "curves/search.hpp"

namespace fmlm::curves {
namespace {

// A search ends once the model has computed this many values, if it has had this many calls.
constexpr Index kMostValues = 300'000'000, kLeastCalls = 1000;

// Or once it has made this many calls inside, which take Python some tens of seconds.
constexpr long long kMostWork = 15'000'000;

bool has_point(Status status) { return status >= Status::kBudgetSpent; }

Vector gather(const Vector& values, const std::vector<Index>& indices) {
  if (values.size() <= 1) return values;
  Vector some(std::ssize(indices));
  for (Index i = 0; i < some.size(); ++i) some[i] = values[indices[i]];
  return some;
}

}  // namespace

Fitter::Fitter(Model& model, const Settings& settings, Team& team)
    : model_(model),
      settings_(settings),
      team_(team),
      first_(model, observations, settings, team) {}

Attempt& Fitter::spare() {
  if (!spare_) {
    second_ = std::make_unique<Attempt>(model_, observations, settings_, team_);
    spare_ = second_.get();
  }
  return *spare_;
}

Fitter::Counts Fitter::counts() const {
  const Fit& fit = kept_->fit();
  return {retired_.steps + fit.steps(), retired_.evaluations + fit.evaluations(),
          retired_.calls + fit.calls(), retired_.jacobians + fit.jacobians()};
}

void Fitter::retire(const Attempt& attempt) {
  retired_.steps += attempt.fit().steps();
  retired_.evaluations += attempt.fit().evaluations();
  retired_.calls += attempt.fit().calls();
  retired_.jacobians += attempt.fit().jacobians();
}

Index Fitter::calls_left() const { return settings_.search_calls - counts().calls; }

// Runs `kept_`, with the user's settings but for the number of evaluations.
Status Fitter::attempt(const Eigen::Ref<const Vector>& start, Index evaluations) {
  Settings& settings = kept_->settings;
  settings.max_evaluations = std::min(evaluations, settings_.search_calls - retired_.evaluations);
  settings.max_calls = settings_.max_calls - retired_.calls;
  settings.restarts = settings_.restarts;
  std::function<bool()> callback;
  if (callback_) {
    callback = [this] {
      in_callback_ = true;  // and stays so if it throws
      const bool stop = kept_->fit().cost() < record_ && callback_();
      in_callback_ = false;
      return stop;
    };
  }
  Status status;
  for (const bool rescales : {false, true}) {
    kept_->rescales = rescales;
    status = kept_->run(start, bounds, callback);
    const auto size = start.array().abs();
    if (!(size > 1e100 || (size > 0 && size < 1e-100)).any()) break;
    // The square of a slope has overflowed, or may have underflowed.
    const bool lost =
        has_point(status) && (size > 1e100).any() && kept_->fit().norms().minCoeff() == 0;
    if (rescales || (status != Status::kJacobianNotFinite && !lost)) break;
    retire(*kept_);
  }
  return status;
}

Status Fitter::run(const Eigen::Ref<const Vector>& start, bool guessed,
                   std::function<bool()> callback) {
  callback_ = std::move(callback);
  start_ = start;
  retired_ = {};
  record_ = kInfinity;
  culprit_ = -1;
  in_callback_ = searched_ = false;
  const bool searches = survey && settings_.search_rounds > 0;
  guessed_ = guessed &= searches;
  const Override exploring(model_.exploring, guessed);

  Status status = guessed ? fit_from_guess() : attempt(start, settings_.max_evaluations);
  first_cost_ = guessed ? first_cost_ : kept_->fit().first_cost();
  if (searches && !guessed) {
    const bool failed = status == Status::kBudgetSpent || status == Status::kJacobianNotFinite;
    if (failed || (status > Status::kBudgetSpent && degenerate()))
      status = search_and_refit(status, false);
  }
  if (has_point(status) && settings_.restarts) culprit_ = find_runaway();
  if (culprit_ >= 0) return Status::kRunaway;
  for (Index k = 0; status == Status::kJacobianNotFinite && k < std::ssize(kept_->free()); ++k) {
    if (!std::isfinite(kept_->norm(k))) culprit_ = kept_->free()[k];
  }
  return status;
}

bool Fitter::covariance(bool absolute, double* out) {
  const Override exploring(model_.exploring, guessed_ || searched_);
  kept_->covariance(absolute, out);
  Eigen::Map<Matrix> result(out, start_.size(), start_.size());
  if (culprit_ >= 0) result(culprit_, culprit_) = kInfinity;
  return result.allFinite();
}

// A start of ones is good enough for many fits, and then soon shows it.
Status Fitter::fit_from_guess() {
  const Index patience = 10 * (start_.size() + 1);
  Status status = Status::kModelRaised;
  std::exception_ptr error;
  try {
    const Override guessing(model_.guessing, true);
    status = attempt(start_, std::min(patience, settings_.max_evaluations));
  } catch (...) {
    error = std::current_exception();
    if (in_callback_ || !model_.excuses(error)) throw;
  }
  first_cost_ = kept_->fit().first_cost();
  if (status == Status::kCallback || status == Status::kStartOutOfBounds) return status;
  if (status > Status::kBudgetSpent && (kept_->fit().exact() || (describes_data() && !broken())))
    return status;

  status = search_and_refit(status, true);
  if (status == Status::kModelRaised) std::rethrow_exception(error);
  if (status == Status::kBudgetSpent && kept_->settings.max_evaluations == patience &&
      calls_left() > 0) {
    const Vector reached = kept_->x();
    retire(*kept_);
    status = attempt(reached, settings_.max_evaluations);
  }
  return status;
}

std::optional<Vector> Fitter::search(Status status) {
  const Override exploring(model_.exploring, true);
  std::vector<Vector> seeds;
  seeds.push_back(start_.cwiseMax(bounds.lower).cwiseMin(bounds.upper));
  if (has_point(status)) seeds.push_back(kept_->x());
  const auto run = [&](Model& model, const Observations& data, const Survey& places) {
    const Override guessing(model.guessing, true);
    model.work_left = guessed_ ? kMostWork : kMostWork / 10;
    Search search(model, data, bounds, places, start_, settings_.loss, team_);
    // A part of the budget is left for the fit that follows.
    const auto found = search.run(
        seeds, hints, settings_.search_rounds,
        std::min(calls_left() / 4 * 3, std::max(kLeastCalls, kMostValues / data.target.size())));
    retired_.calls += search.calls();
    retired_.evaluations += search.calls();
    return found;
  };

  const Survey::Sample& sample = survey().sample;
  if (sample.model && !observations.covariance_factor.size()) {
    const Override quiet(sample.model->exploring, true);
    const Observations some{gather(observations.target, sample.points),
                            gather(observations.weights, sample.points),
                            {}};
    const auto found = run(*sample.model, some, *sample.survey);
    if (found && sample_serves(*found)) return found;
  }
  return run(model_, observations, survey());
}

// Each value must depend on its own point alone, and the other points must hold no surprise: a
// narrow peak or a quick wave may look like noise in a sample.
bool Fitter::sample_serves(const Vector& found) {
  const Survey::Sample& sample = survey().sample;
  Vector all, few;
  try {
    retired_.calls += 2;
    model_.evaluate(found, all);
    sample.model->evaluate(found, few);
  } catch (...) {
    if (!model_.excuses(std::current_exception())) throw;
    return false;
  }
  if (!all.allFinite() || !((gather(all, sample.points) - few).norm() <= 1e-4 * few.norm()))
    return false;
  all -= observations.target;
  observations.whiten(all.data(), all.size());
  few = gather(all, sample.points);
  if (sample.survey->structure(few) > kUnlikeNoise || few.size() == all.size()) return true;
  const bool spike =
      !settings_.loss.reweights() && all.cwiseAbs().maxCoeff() > 2 * few.cwiseAbs().maxCoeff();
  // Over all the points, the small error of a sample's fit has this much structure.
  const double allowed =
      kUnlikeNoise + 2 * double(all.size()) * std::pow(kSignificant / double(few.size()), 2);
  return !spike && survey().structure(all) < allowed;
}

Status Fitter::search_and_refit(Status status, bool guessed) {
  const Index m = observations.target.size();
  observations.whitened_target(m, work_);
  if (m < 2 || !work_.allFinite() || calls_left() < 40 * start_.size()) return status;
  const auto found = search(status);
  if (!found) return status;

  const bool converged = status > Status::kBudgetSpent;
  if (has_point(status)) record_ = kept_->fit().cost();
  const Counts before = retired_;
  retire(*kept_);
  spare();
  std::swap(kept_, spare_);
  Status other = Status::kModelRaised;
  try {
    const Override exploring(model_.exploring, true);
    other = attempt(*found, settings_.max_evaluations);
  } catch (...) {
    if (!converged || in_callback_ || !model_.excuses(std::current_exception())) throw;
  }

  const double cost = kept_->fit().cost();
  // A fit from the user's start gives way only to one that is better by more than chance.
  const double chance = guessed ? 0 : kSignificant / double(std::max<Index>(1, m - start_.size()));
  // Without the user's start to be near, the search's choice among equal minima is the plainer.
  const auto x = kept_->x().array();
  const bool plainer = guessed && other > Status::kBudgetSpent && converged &&
                       ((x - spare_->x().array()).abs() > 1e-3 * x.abs()).any();
  const double margin = !converged || plainer ? -1e-7 : std::max(1e-7, chance);
  if (other == Status::kCallback ||
      (has_point(other) && (!hints.empty() || cost + margin * std::abs(cost) <= record_))) {
    searched_ = true;
    return other;
  }
  retired_ = before;
  retire(*kept_);
  std::swap(kept_, spare_);
  return status;
}

}  // namespace fmlm::curves
