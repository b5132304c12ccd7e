// What a Fitter makes of a fit that has ended.

#include <algorithm>
#include <cmath>

#include "curves/fitter.hpp"

namespace fmlm::curves {
namespace {

// Below this independence, two parameters do the same thing.
constexpr double kMerged = 1e-10;
// A parameter is faint if all its size changes the values by less than this share of the residuals.
constexpr double kFaint = 1e-2;

}  // namespace

// The sum of squares of whitened values about their weighted mean.
double Fitter::variation(const Vector& values) {
  if (!observations.weighted()) return (values.array() - values.mean()).square().sum();
  level_.setOnes(values.size());
  observations.whiten(level_.data(), level_.size());
  return (values - level_ * (level_.dot(values) / level_.squaredNorm())).squaredNorm();
}

bool Fitter::leaves_noise() {
  return survey && observations.target.size() > 1 &&
         survey().structure(kept_->fit().residuals()) < kUnlikeNoise;
}

bool Fitter::describes_data() {
  const Fit& fit = kept_->fit();
  if (!survey || observations.target.size() < 2) return false;
  // The fewer the points, the less structure even a smooth curve can show.
  const double limit = std::min(kUnlikeNoise, 3 + double(observations.target.size()) / 7);
  return fit.residuals().squaredNorm() < 0.2 * variation(fit.target()) &&
         survey().structure(fit.residuals()) < limit;
}

// A few points cannot show structure, so a fit that explains under half of them is poor as well.
bool Fitter::plainly_poor() {
  const Fit& fit = kept_->fit();
  return fit.residuals().squaredNorm() > 0.5 * variation(fit.target()) ||
         survey().structure(fit.residuals()) > kUnlikeNoise;
}

bool Fitter::faint(Index k) {
  const Fit& fit = kept_->fit();
  return fit.norms()[k] * std::abs(fit.x()[k]) < kFaint * fit.residual_norm();
}

bool Fitter::on_bound() {
  const Vector& x = kept_->x();
  return std::ranges::any_of(
      kept_->free(), [&](Index j) { return x[j] == bounds.lower[j] || x[j] == bounds.upper[j]; });
}

// The signs of a degenerate fit that cost no call of the model.
bool Fitter::suspect() {
  for (Index k = 0; k < std::ssize(kept_->free()); ++k) {
    if (faint(k)) return true;
  }
  return kept_->fit().independence() < kMerged || kept_->fit().stalled();
}

// A faint parameter may merely be near zero. Then its slope holds over a step that has an effect.
bool Fitter::has_no_effect(Index k) {
  const Fit& fit = kept_->fit();
  const Index j = kept_->free()[k];
  const double change = kFaint * fit.residuals().norm(), step = change / kept_->norm(k);
  Vector x = kept_->x();
  x[j] += bounds.upper[j] - x[j] >= x[j] - bounds.lower[j] ? step : -step;
  if (!(x[j] > bounds.lower[j] && x[j] < bounds.upper[j])) return true;
  try {
    const Override exploring(model_.exploring, true);
    ++retired_.calls;
    model_.evaluate(x, work_);
  } catch (...) {
    if (!model_.excuses(std::current_exception())) throw;
    return true;
  }
  observations.whiten(work_.data(), work_.size());
  const double ratio = (work_ - fit.target() - fit.residuals()).norm() / change;
  return !(ratio > 0.5 && (ratio < 2 || settings_.loss.reweights()) && std::isfinite(ratio));
}

bool Fitter::broken() {
  if (kept_->fit().independence() < kMerged || kept_->fit().stalled()) return true;
  for (Index k = 0; k < std::ssize(kept_->free()); ++k) {
    if (faint(k) && has_no_effect(k)) return true;
  }
  return false;
}

// Whether a converged fit from the user's start is worth a search.
bool Fitter::degenerate() {
  const Fit& fit = kept_->fit();
  const Index m = observations.target.size();
  if (fit.exact() || m <= std::ssize(kept_->free())) return false;
  if (on_bound() && plainly_poor()) return true;

  // A curve that is flat within the noise, through data that are not.
  work_ = fit.target() + fit.residuals();
  const double signal = variation(work_);
  if (signal < kSignificant * fit.residuals().squaredNorm() / double(m) &&
      signal < kSignificant * survey().noise(fit.residuals()) && plainly_poor())
    return true;

  return broken() && !describes_data();
}

// The least cost with parameter j held at a value, or any cost that is low `enough`. x becomes the
// point that has it.
double Fitter::cost_with(Index j, double value, Vector& x, double enough) {
  const Override exploring(model_.exploring, true);
  Attempt& probe = spare();
  Bounds held = bounds;
  held.lower[j] = held.upper[j] = x[j] = value;
  double cost = std::nan("");
  try {
    ++retired_.calls;
    model_.evaluate(x, work_);
    observations.whiten(work_.data(), work_.size());
    const Vector& target = kept_->fit().target();
    if (target.size()) work_ -= target;
    cost = Loss(settings_.loss).cost(work_, target);
    if (cost <= enough || kept_->free().size() == 1) return cost;

    probe.settings.restarts = probe.rescales = false;
    probe.settings.max_evaluations = 40;
    probe.settings.max_calls = calls_left();
    const Status status = probe.run(x, held, [&] { return probe.fit().cost() <= enough; });
    retired_.calls += probe.fit().calls();
    if (status >= Status::kCallback) x = probe.x(), cost = probe.fit().cost();
  } catch (...) {
    if (!model_.excuses(std::current_exception())) throw;
  }
  return cost;
}

// A parameter runs away if the others can make up for a far larger value, but not for a far smaller
// one. With both, it is only redundant.
Index Fitter::find_runaway() {
  const Fit& fit = kept_->fit();
  const Index n = std::ssize(kept_->free());
  if (fit.exact() || fit.residuals().size() <= n || !suspect()) return -1;
  const Vector end = kept_->x();
  const double level = fit.cost() + 1e-6 * std::abs(fit.cost());
  // Only those that have grown most are tried. A search leaves no trace of where it began.
  std::vector<std::pair<double, Index>> grown;
  for (Index k = 0; k < n; ++k) {
    const Index j = kept_->free()[k];
    const bool open = std::isinf(end[j] > 0 ? bounds.upper[j] : bounds.lower[j]);
    if (open && end[j] != 0 && kept_->norm(k) > 0 && (faint(k) || fit.independence() < kMerged)) {
      const double growth = std::abs(end[j] / start_[j]);
      if (searched_ || growth > 10) grown.emplace_back(-growth, j);
    }
  }
  std::ranges::sort(grown);
  grown.resize(std::min<std::size_t>(grown.size(), searched_ ? 8 : 3));
  for (const auto& [growth, j] : grown) {
    if (calls_left() < 20 * (n + 1)) break;
    Vector x = end;
    if (!(cost_with(j, 8 * end[j], x, level) <= level)) continue;
    x = end;
    for (double value = end[j] / 32; std::abs(value) > 1e-8 * std::abs(end[j]); value /= 32) {
      if (value < bounds.lower[j] || value > bounds.upper[j]) break;
      if (cost_with(j, value, x, level) > level) return j;
    }
  }
  return -1;
}

}  // namespace fmlm::curves
