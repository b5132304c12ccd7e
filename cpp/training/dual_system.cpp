#include <cmath>
#include <random>

#include "solver/cholesky.hpp"
#include "training/factored_jacobian.hpp"
#include "training/system.hpp"

namespace fmlm {
namespace {

// Only the matrix M is of type T.
template <class T>
class DualSystem : public System {
 public:
  DualSystem(const LocalSums& sums, Team& team, double budget)
      : network_(sums.network()),
        sharing_(sums.sharing()),
        team_(team),
        budget_(budget),
        jacobian_(sums) {}

  void assemble(const Request& request) override { jacobian_.compute(request, team_); }

  bool factor(const Vector& shift) override {
    shift_ = shift;
    factor_.reset(residuals());
    is_layered() ? add_layers() : add_columns();
    double trace = 0;
    for (Index r = 0; r < residuals(); ++r) {
      trace += factor_(r, r);
      factor_(r, r) = T(factor_(r, r) * (1 + kRoundingFloor<T>)+1);
    }
    // Rounding takes over when the floor outweighs the identity.
    resolution_ = 30 * kRoundingFloor<T> * trace / double(residuals()) * shift.mean();
    return factor_.factor(&team_);
  }

  Vector solve(const Vector& b) override {
    const FlushSubnormals flush;
    Vector image = jacobian_.times(b.cwiseQuotient(shift_));
    const double scale = std::max(image.cwiseAbs().maxCoeff(), 1e-300);
    auto part = factor_.padded(image / scale);
    factor_.solve_lower(part);
    factor_.solve_upper(part);
    image = scale * part.head(residuals()).template cast<double>();
    return (b - jacobian_.transpose_times(image)).cwiseQuotient(shift_);
  }

  Vector determined() override {
    // Each column costs a triangular solve. Only sums over groups of weights are used, so in a wide
    // network a run of columns is added up with random signs, which keeps its sum on average.
    const double affordable =
        std::max(1.0 * residuals(), budget_ / double(residuals() * residuals()));
    const Index longest = Index(std::ceil(double(sharing_.size()) / affordable));
    std::vector<Index> starts{0};
    for (Index s = 1; s < sharing_.size(); ++s) {
      if (s - starts.back() >= longest || shift_[s] != shift_[s - 1] || source(s) != source(s - 1))
        starts.push_back(s);
    }
    starts.push_back(sharing_.size());
    const auto column = [&](Index k) {
      Vector sum = Vector::Zero(residuals());
      std::minstd_rand signs(unsigned(k) + 1);
      for (Index s = starts[k]; s < starts[k + 1]; ++s) {
        jacobian_.add_column(s, (signs() & 1024 ? 1 : -1) / std::sqrt(shift_[s]), sum);
      }
      return sum;
    };
    Vector result(sharing_.size());
    for_each_whitened(
        std::ssize(starts) - 1, column, [&](Index first, Index count, const Panels<T>& columns) {
          const auto lengths = squared_lengths(columns);
          for (Index k = first; k < first + count; ++k) {
            const Index size = starts[k + 1] - starts[k];
            result.segment(starts[k], size).setConstant(lengths[k - first] / double(size));
          }
        });
    return result;
  }

  // tr(I − M⁻¹)
  double gamma() override {
    double sum = double(residuals());
    Panels<T> rows;
    for (Index p = 0; p < factor_.panels(); ++p) {
      factor_.inverse_rows(p, rows);
      sum -= squared_lengths(rows).sum();
    }
    return sum;
  }

  std::vector<Matrix> posterior() override {
    const auto column = [&](Index s) { return scaled_column(s); };
    std::vector<Matrix> parts(1);
    parts[0].resize(residuals(), sharing_.size());
    for_each_whitened(sharing_.size(), column,
                      [&](Index first, Index count, const Panels<T>& columns) {
                        for (Index r = 0; r < residuals(); ++r) {
                          for (Index k = 0; k < count; ++k)
                            parts[0](r, first + k) = columns(k, r) / std::sqrt(shift_[first + k]);
                        }
                      });
    return parts;
  }

  double resolution() const override { return resolution_; }

  double factor_cost() const override {
    const double depth = double(is_layered() ? network_.fan_ins + network_.units : sharing_.size());
    return double(residuals()) * residuals() * (residuals() / 6.0 + depth / 2);
  }

  double solve_cost() const override {
    return 8.0 * residuals() * (residuals() + network_.weights + 2 * network_.units) +
           400.0 * sharing_.size();
  }

 private:
  Index residuals() const { return jacobian_.residuals(); }

