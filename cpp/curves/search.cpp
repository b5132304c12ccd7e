#include "curves/search.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace fmlm::curves {
namespace {

constexpr Index kKeptMinima = 4;

// A round has made progress if it lowers the cost by this share.
constexpr double kProgress = 1e-3;

double spread(const Vector& values) { return (values.array() - values.mean()).square().sum(); }

// Least squares stands in for another loss with the weights that the loss would have at a running
// median of the data.
Observations reweighted(Observations observations, Loss loss, const Survey& survey) {
  if (!loss.reweights() || observations.covariance_factor.size()) return observations;
  const Index m = observations.target.size();
  Vector target, slope, curvature, weights = Vector::Ones(m);
  observations.whitened_target(m, target);
  observations.whiten(weights.data(), m);
  Vector pilot = survey.smoothed(target);
  if (loss.poisson()) pilot.array() += 1;
  loss.derivatives(pilot - target, target, slope, curvature);
  observations.weights = weights.cwiseProduct(slope.cwiseMax(0).cwiseSqrt());
  return observations;
}

}  // namespace

Search::Search(Model& model, const Observations& observations, const Bounds& bounds,
               const Survey& survey, const Vector& start, const Loss& loss, Team& team)
    : model_(model),
      bounds_(bounds),
      survey_(survey),
      start_(start),
      observations_(reweighted(observations, loss, survey)),
      projection_(model, observations_, bounds, projected_.target),
      guesses_(survey, bounds, observations_.target, start),
      fit_(projection_, projected_, box_, settings_, team) {
  observations_.target = observations_.target.array().isNaN().select(0, observations_.target);
  observations_.whitened_target(observations_.target.size(), projected_.target);
  settings_.radius_factor = 0.9;
}

bool Search::spent() const { return calls() >= most_calls_ || model_.work_left <= 0; }

// A parameter without a slope may be the place of a jump. It moves by ever shorter steps.
bool Search::walk(Candidate& point, Index k) {
  bool moved = false;
  for (const Axis& axis : survey_.axes) {
    if (std::abs(point.x[k]) > std::max(std::abs(axis.low), std::abs(axis.high)) + axis.span)
      continue;
    const double shortest = std::max(axis.spacing, 1e-6 * axis.span) / 3;
    double step = axis.span / 7;
    for (int tries = 0; tries < 40 && step > shortest; ++tries) {
      bool better = false;
      for (const double side : {1.0, -1.0}) {
        Vector x = point.x;
        x[k] = std::clamp(x[k] + side * step, box_.lower[k], box_.upper[k]);
        Candidate bar{point.x, point.cost * (1 - 1e-9)};
        if (!better && offer(x, bar)) point = bar, better = moved = true;
      }
      if (!better) step /= 2;
    }
  }
  return moved;
}

// A short descent, which goes on only if it may become the best.
void Search::descend(Candidate point) {
  const Index n = point.x.size();
  bool degenerate = false;
  std::vector<Index> idle;
  for (int leg = 0; leg < 4 && std::isfinite(point.cost); ++leg) {
    const Index cost_of_evaluation = std::ssize(projection_.linear()) + 1;
    settings_.max_evaluations = leg == 0 ? 12 : 30;
    settings_.max_calls = std::min(settings_.max_evaluations * (n + 2),
                                   (most_calls_ - calls()) / cost_of_evaluation - 2 * n);
    if (settings_.max_calls <= 0) break;
    settings_.ftol = leg == 0 ? 1e-3 : 1e-6;
    settings_.gtol = leg == 0 ? 1e-2 : 1e-4;
    settings_.xtol = 1e-12;
    const Status status = fit_.run(point.x);
    if (!(fit_.cost() <= point.cost)) break;
    point = {fit_.x(), fit_.cost()};
    if (status < Status::kBudgetSpent) break;
    degenerate = fit_.independence() < 1e-8 || fit_.norms().minCoeff() == 0;
    bool going = status == Status::kBudgetSpent;
    idle.clear();
    for (Index k = 0; k < n; ++k) {
      if (fit_.norms()[k] * std::abs(point.x[k]) < 1e-2 * std::sqrt(point.cost)) idle.push_back(k);
      if (fit_.norms()[k] == 0) going |= walk(point, k);
    }
    const double best = minima_.empty() ? kInfinity : minima_[0].cost;
    if (point.cost > best * (going && leg == 0 ? 3 : 1.2) || (leg > 0 && !going)) break;
    if (!going && point.cost >= best && point.cost < best * (1 + 1e-4)) break;
  }
  if (!std::isfinite(point.cost)) return;
  Minimum minimum = examine(point.x);
  minimum.degenerate = degenerate;
  minimum.idle = std::move(idle);
  if (std::isfinite(minimum.cost)) remember(std::move(minimum));
}

Search::Minimum Search::examine(const Vector& x) {
  projection_.evaluate(x, values_);
  projection_.verify(values_);
  values_ -= projected_.target;
  return {{x, 0.5 * values_.squaredNorm()}, projection_.parameters(), values_};
}

