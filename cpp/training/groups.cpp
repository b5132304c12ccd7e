#include "training/groups.hpp"

#include <array>
#include <numeric>

namespace fmlm {
namespace {

// The ratios of the penalties. A weight's is its unit's fan-in, or this share of it in a later
// layer, whose inputs are smaller than standardised ones.
constexpr double kLaterLayerShare = 0.6;
constexpr double kLeastFanIn = 4, kHiddenBiasRatio = 6, kOutputBiasRatio = 1,
                 kBiasOffsetRatio = 0.1;

ByGroup penalty_ratios(const Architecture& network) {
  const double fan_in = std::max(double(network.inputs()), kLeastFanIn);
  Vector layers(network.depth() - 1);
  for (Index l = 0; l < layers.size(); ++l) {
    layers[l] = kLaterLayerShare * double(network.layers[l].units);
  }
  const double last = layers.size() ? layers[layers.size() - 1] : fan_in;
  return {Vector::Constant(network.inputs(), fan_in),
          layers,
          kHiddenBiasRatio,
          kOutputBiasRatio,
          last,
          kBiasOffsetRatio};
}

}  // namespace

ByGroup::ByGroup(const Vector& inputs, const Vector& layers, double hidden_biases,
                 double output_biases, double weight_offsets, double bias_offsets)
    : all(inputs.size() + layers.size() + 4), inputs_(inputs.size()), layers_(layers.size()) {
  double* next =
      std::copy(layers.begin(), layers.end(), std::copy(inputs.begin(), inputs.end(), all.data()));
  std::ranges::copy(std::array{hidden_biases, output_biases, weight_offsets, bias_offsets}, next);
}

ByGroup ByGroup::with(Vector values) const {
  if (values.size() != all.size()) throw std::invalid_argument("expected a number for each group");
  ByGroup result = *this;
  result.all = std::move(values);
  return result;
}

Groups::Groups(const Architecture& network, const Sharing& sharing)
    : ratios_(penalty_ratios(network)), members_(sharing.size()) {
  if (sharing.network_size() != network.weights) {
    throw std::invalid_argument("the sharing does not fit the network");
  }
  ByGroup numbers = ratios_;
  std::iota(numbers.all.begin(), numbers.all.end(), 0.0);
  const auto group_of = [&](Index stored) {
    const Layer& layer = network.layer_of(sharing.place(stored));
    const Index depth = &layer - network.layers.data();
    const Index input = (sharing.place(stored) - layer.first_weight) / layer.units;
    const bool is_bias = input + 1 == layer.fan_in, is_last = depth + 1 == network.depth();
    if (sharing.is_offset(stored)) {
      return is_bias && is_last ? numbers.bias_offsets() : numbers.weight_offsets();
    }
    if (is_bias) return is_last ? numbers.output_biases() : numbers.hidden_biases();
    return depth == 0 ? double(numbers.inputs()[input]) : numbers.layers()[depth - 1];
  };
  for (Index s = 0; s < sharing.size(); ++s) members_[s] = int(group_of(s));
}

Vector Groups::by_weight(const ByGroup& values) const {
  if (!values.has_groups_of(ratios_))
    throw std::invalid_argument("the groups are another network's");
  return values.all(members_);
}

ByGroup Groups::totals(const Vector& by_weight) const {
  if (by_weight.size() != members_.size())
    throw std::invalid_argument("expected a number for each weight");
  ByGroup result = ratios_.with(Vector::Zero(ratios_.all.size()));
  for (Index s = 0; s < members_.size(); ++s) result.all[members_[s]] += by_weight[s];
  return result;
}

ByGroup Groups::squares(const Vector& weights) const {
  ByGroup result = totals(Vector::Zero(weights.size()));
  for (Index s = 0; s < members_.size(); ++s) result.all[members_[s]] += weights[s] * weights[s];
  return result;
}

ByGroup Groups::in_output_layer(double there, double elsewhere) const {
  Vector layers = Vector::Constant(ratios_.layers().size(), elsewhere);
  if (layers.size()) layers[layers.size() - 1] = there;
  return {Vector::Constant(ratios_.inputs().size(), layers.size() ? elsewhere : there),
          layers,
          elsewhere,
          there,
          there,
          there};
}

ByGroup Groups::fixed_penalties(double alpha) const {
  return {Vector::Constant(ratios_.inputs().size(), alpha),
          Vector::Constant(ratios_.layers().size(), alpha),
          0,
          0,
          alpha,
          0};
}

}  // namespace fmlm
