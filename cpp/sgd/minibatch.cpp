#include "sgd/minibatch.hpp"

#include <limits>

#include "network/losses.hpp"

namespace fmlm {
namespace {

// Carries rows through a tile and keeps their score.
class Passes {
 public:
  Passes(const Architecture& network, const Rows& rows, Index batch_size, Team& team)
      : rows_(rows),
        team_(team),
        tile_(network,
              std::min(batch_size, Tile<float>::capacity_for(TileLayout(network).size(1)))),
        classifies_(network.loss == Loss::kCrossEntropy),
        ones_(Vector::Ones(network.outputs())),
        thresholds_(ones_ * std::numeric_limits<double>::infinity()),
        sums_(Vector::Zero(kLossSums * network.outputs())) {}

  // Scores the rows in [first, end), and adds minus half the derivative of measure_loss's sum to
  // `gradient` if there is one.
  void run(const float* weights, Index first, Index end, double* gradient) {
    for (; first < end; first += tile_.capacity()) {
      team_.poll();
      const Index size = std::min(tile_.capacity(), end - first);
      tile_.load(rows_, first, size);
      tile_.forward(weights);
      if (classifies_) count_correct(size);
      measure_loss(tile_, {ones_.data(), thresholds_.data()}, sums_.data());
      if (!gradient) continue;
      tile_.backward(weights);
      tile_.add_gradient(gradient);
    }
  }

  // What turns measure_loss's sum over this many rows into their mean loss.
  double scale(Index rows) const { return 1 / (double(rows) * (classifies_ ? 2 : ones_.size())); }

  Score score() const {
    return {
        sums_.segment(kSquares * ones_.size(), ones_.size()).sum() * scale(rows_.count),
        classifies_ ? double(correct_) / rows_.count : std::numeric_limits<double>::quiet_NaN()};
  }

 private:
  void count_correct(Index size) {
    const Index outputs = ones_.size();
    for (Index r = 0; r < size; ++r) {
      Index best = 0;
      for (Index o = 1; o < outputs; ++o) {
        if (tile_.output(o)[r] > tile_.output(best)[r]) best = o;
      }
      const bool says_yes = outputs > 1 || tile_.output(0)[r] > 0;
      correct_ += says_yes == (tile_.target(best)[r] == 1);
    }
  }

  const Rows& rows_;
  Team& team_;
  Tile<float> tile_;
  const bool classifies_;
  const Vector ones_, thresholds_;
  Vector sums_;
  Index correct_ = 0;
};

}  // namespace

Score descend(const Architecture& network, float* weights, const Rows& rows, Index batch_size,
              double rate, Team& team) {
  const FlushSubnormals flush;
  batch_size = std::min(batch_size, rows.count);
  Passes passes(network, rows, batch_size, team);
  Eigen::ArrayXd gradient(network.weights);
  for (Index first = 0; first < rows.count; first += batch_size) {
    const Index size = std::min(batch_size, rows.count - first);
    gradient.setZero();
    passes.run(weights, first, first + size, gradient.data());
    const double step = 2 * rate * passes.scale(size);
    for (Index w = 0; w < network.weights; ++w) weights[w] += float(step * gradient[w]);
  }
  return passes.score();
}

Score score(const Architecture& network, const float* weights, const Rows& rows, Team& team) {
  const FlushSubnormals flush;
  Passes passes(network, rows, rows.count, team);
  passes.run(weights, 0, rows.count, nullptr);
  return passes.score();
}

}  // namespace fmlm