bool Search::same(double cost, double other) const {
  return std::abs(cost - other) <= 1e-4 * other + 1e-18 * projected_.target.squaredNorm();
}

// Chooses among equal minima. An alias of a frequency, or a phase many turns away, has a model that
// is more sensitive to a relative change of the parameters. A mirror image has other signs.
double Search::oddness(const Minimum& minimum) {
  double sensitivity = 0;
  for (Index k = 0; k < minimum.x.size(); ++k) {
    Vector x = minimum.x;
    x[k] = std::clamp(x[k] * (1 - 1e-7), box_.lower[k], box_.upper[k]);
    Candidate moved;
    if (!offer(x, moved)) return kInfinity;
    sensitivity += (values_ - projected_.target - minimum.residuals).norm();
  }
  auto flipped = (minimum.parameters.array() * start_.array() < 0).count();
  // A height counts twice, since a phase has every right to be negative.
  for (const Index j : projection_.linear()) flipped += minimum.parameters[j] * start_[j] < 0;
  return std::log(sensitivity + 1e-7 * projected_.target.norm()) + 0.4 * double(flipped);
}

void Search::remember(Minimum minimum) {
  const auto twin = std::ranges::find_if(
      minima_, [&](const Minimum& old) { return same(minimum.cost, old.cost); });
  if (twin == minima_.end()) {
    minima_.push_back(std::move(minimum));
  } else {
    minimum.visits = ++twin->visits;
    const bool apart = ((minimum.x - twin->x).array().abs() > 0.05 * twin->x.array().abs()).any();
    if (apart && twin == minima_.begin()) {
      simplify(minimum);
      simplify(*twin);
      if (oddness(minimum) < oddness(*twin) - 0.05) *twin = std::move(minimum);
    } else if (minimum.cost < twin->cost) {
      *twin = std::move(minimum);
    }
  }
  std::ranges::stable_sort(minima_, {}, &Minimum::cost);
  if (std::ssize(minima_) > kKeptMinima) minima_.pop_back();
}

// Tries the symmetries that many models have: a sign, two signs, and half turns of an angle.
void Search::simplify(Minimum& minimum) {
  using std::numbers::pi;
  if (std::exchange(minimum.simplified, true)) return;
  const auto attempt = [&](const Vector& x, double allowance = -1e-3) {
    Candidate other;
    if ((x.array() < box_.lower.array() || x.array() > box_.upper.array()).any()) return;
    if (!offer(x, other) || !same(other.cost, minimum.cost)) return;
    Minimum image = examine(x);
    if (!same(image.cost, minimum.cost) || !(oddness(image) < oddness(minimum) + allowance)) return;
    static_cast<Candidate&>(minimum) = image;
    minimum.parameters = image.parameters;
    minimum.residuals = image.residuals;
  };
  const Index n = minimum.x.size();
  const auto turn = [&] {
    for (Index k = 0; k < n; ++k) {
      const double angle = std::remainder(minimum.x[k], 2 * pi);
      for (const double turned : {angle, angle - std::copysign(pi, angle)}) {
        Vector x = minimum.x;
        x[k] = turned;
        // Whole turns are worth a change of sign.
        if (x[k] != minimum.x[k]) attempt(x, turned == angle ? 0.4 : -1e-3);
      }
    }
  };
  turn();
  for (Index k = 0; k < n; ++k) {
    for (Index i = 0; i < n && minimum.x[k] * start_[projection_.nonlinear()[k]] < 0; ++i) {
      Vector x = minimum.x;
      x[k] = -minimum.x[k];
      x[i] = -minimum.x[i];
      attempt(x);
      x[i] = std::remainder(x[i] + pi, 2 * pi);
      if (i != k) attempt(x);
    }
  }
  turn();
}

bool Search::describes_data(const Minimum& minimum) const {
  // It explains far more than a fit to noise would, and what is left looks like noise.
  const double freedom = double(minimum.residuals.size() - start_.size());
  const double explained = (spread(projected_.target) / (2 * minimum.cost) - 1) * freedom;
  return same(minimum.cost, 0) || (explained > 2 * kSignificant * double(start_.size()) &&
                                   survey_.structure(minimum.residuals) < kLikeNoise);
}

// The rounds without progress after which the search ends.
Index Search::patience() const {
  const Index n = box_.lower.size();
  if (minima_.empty()) return 10;
  const Minimum& best = minima_[0];
  if (same(best.cost, 0)) return best.visits > 1 ? 0 : 1;
  // A few points cannot show that residuals are not noise.
  const Index evidence = best.residuals.size() > 8 * start_.size() ? 0 : 1;
  const bool sure = describes_data(best) && !best.degenerate && best.visits > 1 + evidence;
  return sure ? std::max<Index>(1, n - 1) + evidence : 3 * n + 2;
}

