#pragma once

#include <memory>
#include <variant>

#include "curvature/plan.hpp"
#include "training/sharing.hpp"
#include "training/sums.hpp"

namespace fmlm {

// Datasets in this process. A dataset's sums have the same bits whatever the number of threads and
// whichever datasets are beside it, so a site in another process reproduces them.
class LocalSums : public Sums {
 public:
  // The references must outlive this object.
  LocalSums(const Architecture& network, const Loss& loss, const Sharing& sharing,
            std::vector<Rows> rows, Team& team);

  Evaluation evaluate(const Request& request) override;
  Matrix losses(const Request& request) override;
  void curvature(const Request& request, const RowSink& sink) override;

  // JᵀMJ·direction for each dataset, over all rows.
  Matrix curvature_times(const Request& request, const Matrix& directions);

  // The loss at the `displaced` weights, and Jᵀe with e taken there but J at the request's weights.
  Evaluation evaluate_displaced(const Request& request, const Matrix& displaced);

  // From now on `curvature` estimates from about this many rows in all; zero means every row.
  void sample_rows(Index size);
  bool sampled() const { return !samples_.empty(); }
  Index curvature_rows() const;

  // Keeps float32 copies of the rows, if they are small, for a fit that reads them many times.
  void pack_rows();

  const Architecture& network() const { return network_; }
  const Loss& loss() const { return loss_; }
  const std::vector<Rows>& rows() const { return rows_; }
  const Sharing& sharing() const { return sharing_; }
  Index row_count() const { return row_count_; }
  const CurvaturePlan& plan(Index dataset);

  // The most that copies of rows may take.
  static constexpr double kCopyBytes = 32 << 20;
  double row_bytes() const;

 private:
  template <class T>
  struct Workspace {
    Workspace(const Architecture& network, Index capacity, Index channels)
        : tile(network, capacity, channels) {}

    Tile<T> tile;
    Buffer<T> scratch;
  };
  struct Worker {
    std::variant<std::monostate, Workspace<float>, Workspace<double>> workspace;
    Buffer<double> partial;
  };
  struct Part {
    Index dataset, first, end;
  };

  void check(const Request& request) const;
  const std::vector<Rows>& rows_for(bool float32) const;
  template <class T, class Action>
  void for_each_tile(const Rows& rows, Part part, Index channels, int worker, Action action);
  void sum_parts(const std::vector<Rows>& rows, Index first, Index end, double row_cost,
                 const std::function<Index(Index dataset)>& size,
                 const std::function<void(Part, int worker, double* sums)>& add,
                 const std::function<void(Index dataset, const double* sums)>& finish);
  template <class Pass>
  Evaluation pass(const Request& request, const Matrix& other, Pass action, bool backward = true);
  Evaluation measure(const Request& request, bool backward);
  template <class T>
  void sum_curvature(const Request& request, const RowSink& sink);

  const Architecture& network_;
  const Loss& loss_;
  const Sharing& sharing_;
  Team& team_;
  const std::vector<Rows> rows_;
  std::vector<Rows> packed_, samples_;
  Index row_count_ = 0, longest_ = 0;
  std::vector<std::shared_ptr<CurvaturePlan>> plans_;
  std::vector<Worker> workers_;
  Buffer<double> total_;
};

}  // namespace fmlm
