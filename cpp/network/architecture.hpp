#pragma once

#include <stdexcept>
#include <vector>

#include "compute/team.hpp"

namespace fmlm {

enum class Activation { kIdentity, kTanh, kLogistic, kRelu, kSoftplus };

// A layer's weights are a row-major (fan_in × units) matrix whose last row is the biases.
struct Layer {
  Index fan_in;  // counting the constant 1 that feeds the biases
  Index units;
  Activation activation;
  Index first_weight;
  Index first_input;  // among the inputs of all layers
  Index first_unit;   // among the units of all layers
};

struct Architecture {
  // `widths` runs from the inputs to the outputs, and each layer between two has an activation.
  Architecture(const std::vector<Index>& widths, const std::vector<Activation>& activations) {
    if (activations.empty() || widths.size() != activations.size() + 1) {
      throw std::invalid_argument("a network needs one activation for each layer");
    }
    for (std::size_t l = 0; l < activations.size(); ++l) {
      if (widths[l] < 1 || widths[l + 1] < 1) throw std::invalid_argument("a layer is empty");
      layers.push_back({widths[l] + 1, widths[l + 1], activations[l], weights, fan_ins, units});
      weights += (widths[l] + 1) * widths[l + 1];
      fan_ins += widths[l] + 1;
      units += widths[l + 1];
    }
  }

  Index inputs() const { return layers.front().fan_in - 1; }
  Index outputs() const { return layers.back().units; }
  Index depth() const { return std::ssize(layers); }

  const Layer& layer_of(Index weight) const {
    Index l = depth() - 1;
    while (layers[l].first_weight > weight) --l;
    return layers[l];
  }

  // Multiply-adds, or their equivalent in time, to carry one row forward and back.
  double pass_cost() const { return 3.0 * weights + 25.0 * units + 100; }

  std::vector<Layer> layers;
  // Totals over the layers.
  Index weights = 0;
  Index fan_ins = 0;
  Index units = 0;
};

}  // namespace fmlm