  // Whether the stored weights are the network's own, with one shift for all that an input feeds.
  bool is_layered() const {
    if (sharing_.datasets() > 1 || sharing_.shared_count() != network_.weights ||
        sharing_.size() != network_.weights) {
      return false;
    }
    return std::ranges::all_of(network_.layers, [&](const Layer& layer) {
      const auto shifts = Matrix::Map(&shift_[layer.first_weight], layer.fan_in, layer.units);
      return shifts.rowwise().minCoeff() == shifts.rowwise().maxCoeff();
    });
  }

  // JD⁻¹Jᵀ = Σ_layers (ΔΔᵀ) ∘ (A D⁻¹ Aᵀ), which costs the layers' widths and not their weights.
  void add_layers() {
    columns_.reset(residuals(), network_.fan_ins + network_.units);
    for (const Layer& layer : network_.layers) {
      for (Index i = 0; i < layer.fan_in; ++i) {
        columns_.set_column(layer.first_input + i, jacobian_.inputs(layer)[i],
                            1 / std::sqrt(shift_[layer.first_weight + i * layer.units]));
      }
      for (Index u = 0; u < layer.units; ++u)
        columns_.set_column(network_.fan_ins + layer.first_unit + u, jacobian_.deltas(layer)[u]);
    }
    team_.run(
        factor_.panels(),
        [&](Index task, int worker) {
          const FlushSubnormals flush;
          const Index p = factor_.panels() - 1 - task;
          Buffer<T> scratch;
          scratch.zeroed(2 * kPanel * kPanel);
          for (Index q = 0; q <= p; ++q) {
            team_.poll(worker);
            const Vectors<T> block = factor_.block(p, q);
            const auto gram = [&](Index slot, Index first, Index count) {
              const Vectors<T> out{scratch.data() + slot * kPanel * kPanel, block.count, kPanel};
              multiply_panels<T>(out, Into::kAssign, columns_.panel(p).slice(first, count),
                                 columns_.panel(q).slice(first, count), factor_.height(p));
              return Span<T>(out.data, block.count * kPanel);
            };
            for (const Layer& layer : network_.layers) {
              Span<T>(block.data, block.count * kPanel) +=
                  gram(0, layer.first_input, layer.fan_in) *
                  gram(1, network_.fan_ins + layer.first_unit, layer.units);
            }
          }
        },
        factor_cost() > kParallelCost);
  }

  // Under masks or offsets that product is wrong, and J's columns are gathered a batch at a time.
  void add_columns() {
    constexpr Index kBatch = 320;
    for (Index first = 0; first < sharing_.size(); first += kBatch) {
      columns_.reset(residuals(), std::min(kBatch, sharing_.size() - first));
      for (Index k = 0; k < columns_.columns(); ++k)
        columns_.set_column(k, scaled_column(first + k).data());
      factor_.update(Into::kAdd, columns_, team_);
    }
  }

  // A column of JD^(−1/2).
  Vector scaled_column(Index stored) const {
    Vector column = Vector::Zero(residuals());
    jacobian_.add_column(stored, 1 / std::sqrt(shift_[stored]), column);
    return column;
  }

  // The network's input that a stored weight takes, or else its layer's first weight.
  Index source(Index stored) const {
    const Index place = sharing_.place(stored), first = network_.layer_of(place).first_weight;
    return first ? first : place / network_.layers[0].units;
  }

  // Calls `action(first, count, panel)`, whose rows are L⁻¹ times `size` columns.
  template <class Column, class Action>
  void for_each_whitened(Index size, Column column_of, Action action) const {
    team_.run(
        ceil_div(size, kPanel),
        [&](Index task, int) {
          const Index first = task * kPanel, count = std::min(kPanel, size - first);
          Panels<T> panel;
          panel.reset(kPanel, residuals());
          for (Index k = 0; k < count; ++k) {
            const Vector column = column_of(first + k);
            for (Index r = 0; r < residuals(); ++r) panel(k, r) = T(column[r]);
          }
          factor_.whiten(panel.panel(0), kPanel);
          action(first, count, panel);
        },
        double(residuals()) * residuals() * double(size) > kParallelCost);
  }

  const Architecture& network_;
  const Sharing& sharing_;
  Team& team_;
  const double budget_;
  FactoredJacobian jacobian_;
  Panels<T> columns_;
  Cholesky<T> factor_;
  Vector shift_;
  double resolution_ = 0;
};

}  // namespace

std::unique_ptr<System> dual_system(bool float32, const LocalSums& sums, Team& team,
                                    double budget) {
  if (float32) return std::make_unique<DualSystem<float>>(sums, team, budget);
  return std::make_unique<DualSystem<double>>(sums, team, budget);
}

}  // namespace fmlm
