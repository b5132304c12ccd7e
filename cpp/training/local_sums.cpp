#include "training/local_sums.hpp"

#include <cmath>

namespace fmlm {
namespace {

template <class T>
using Weights = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Above this many sums, threads share one copy and split it; below, they split the rows.
constexpr Index kMostSumsPerThread = 400'000;

// How many parts a dataset's rows are summed in. More parts feed more threads, and each costs one
// more addition of all the sums.
Index part_count(Index rows) {
  return rows < 384 ? 1 : 2 * Index(std::ceil(std::sqrt(double(rows)) / 40));
}

}  // namespace

LocalSums::LocalSums(const Architecture& network, const Loss& loss, const Sharing& sharing,
                     std::vector<Rows> rows, Team& team)
    : network_(network),
      loss_(loss),
      sharing_(sharing),
      team_(team),
      rows_(std::move(rows)),
      workers_(team.size()) {
  if (std::ssize(rows_) != sharing.datasets() || sharing.network_size() != network.weights) {
    throw std::invalid_argument("the sharing does not fit the datasets and the network");
  }
  const Index targets = loss.target_columns(network.outputs());
  for (const Rows& dataset : rows_) {
    if (dataset.inputs.columns != network.inputs() || dataset.targets.columns != targets) {
      throw std::invalid_argument("a dataset's shape does not fit the network");
    }
    row_count_ += dataset.count;
    longest_ = std::max(longest_, dataset.count);
  }
}

void LocalSums::check(const Request& request) const {
  const auto fits = [&](const Matrix& matrix, Index columns) {
    return matrix.rows() == sharing_.datasets() && matrix.cols() == columns;
  };
  if (!fits(request.weights, network_.weights) ||
      !fits(request.terms.output_weights, network_.outputs()) ||
      !fits(request.terms.thresholds, network_.outputs())) {
    throw std::invalid_argument("a request's shape does not fit the network");
  }
}

double LocalSums::row_bytes() const {
  return sizeof(float) * double(network_.inputs() + rows_[0].targets.columns + 1);
}

void LocalSums::pack_rows() {
  if (!packed_.empty() || double(row_count_) * row_bytes() > kCopyBytes) return;
  for (const Rows& dataset : rows_) packed_.push_back(dataset.packed());
}

const std::vector<Rows>& LocalSums::rows_for(bool float32) const {
  return float32 && !packed_.empty() ? packed_ : rows_;
}

void LocalSums::sample_rows(Index size) {
  samples_.clear();
  if (size == 0) return;
  for (Index d = 0; d < sharing_.datasets(); ++d) {
    const Rows& dataset = rows_for(true)[d];
    // Only a dataset's own rows say anything about its private weights.
    const Index share = std::max(ceil_div(size * dataset.count, row_count_),
                                 8 * sharing_.links(d).own_count() + 64);
    samples_.push_back(share < dataset.count ? dataset.sample(share) : dataset);
  }
  // Many small datasets keep most of their rows anyway.
  if (4 * curvature_rows() > 3 * row_count_) samples_.clear();
}

Index LocalSums::curvature_rows() const {
  Index count = 0;
  for (const Rows& dataset : sampled() ? samples_ : rows_) count += dataset.count;
  return count;
}

const CurvaturePlan& LocalSums::plan(Index dataset) {
  for (Index d = std::ssize(plans_); d <= dataset; ++d) {
    const std::vector<int>& live = sharing_.links(d).live;
    const bool same = d > 0 && live == sharing_.links(d - 1).live;
    plans_.push_back(same ? plans_.back() : std::make_shared<CurvaturePlan>(network_, loss_, live));
  }
  return *plans_[dataset];
}

// `channels` is zero for a pass, whose tiles are shorter.
template <class T, class Action>
void LocalSums::for_each_tile(const Rows& rows, Part part, Index channels, int worker,
                              Action action) {
  const FlushSubnormals flush;
  const Index vectors = TileLayout(network_).size(std::max<Index>(channels, 1));
  Index capacity = Tile<T>::capacity_for(vectors);
  if (!channels) capacity = std::min<Index>(capacity, (vectors > 1200 ? 512 : 1536) / sizeof(T));
  // One workspace serves passes and curvatures. It grows to suit both, and follows the precision.
  auto& slot = workers_[worker].workspace;
  Workspace<T>* workspace = std::get_if<Workspace<T>>(&slot);
  const Index held = workspace ? workspace->tile.capacity() : 0;
  if (held < std::min(capacity, longest_) || workspace->tile.channels() < channels) {
    const Index most = std::max(channels, workspace ? workspace->tile.channels() : 1);
    workspace = &slot.template emplace<Workspace<T>>(
        network_, std::max(held, std::min(capacity, longest_)), most);
  }
  const Index count = part.end - part.first;
  const Index size =
      round_up(ceil_div(count, ceil_div(count, capacity)), channels ? 16 : 256 / sizeof(T));
  for (Index first = part.first; first < part.end; first += size) {
    team_.poll(worker);
    workspace->tile.load(rows, first, std::min(size, part.end - first));
    action(workspace->tile, workspace->scratch);
  }
}

void LocalSums::sum_parts(const std::vector<Rows>& rows, Index first, Index end, double row_cost,
                          const std::function<Index(Index)>& size,
                          const std::function<void(Part, int, double*)>& add,
                          const std::function<void(Index, const double*)>& finish) {
  std::vector<Part> parts;
  double cost = 0;
  for (Index d = first; d < end; ++d) {
    const Index count = rows[d].count, step = round_up(ceil_div(count, part_count(count)), 16);
    for (Index row = 0; row < count; row += step)
      parts.push_back({d, row, std::min(row + step, count)});
    cost += row_cost * double(count);
  }
  team_.run_ordered(
      std::ssize(parts),
      [&](Index p, int worker) {
        add(parts[p], worker, workers_[worker].partial.zeroed(size(parts[p].dataset)));
      },
      [&](Index p, int worker) {
        const auto [dataset, first_row, end_row] = parts[p];
        Buffer<double>& partial = workers_[worker].partial;
        const bool is_first = first_row == 0, is_last = end_row == rows[dataset].count;
        if (!is_first) {
          Span<double>(total_.data(), size(dataset)) += Span<double>(partial.data(), size(dataset));
        } else if (!is_last) {
          std::swap(total_, partial);
        }
        if (is_last) finish(dataset, (is_first ? partial : total_).data());
      },
      cost > kParallelCost);
}

// Sums over all rows what `action(tile, weights, other weights, terms, loss sums)` leaves in the
// output deltas, carried back through the network if `backward`.
template <class Pass>
Evaluation LocalSums::pass(const Request& request, const Matrix& other, Pass action,
                           bool backward) {
  check(request);
  const Index datasets = sharing_.datasets(), loss_sums = kLossSums * network_.outputs();
  const Index size = backward ? network_.weights : 0;
  Evaluation result{Matrix::Zero(datasets, loss_sums), Matrix::Zero(datasets, size)};
  const std::vector<Rows>& rows = rows_for(request.terms.float32);
  const auto run = [&]<class T>(T) {
    const Weights<T> weights = request.weights.cast<T>(), others = other.cast<T>();
    sum_parts(
        rows, 0, datasets, network_.pass_cost(), [&](Index) { return size + loss_sums; },
        [&](Part part, int worker, double* sums) {
          const Index d = part.dataset;
          for_each_tile<T>(rows[d], part, 0, worker, [&](Tile<T>& tile, Buffer<T>&) {
            action(tile, &weights(d, 0), &others(d, 0), request.terms.of(d), sums + size);
            if (!backward) return;
            tile.backward(&weights(d, 0));
            tile.add_gradient(sums);
          });
        },
        [&](Index d, const double* sums) {
          std::copy_n(sums, size, result.gradient.data() + d * size);
          std::copy_n(sums + size, loss_sums, &result.sums(d, 0));
        });
  };
  request.terms.float32 ? run(float()) : run(double());
  return result;
}

Evaluation LocalSums::evaluate(const Request& request) { return measure(request, true); }

Matrix LocalSums::losses(const Request& request) { return measure(request, false).sums; }

Evaluation LocalSums::measure(const Request& request, bool backward) {
  return pass(
      request, request.weights,
      [&](auto& tile, auto* weights, auto*, OutputTerms terms, double* sums) {
        tile.forward(weights);
        loss_.on(tile).measure(tile, terms, sums);
        // Only a ratio of these is used, for which each part's first tile is enough.
        const Index outputs = network_.outputs();
        if (loss_.target_columns(outputs) > 1 && network_.depth() > 1 &&
            !sums[kJointPull * outputs]) {
          measure_pull(tile, weights, sums);
        }
      },
      backward);
}

Evaluation LocalSums::evaluate_displaced(const Request& request, const Matrix& displaced) {
  return pass(request, displaced,
              [&](auto& tile, auto* weights, auto* other, OutputTerms terms, double* sums) {
                tile.forward(other);
                loss_.on(tile).measure(tile, terms, sums);
                tile.forward(weights);
              });
}

Matrix LocalSums::curvature_times(const Request& request, const Matrix& directions) {
  return pass(request, directions,
              [&](auto& tile, auto* weights, auto* direction, OutputTerms terms, double*) {
                tile.forward(weights);
                tile.tangent(weights, direction);
                loss_.on(tile).apply_metric(tile, terms);
              })
      .gradient;
}

template <class T>
void LocalSums::sum_curvature(const Request& request, const RowSink& sink) {
  const std::vector<Rows>& rows = sampled() ? samples_ : rows_for(request.terms.float32);
  const Weights<T> weights = request.weights.cast<T>();
  const auto add = [&](Part part, int worker, double* sums, int slice = 0, int slices = 1) {
    const Index d = part.dataset;
    const std::function<void()> poll = [&] { team_.poll(worker); };
    for_each_tile<T>(rows[d], part, plans_[d]->channels(), worker,
                     [&](Tile<T>& tile, Buffer<T>& scratch) {
                       tile.forward(&weights(d, 0));
                       plans_[d]->add(tile, &weights(d, 0), request.terms.of(d), scratch, sums,
                                      poll, slice, slices);
                     });
  };
  const auto unpack = [&](Index d, const double* sums, const CurvaturePlan::RowSink& rows) {
    plans_[d]->unpack(sums, &request.weights(d, 0), request.terms.of(d), rows);
  };
  const auto finish = [&](Index d, const double* sums) {
    unpack(d, sums, [&](Index row, const double* values) { sink(d, row, values); });
  };

  for (Index d = 0, end; d < sharing_.datasets(); d = end) {
    for (end = d; end < sharing_.datasets() && plan(end).size() <= kMostSumsPerThread;) ++end;
    if (end > d) {
      sum_parts(
          rows, d, end, plan(d).cost(), [&](Index e) { return plans_[e]->size(); }, add, finish);
      continue;
    }
    double* sums = total_.zeroed(plan(d).size());
    team_.run(team_.size(), [&](Index slice, int worker) {
      if (rows[d].count) add({d, 0, rows[d].count}, worker, sums, int(slice), team_.size());
    });
    unpack(end++, sums, [&](Index row, const double* values) {
      team_.poll();
      sink(d, row, values);
    });
  }
}

void LocalSums::curvature(const Request& request, const RowSink& sink) {
  check(request);
  request.terms.float32 ? sum_curvature<float>(request, sink)
                        : sum_curvature<double>(request, sink);
}

}  // namespace fmlm
