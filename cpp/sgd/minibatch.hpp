#pragma once

#include "network/loss.hpp"

// A network under minibatch SGD, in float32. The loss is the mean squared error over rows and
// outputs, or the mean cross-entropy.

namespace fmlm {

struct Score {
  double loss;
  double accuracy;  // NaN without classes
};

// Takes one step for each `batch_size` rows, in order. Each batch is scored before its step.
Score descend(const Architecture& network, const Loss& loss, float* weights, const Rows& rows,
              Index batch_size, double rate, Team& team);

Score score(const Architecture& network, const Loss& loss, const float* weights, const Rows& rows,
            Team& team);

}  // namespace fmlm
