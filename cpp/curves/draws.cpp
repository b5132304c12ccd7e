// The points from which a Search descends.

#include <algorithm>
#include <cmath>

#include "curves/search.hpp"

namespace fmlm::curves {

// Replaces `best` if x is better.
bool Search::offer(const Vector& x, Candidate& best) {
  if (spent()) return false;
  projection_.evaluate(x, values_);
  const double cost = 0.5 * (values_ - projected_.target).squaredNorm();
  if (!(cost < best.cost)) return false;
  best = {x, cost};
  return true;
}

// If x is `informed`, its other entries are hints too.
void Search::redraw(Vector& x, Index k, bool informed) {
  const Index j = projection_.nonlinear()[k];
  const double choice = informed ? guesses_.uniform() : 1;
  if (choice < 0.25) {
    x[k] = guesses_.like(j, x[guesses_.below(x.size())]);
  } else {
    x[k] = guesses_.fresh(j);
  }
}

// The best of some random points, improved by redrawing one or two parameters at a time.
Search::Candidate Search::build() {
  const Index n = box_.lower.size();
  Candidate best;
  Vector x(n);
  for (Index draw = 0; draw < (std::isfinite(best.cost) ? 10 : 60) * (n + 1); ++draw) {
    for (Index k = 0; k < n; ++k) redraw(x, k, false);
    offer(x, best);
  }
  for (Index draw = 0; n > 1 && std::isfinite(best.cost) && draw < 20 * n; ++draw) {
    x = best.x;
    redraw(x, draw % n, true);
    if (guesses_.uniform() < 0.4) redraw(x, (draw + 1) % n, true);
    offer(x, best);
  }
  return best;
}

// The best of some points that differ in a few parameters: those that have no effect, or some
// neighbours, which tend to belong to one term.
Search::Candidate Search::disturb(const Minimum& from) {
  const Index n = from.x.size();
  std::vector<Index> chosen = from.idle;
  if (chosen.empty() || guesses_.uniform() < 0.5) {
    const Index stride = n > 2 && guesses_.uniform() < 0.25 ? 1 + guesses_.below(n - 1) : 1;
    chosen.assign(1 + guesses_.below(std::min<Index>(3, n)), guesses_.below(n));
    for (Index k = 1; k < std::ssize(chosen); ++k) chosen[k] = (chosen[k - 1] + stride) % n;
  }
  const Index count = std::ssize(chosen);
  Candidate best;
  for (Index draw = 0; draw < 12 * count; ++draw) {
    const bool refining = draw >= 8 * count && std::isfinite(best.cost);
    Vector x = refining ? best.x : from.x;
    for (Index k = 0; k < count; ++k) {
      if (!refining || k == draw % count) redraw(x, chosen[k], true);
    }
    // A draw that changes nothing would win, and lead back.
    if (Candidate other = best; offer(x, other) && !same(other.cost, from.cost)) best = other;
  }
  return best;
}

// A point nearby, or the same values in another order. It may be past a kink or a ripple.
Search::Candidate Search::nudge(const Minimum& from) {
  const Index n = from.x.size();
  const bool swapping = n > 1 && guesses_.uniform() < 0.3;
  Candidate best;
  for (Index draw = 0; draw < 4; ++draw) {
    Vector x = from.x;
    const Index k = guesses_.below(n);
    if (swapping) {
      std::swap(x[k], x[(k + 1 + guesses_.below(n - 1)) % n]);
    } else {
      for (Index i = 0; i < n; ++i) {
        if (i == k || guesses_.uniform() < 0.5)
          x[i] = guesses_.nearby(projection_.nonlinear()[i], from.parameters);
      }
    }
    offer(x.cwiseMax(box_.lower).cwiseMin(box_.upper), best);
  }
  return best;
}

}  // namespace fmlm::curves
