#pragma once

#include <vector>

#include "solver/cholesky.hpp"

namespace fmlm {

// One side of a layer's Kronecker product: the running mean of vvᵀ over rows, for the layer's
// inputs or its sensitivities, and a damped inverse. A wide layer keeps only blocks along the
// diagonal, so that the cost stays in proportion to its weights.
class Factor {
 public:
  explicit Factor(Index size);

  // mean ← keep · mean
  void fade(double keep);

  // mean += gain · Σ_rows vvᵀ
  void add(Vectors<const float> values, Index length, double gain);

  double mean_diagonal() const;

  // Inverts mean + diag(shift), with as much more on the diagonal as rounding needs.
  void invert(const Vector& shift);

  // tr(mean · inverse)
  double determined() const;

  // Replaces each vector v, which runs along this factor's size, by inverse · v, in `out`.
  void apply_along(Vectors<float> out, Vectors<const float> in) const;

  // out[i] = Σ_k inverse(first + i, k) · in[k]. They must all lie in one block.
  void apply_across(Vectors<float> out, Index first, Vectors<const float> in, Index length) const;

  // Where the block that holds this entry ends.
  Index block_end(Index entry) const { return std::min(size_, (entry / width_ + 1) * width_); }

  Matrix mean() const;
  Matrix inverse() const;

 private:
  struct Block {
    Index first, size, stride;
    Matrix mean;  // its upper triangle
    Buffer<float> inverse;

    Vectors<float> rows() const { return {inverse.data(), size, stride}; }
  };

  Index size_, width_;
  std::vector<Block> blocks_;
  Cholesky<float> cholesky_;
  std::vector<Panels<float>> panels_;
};

}  // namespace fmlm
