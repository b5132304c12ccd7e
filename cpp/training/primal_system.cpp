#include <span>

#include "solver/cholesky.hpp"
#include "training/system.hpp"

namespace fmlm {
namespace {

// A symmetric matrix as each row from the diagonal on.
struct Triangle {
  void reset(Index order) {
    size = order;
    values.zeroed(size * (size + 1) / 2);
  }
  // Indexed by column.
  double* row(Index r) const { return values.data() + r * size - r * (r + 1) / 2; }

  Index size = 0;
  Buffer<double> values;
};

// With A the shared block, C = L_C L_Cᵀ a dataset's private block and B their coupling, let
// W = B L_C⁻ᵀ. The shared weights then see the Schur complement S = A − Σ WWᵀ.
template <class T>
class PrimalSystem : public System {
 public:
  PrimalSystem(Sums& sums, const Sharing& sharing, Team& team)
      : sums_(sums), sharing_(sharing), team_(team), shared_count_(sharing.shared_count()) {
    constexpr Index kBatchColumns = 256;
    for (Index d = 0; d < sharing.datasets(); ++d) {
      if (d == 0 || batches_.back().columns >= kBatchColumns) batches_.emplace_back().first = d;
      Batch& batch = batches_.back();
      privates_.push_back({std::ssize(batches_) - 1, batch.columns, sharing.links(d).first_own,
                           sharing.links(d).own_count()});
      batch.columns += privates_.back().count;
      batch.end = d + 1;
    }
    for (Batch& batch : batches_) batch.coupling.reset(shared_count_, batch.columns);
  }

  void assemble(const Request& request) override {
    shared_.reset(shared_count_);
    for (Private& own : privates_) own.block.reset(own.count);
    sums_.curvature(
        request, [&](Index d, Index row, const double* values) { scatter(d, row, values - row); });
  }

  bool factor(const Vector& shift) override {
    shift_ = shift;
    std::atomic<bool> definite = true;
    for_each_batch(factor_cost(), [&](Batch& batch) {
      batch.whitened.assign(batch.coupling);
      for (Private& own : members(batch)) {
        load(own.factor, own.block, own.first_stored);
        if (!own.factor.factor(batches_.size() == 1 ? &team_ : nullptr)) definite = false;
        for (Index p = 0; p < batch.whitened.panels() && definite; ++p) {
          own.factor.whiten(whitened(own, p), batch.whitened.height(p));
        }
      }
    });
    if (!definite) return false;
    load(factor_, shared_, 0);
    for (const Batch& batch : batches_) factor_.update(Into::kSubtract, batch.whitened, team_);
    return factor_.factor(&team_);
  }

  // z = L_C⁻¹b_private, then x_shared = S⁻¹(b_shared − Σ Wz), then x_private = L_C⁻ᵀ(z −
  // Wᵀx_shared).
  Vector solve(const Vector& b) override {
    // Scaled, so that a tiny gradient does not underflow in float32.
    const double scale = std::max(b.cwiseAbs().maxCoeff(), 1e-300);
    Vector x = b / scale;
    Column shared = factor_.padded(x.head(shared_count_));
    for_each_batch(solve_cost(), [&](Batch& batch) {
      batch.pull.setZero(shared.size());
      for (Private& own : members(batch)) {
        own.solution = own.factor.padded(x.segment(own.first_stored, own.count));
        own.factor.solve_lower(own.solution);
        for (Index p = 0; p < factor_.panels(); ++p) {
          combine<T>({&batch.pull[p * kPanel], 1, 0}, Into::kAdd, whitened(own, p),
                     {own.solution.data(), 1, 0}, kPanel);
        }
      }
    });
    for (const Batch& batch : batches_) shared -= batch.pull;
    factor_.solve_lower(shared);
    factor_.solve_upper(shared);
    for_each_batch(solve_cost(), [&](Batch& batch) {
      for (Private& own : members(batch)) {
        for (Index k = 0; k < own.count; ++k) {
          Eigen::Array<T, kPanel, 1> sums = sums.Zero();
          for (Index p = 0; p < factor_.panels(); ++p) {
            sums += sums.Map(whitened(own, p)[k]) * sums.Map(&shared[p * kPanel]);
          }
          own.solution[k] -= sums.sum();
        }
        own.factor.solve_upper(own.solution);
        x.segment(own.first_stored, own.count) =
            own.solution.head(own.count).template cast<double>();
      }
    });
    x.head(shared_count_) = shared.head(shared_count_).template cast<double>();
    return x * scale;
  }

  Vector determined() override {
    Vector variances(sharing_.size());
    const auto store = [&](Index first, const Cholesky<T>& factor, Index p, const Vector& values) {
      const Index count = factor.block(p, p).count;
      variances.segment(first + p * kPanel, count) = values.head(count);
    };
    const auto invert_shared = [&](Index p, int) {
      Panels<T> rows;
      factor_.inverse_rows(p, rows);
      store(0, factor_, p, squared_lengths(rows));
    };
    team_.run(factor_.panels(), invert_shared, factor_cost() > kParallelCost);
    // A private block of the inverse is C⁻¹ + C⁻¹BᵀS⁻¹BC⁻¹.
    for_each_batch(factor_cost(), [&](Batch& batch) {
      Panels<T> rows, coupled;
      for (const Private& own : members(batch)) {
        for (Index p = 0; p < own.factor.panels(); ++p) {
          own.factor.inverse_rows(p, rows);
          coupled.reset(kPanel, shared_count_);
          for (Index q = 0; q < factor_.panels(); ++q) {
            multiply_panels<T>(coupled.panel(0).slice(q * kPanel, factor_.block(q, q).count),
                               Into::kAssign, rows.panel(0), whitened(own, q),
                               own.factor.height(p));
          }
          factor_.whiten(coupled.panel(0), own.factor.height(p));
          store(own.first_stored, own.factor, p, squared_lengths(rows) + squared_lengths(coupled));
        }
      }
    });
    // The rounding floor acts as more shift.
    return 1 - (shift_ + kRoundingFloor<T> * diagonal()).array() * variances.array();
  }

