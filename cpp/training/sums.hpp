#pragma once

#include <functional>
#include <vector>

#include "network/loss.hpp"

namespace fmlm {

// One kind of sum, with a row for each dataset and a column for each output.
inline auto loss_sum(const Matrix& sums, LossSum which) {
  const Index outputs = sums.cols() / kLossSums;
  return sums.middleCols(which * outputs, outputs).array();
}

// How rows are measured. The matrices have a row for each dataset and a column for each output.
struct Terms {
  Matrix output_weights;
  Matrix thresholds;
  bool float32 = false;  // the tiles' type

  OutputTerms of(Index dataset) const {
    return {&output_weights(dataset, 0), &thresholds(dataset, 0)};
  }
  double total(const Matrix& sums, LossSum which) const {
    return (loss_sum(sums, which) * output_weights.array()).sum();
  }
  // Gross outliers' share of the loss, which would hide the progress on the other rows.
  double excess(const Matrix& sums, const Loss& loss) const {
    return loss.clipping() ? total(sums, kLoss) - total(sums, kClippedSquares) : 0;
  }
  bool operator==(const Terms&) const = default;
};

struct Request {
  Matrix weights;  // each dataset's network
  Terms terms;
};

// A row for each dataset.
struct Evaluation {
  Matrix sums;      // [kLossSums][outputs]
  Matrix gradient;  // Jᵀe, by network weight
};

// The source of the datasets' sums, wherever their rows are: weights in, sums out.
class Sums {
 public:
  // Receives one row of a dataset's curvature over its live weights, from the diagonal on. Datasets
  // come in order, and their rows in any.
  using RowSink = std::function<void(Index dataset, Index row, const double* values)>;

  virtual ~Sums() = default;

  virtual Evaluation evaluate(const Request& request) = 0;
  // Its sums alone.
  virtual Matrix losses(const Request& request) { return evaluate(request).sums; }
  virtual void curvature(const Request& request, const RowSink& sink) = 0;

  // A source with a long latency is told which requests may come next, to fetch them all at once.
  virtual bool batches() const { return false; }
  virtual void anticipate(const std::vector<Request>& /*requests*/) {}
};

}  // namespace fmlm
