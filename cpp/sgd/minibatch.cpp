#include "sgd/minibatch.hpp"

#include <limits>

namespace fmlm {
namespace {

// Carries rows through a tile and keeps their score.
class Passes {
 public:
  Passes(const Architecture& network, const Loss& loss, const Rows& rows, Index batch_size,
         Team& team)
      : loss_(loss),
        rows_(rows),
        team_(team),
        tile_(network,
              std::min(batch_size, Tile<float>::capacity_for(TileLayout(network).size(1)))),
        ones_(Vector::Ones(network.outputs())),
        thresholds_(ones_ * std::numeric_limits<double>::infinity()),
        sums_(Vector::Zero(kLossSums * network.outputs())) {}

  // Scores the rows in [first, end), and adds minus half the derivative of the measured sum to
  // `gradient` if there is one.
  void run(const float* weights, Index first, Index end, double* gradient) {
    for (; first < end; first += tile_.capacity()) {
      team_.poll();
      const Index size = std::min(tile_.capacity(), end - first);
      tile_.load(rows_, first, size);
      tile_.forward(weights);
      correct_ += loss_.count_correct(tile_, size);
      loss_.on(tile_).measure(tile_, {ones_.data(), thresholds_.data()}, sums_.data());
      if (!gradient) continue;
      tile_.backward(weights);
      tile_.add_gradient(gradient);
    }
  }

  // What turns the measured sum over this many rows into their mean loss.
  double scale(Index rows) const {
    return 1 / (double(rows) * double(loss_.divisor(ones_.size())));
  }

  Score score() const {
    return {sums_.segment(kSquares * ones_.size(), ones_.size()).sum() * scale(rows_.count),
            correct_ / double(rows_.count)};
  }

 private:
  const Loss& loss_;
  const Rows& rows_;
  Team& team_;
  Tile<float> tile_;
  const Vector ones_, thresholds_;
  Vector sums_;
  double correct_ = 0;
};

}  // namespace

Score descend(const Architecture& network, const Loss& loss, float* weights, const Rows& rows,
              Index batch_size, double rate, Team& team) {
  const FlushSubnormals flush;
  batch_size = std::min(batch_size, rows.count);
  Passes passes(network, loss, rows, batch_size, team);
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

Score score(const Architecture& network, const Loss& loss, const float* weights, const Rows& rows,
            Team& team) {
  const FlushSubnormals flush;
  Passes passes(network, loss, rows, rows.count, team);
  passes.run(weights, 0, rows.count, nullptr);
  return passes.score();
}

}  // namespace fmlm
