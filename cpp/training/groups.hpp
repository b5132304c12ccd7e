#pragma once

#include "network/architecture.hpp"
#include "training/sharing.hpp"

namespace fmlm {

// A number for each group of weights that share a penalty. Only this class knows their order.
class ByGroup {
 public:
  ByGroup(const Vector& inputs, const Vector& layers, double hidden_biases, double output_biases,
          double weight_offsets, double bias_offsets);

  // The same groups with other numbers.
  ByGroup with(Vector values) const;
  bool has_groups_of(const ByGroup& other) const {
    return inputs_ == other.inputs_ && layers_ == other.layers_;
  }

  // The weights that each input feeds, and those of each later layer.
  auto inputs() const { return all.head(inputs_); }
  auto inputs() { return all.head(inputs_); }
  auto layers() const { return all.segment(inputs_, layers_); }
  double hidden_biases() const { return all[inputs_ + layers_]; }
  double output_biases() const { return all[inputs_ + layers_ + 1]; }

  // What a dataset adds to the output layer's weights and biases, apart and together.
  double weight_offsets() const { return offsets()[0]; }
  double bias_offsets() const { return offsets()[1]; }
  Eigen::VectorBlock<const Vector> offsets() const { return all.tail(2); }
  Eigen::VectorBlock<Vector> offsets() { return all.tail(2); }

  Vector all;

 private:
  Index inputs_, layers_;
};

// Which group each stored weight is in.
class Groups {
 public:
  Groups(const Architecture& network, const Sharing& sharing);

  Vector by_weight(const ByGroup& values) const;
  ByGroup totals(const Vector& by_weight) const;
  ByGroup squares(const Vector& weights) const;

  // Penalties in these ratios give every unit's input the same prior variance.
  const ByGroup& ratios() const { return ratios_; }

  // `alpha` for the weights, and nothing for the biases.
  ByGroup fixed_penalties(double alpha) const;

  // One number for the output layer's groups, and another for the rest.
  ByGroup in_output_layer(double there, double elsewhere) const;

 private:
  ByGroup ratios_;
  Eigen::VectorXi members_;
};

}  // namespace fmlm
