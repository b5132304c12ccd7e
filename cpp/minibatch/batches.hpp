#pragma once

#include <random>

#include "training/local_sums.hpp"

namespace fmlm {

// Random batches of all datasets' rows, each in a few parts of one dataset's rows. A dataset's rows
// all come once before any comes again, and no list of them is kept.
class Batches {
 public:
  static constexpr Index kPartRows = 128;

  struct Part {
    Part(const Architecture& network);

    Index dataset = 0;
    Tile<float> tile;
    Buffer<float> transposed;  // the deltas, with a vector along the units for each row
    Vector sums;               // of the loss
  };

  // `sums` must outlive this object.
  Batches(const LocalSums& sums, Index parts, unsigned seed);

  // Chooses the next batch's rows.
  void draw();

  // Carries a part's rows forward, and their residuals back.
  void pass(Index part, const float* weights, const Terms& terms);

  // Then replaces its deltas by a random signed sum of its outputs' sensitivities.
  void find_sensitivities(Index part, const float* weights, const Terms& terms);

  // out (=, +=) the part's Jᵀe for the weights from some of a layer's inputs.
  void gradient(Index part, const Layer& layer, Index first_input, Vectors<float> out,
                Into mode) const;

  // What `pass` found: a vector along the layer's units for each row.
  Vectors<float> deltas_by_row(Index part, const Layer& layer) const;

  Index size() const { return std::ssize(parts_); }
  const Part& operator[](Index part) const { return *parts_[part]; }

 private:
  // Row numbers `step` apart, modulo the count, for a step that has no factor in common with it.
  struct Walk {
    Index row = 0, step = 0, left = 0;
  };
  Index next_row(Index dataset);

  const LocalSums& sums_;
  std::mt19937_64 generator_;
  std::vector<std::unique_ptr<Part>> parts_;
  std::vector<std::int64_t> index_;
  std::vector<Rows> rows_;  // each dataset's, through `index_`
  std::vector<Walk> walks_;
  std::vector<double> ends_;  // of each dataset's share of the rows, laid end to end
  double position_ = 0;
  std::vector<Index> offsets_;  // of each layer in a part's transposed deltas
  Eigen::ArrayXf signs_;
};

}  // namespace fmlm