void Search::follow_hints(const std::vector<Index>& hints) {
  const std::vector<Index>& nonlinear = projection_.nonlinear();
  const auto hinted = [&](Index j) { return std::ranges::find(hints, j) != hints.end(); };
  if (std::ranges::none_of(nonlinear, hinted) || describes_data(minima_[0])) return;
  const auto distance = [&](const Minimum& minimum) {
    const double signal = spread(projected_.target + minimum.residuals);
    if (minimum.degenerate || signal < kSignificant * survey_.noise(minimum.residuals))
      return kInfinity;
    double sum = 0;
    for (const Index j : nonlinear) {
      if (hinted(j))
        sum += std::abs(minimum.parameters[j] - start_[j]) /
               (start_[j] == 0 ? 1 : std::abs(start_[j]));
    }
    return sum;
  };
  Minimum nearest = minima_[0];
  Vector x = nearest.x;
  for (Index tries = 0; tries < 20 * x.size(); ++tries) {
    // From one draw, since the best of many would favour the largest feature of the data.
    for (Index k = 0; k < x.size(); ++k) {
      const Index j = nonlinear[k];
      x[k] = hinted(j) ? start_[j] : tries % 2 ? guesses_.fresh(j) : guesses_.like(j, nearest.x[k]);
    }
    minima_.clear();
    if (Candidate point; offer(x, point)) descend(point);
    if (minima_.empty()) continue;
    simplify(minima_[0]);
    if (distance(minima_[0]) < distance(nearest)) nearest = minima_[0];
  }
  minima_ = {nearest};
}

Vector Search::nonlinear_part(const Vector& all) const {
  Vector some(std::ssize(projection_.nonlinear()));
  for (Index k = 0; k < some.size(); ++k) some[k] = all[projection_.nonlinear()[k]];
  return some;
}

// Finds the linear parameters, and the first minima.
bool Search::prepare(const std::vector<Vector>& seeds, bool thorough) {
  std::size_t seeded = 0;
  const auto draw = [&] {
    Vector point = seeded < seeds.size() ? seeds[seeded] : Vector::Zero(start_.size());
    for (Index j = 0; j < point.size(); ++j) {
      if (point[j] == 0 || !std::isfinite(point[j])) point[j] = guesses_.fresh(j);
    }
    ++seeded;
    return point;
  };
  minima_.clear();
  guesses_.wild_share = thorough ? 0.2 : 0.01;
  if (!projection_.classify(draw, thorough, most_calls_)) return false;
  box_ = {nonlinear_part(bounds_.lower), nonlinear_part(bounds_.upper)};
  guesses_.needs_height = projection_.linear().empty();
  if (projection_.nonlinear().empty()) {
    minima_.push_back(examine(Vector()));
    return true;
  }
  descend(build());
  for (const Vector& seed : seeds) {
    if (Candidate point; offer(nonlinear_part(seed), point)) descend(point);
  }
  return true;
}

void Search::explore(Index& rounds) {
  double record = kInfinity, attended = kInfinity;
  for (Index idle = 0; box_.lower.size() && rounds > 0 && idle < patience() && !spent(); --rounds) {
    if (!minima_.empty()) record = minima_[0].cost;
    if (record < 0.8 * attended) {
      attended = record;
      guesses_.attend(minima_[0].residuals);
    }
    descend(build());
    for (int kick = 0; kick < 3 && !minima_.empty(); ++kick) {
      const Minimum& from = minima_[kick == 1 ? guesses_.below(std::ssize(minima_)) : 0];
      descend(kick == 2 ? nudge(from) : disturb(from));
    }
    idle = !minima_.empty() && minima_[0].cost < (1 - kProgress) * record ? 0 : idle + 1;
  }
}

std::optional<Vector> Search::run(const std::vector<Vector>& seeds, const std::vector<Index>& hints,
                                  Index rounds, Index calls) {
  most_calls_ = calls;
  // What a straight line leaves of the data shows their features best.
  const Vector& data = projected_.target;
  Vector signal = data.array() - data.mean();
  const Vector line = survey_.axes[0].points.array() - survey_.axes[0].points.mean();
  if (line.norm() > 0) signal -= line * (line.dot(signal) / line.squaredNorm());
  guesses_.attend(signal);

  // While the best point leaves more than noise, the search begins again, twice at most. It may
  // have been led astray by its first minima, or taken a parameter for linear that is not.
  std::optional<Minimum> best;
  for (int pass = 0; pass < 3 && rounds > 0 && !spent() &&
                     prepare(pass ? std::vector<Vector>() : seeds, pass == 1);
       ++pass) {
    explore(rounds);
    if (minima_.empty()) continue;
    follow_hints(hints);
    simplify(minima_[0]);
    if (!best || (minima_[0].cost < best->cost && !same(minima_[0].cost, best->cost)))
      best = minima_[0];
    if (describes_data(*best) || !hints.empty() || box_.lower.size() == 0) break;
    if (pass > 0 && survey_.structure(best->residuals) < kUnlikeNoise &&
        data.size() > 8 * start_.size())
      break;
  }
  if (!best) return {};
  return best->parameters;
}

}  // namespace fmlm::curves
