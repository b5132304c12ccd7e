#pragma once

#include "minibatch/batches.hpp"
#include "minibatch/factor.hpp"

namespace fmlm {

// Damped Gauss-Newton steps on batches, with momentum. A layer's curvature is taken as A ⊗ G, the
// mean products of its inputs and of its sensitivities (Martens and Grosse, "Optimizing Neural
// Networks with Kronecker-factored Approximate Curvature"). The bits do not depend on the threads.
class KroneckerDescent {
 public:
  // The references must outlive this object. `seed` chooses the batches.
  KroneckerDescent(const LocalSums& sums, Team& team, unsigned seed);

  // Goes to these stored weights, at rest.
  void restart(const Vector& stored);

  // What is minimised: the sum of all rows' losses, and Σ penalty · weight².
  void set_objective(const Terms& terms, const Vector& penalties);

  // One batch. `memory` is the share of the running mean of the weights that stays.
  void step(double rate, double memory);

  // That mean, as stored weights.
  Vector mean_weights() const;

  Index batch_rows() const { return batches_.size() * Batches::kPartRows; }
  double step_cost() const;
  double damping() const;  // against the curvature's mean over rows

  // Each layer's two inverses, and last the mean over rows of jᵀ(A ⊗ G)⁻¹j.
  std::vector<Matrix> inverses() const;

 private:
  using Floats = Eigen::ArrayXf;

  struct Block {
    Block(const Layer& layer);
    Vectors<float> rows(const Buffer<float>& buffer) const {
      return {buffer.data(), layer.fan_in, padded_stride<float>(layer.units)};
    }

    const Layer& layer;
    Factor inputs, sensitivities;
    Buffer<float> gradient, half, direction;  // g, g·G⁻¹ and A⁻¹·g·G⁻¹
  };
  // The weights from a few of a layer's inputs: one thread's task.
  struct Slice {
    Index layer, first, count;
    double slope = 0;  // g · direction
  };

  const float* network_of(Index part);
  void track_error();
  void observe();
  void invert(Index layer, bool inputs);
  void find_gradient(const Slice& slice);
  void find_direction(Slice& slice);
  void move(const Slice& slice, float gain, float rate, float memory);
  void move_offsets(Index part, double rate);
  template <class Action>
  void for_each_slice(Action action);

  const LocalSums& sums_;
  const Architecture& network_;
  const Sharing& sharing_;
  Team& team_;
  Batches batches_;
  std::vector<Block> blocks_;
  std::vector<Slice> slices_;

  // By network weight. Under partial pooling these are the shared ones.
  Floats weights_, velocity_, mean_, penalties_;
  Floats free_;  // 1 for a weight that is fitted; empty if all are
  Mask live_;    // by dataset; empty if they all use the same weights
  // Each dataset's offsets to the output layer, if there are any.
  Matrix offsets_, mean_offsets_;
  Vector offset_penalties_;       // by the layer's input
  std::vector<Floats> networks_;  // of each part, where datasets differ

  Terms terms_;
  double error_ = 0;  // a running mean of a row's loss
  Index steps_ = 0, next_observation_ = 0, observations_ = 0;
};

}  // namespace fmlm