  std::vector<Matrix> posterior() override {
    std::vector<Matrix> parts{factor_.dense(),
                              Matrix(shared_count_, sharing_.size() - shared_count_)};
    for (const Private& own : privates_) {
      for (Index k = 0; k < own.count; ++k) {
        for (Index s = 0; s < shared_count_; ++s) {
          parts[1](s, own.first_stored - shared_count_ + k) =
              whitened(own, s / kPanel)[k][s % kPanel];
        }
      }
      parts.push_back(own.factor.dense());
    }
    return parts;
  }

  double resolution() const override { return kRoundingFloor<T> * diagonal().mean(); }

  double factor_cost() const override {
    const double shared = double(shared_count_);
    double cost = shared * shared * shared / 6;
    for (const Private& own : privates_) {
      cost += own.count * (shared * (shared + own.count) / 2 + own.count * own.count / 6.0);
    }
    return cost;
  }

  // A solve is bound by memory, and many private blocks outgrow the caches.
  double solve_cost() const override {
    double cost = 8.0 * shared_count_ * shared_count_;
    for (const Private& own : privates_) {
      cost += 50 * own.count * (own.count / 2.0 + shared_count_ + 2 * kPanel);
    }
    return cost;
  }

 private:
  using Column = typename Cholesky<T>::Column;

  // One dataset's private weights.
  struct Private {
    Index batch, first_column, first_stored, count;
    Triangle block{};      // C
    Cholesky<T> factor{};  // L_C
    Column solution{};
  };

  // Neighbouring datasets, whose columns of B and W stand side by side to make long products.
  struct Batch {
    Index first = 0, end = 0, columns = 0;
    Panels<T> coupling, whitened;
    Column pull;  // Σ Wz
  };

  std::span<Private> members(const Batch& batch) {
    return std::span(privates_).subspan(batch.first, batch.end - batch.first);
  }

  Vectors<T> whitened(const Private& own, Index p) const {
    return batches_[own.batch].whitened.panel(p).slice(own.first_column, own.count);
  }

  template <class Action>
  void for_each_batch(double cost, Action action) {
    const auto work = [&](Index b, int) {
      const FlushSubnormals flush;
      action(batches_[b]);
    };
    team_.run(std::ssize(batches_), work, cost > kParallelCost);
  }

  // Adds one row of a dataset's curvature, indexed by live weight, to A, B and C.
  void scatter(Index d, Index row, const double* values) {
    const Sharing::Links& links = sharing_.links(d);
    const Private& own = privates_[d];
    const Panels<T>& coupling = batches_[own.batch].coupling;
    const Index count = std::ssize(links.live);
    const Index next_own = std::ranges::lower_bound(links.own, row) - links.own.begin();
    if (const Index s = links.shared[row]; s >= 0) {
      double* sums = shared_.row(s);
      if (links.all_shared && count == shared_count_) {
        Span<double>(sums + s, count - row) += ConstSpan<double>(values + row, count - row);
      } else {
        for (Index c = row; c < count; ++c) {
          if (links.shared[c] >= 0) sums[links.shared[c]] += values[c];
        }
      }
      for (Index k = next_own; k < own.count; ++k)
        coupling(s, own.first_column + k) = T(values[links.own[k]]);
    }
    if (next_own == own.count || links.own[next_own] != row) return;
    for (Index c = row + 1; c < count; ++c) {
      if (links.shared[c] >= 0)
        coupling(links.shared[c], own.first_column + next_own) = T(values[c]);
    }
    for (Index k = next_own; k < own.count; ++k) own.block.row(next_own)[k] = values[links.own[k]];
  }

  void load(Cholesky<T>& factor, const Triangle& block, Index first_stored) const {
    constexpr double kRaise = 1 + kRoundingFloor<T>;
    factor.reset(block.size);
    for (Index i = 0; i < block.size; ++i) {
      factor.set_column(i, block.row(i) + i);
      factor(i, i) = T(block.row(i)[i] * kRaise + shift_[first_stored + i]);
    }
  }

  Vector diagonal() const {
    Vector result(sharing_.size());
    Index next = 0;
    const auto append = [&](const Triangle& block) {
      for (Index i = 0; i < block.size; ++i) result[next++] = block.row(i)[i];
    };
    append(shared_);
    for (const Private& own : privates_) append(own.block);
    return result;
  }

  Sums& sums_;
  const Sharing& sharing_;
  Team& team_;
  const Index shared_count_;
  Triangle shared_;     // A
  Cholesky<T> factor_;  // of S
  std::vector<Private> privates_;
  std::vector<Batch> batches_;
  Vector shift_;
};

}  // namespace

std::unique_ptr<System> primal_system(bool float32, Sums& sums, const Sharing& sharing,
                                      Team& team) {
  if (float32) return std::make_unique<PrimalSystem<float>>(sums, sharing, team);
  return std::make_unique<PrimalSystem<double>>(sums, sharing, team);
}

}  // namespace fmlm
