#pragma once

#include "compute/products.hpp"

namespace fmlm {

// Matrices here are cut into panels of this many rows, each stored column by column, which is the
// layout that `combine` reads fastest.
constexpr Index kPanel = 64;

template <class T>
using PanelMap = Eigen::Map<Eigen::Matrix<T, kPanel, Eigen::Dynamic>>;

// The rows that panel `p` of a matrix has, rounded up to a whole packet.
template <class T>
Index panel_height(Index rows, Index p) {
  return std::min(kPanel, round_up(rows - p * kPanel, kLanes<T>));
}

// A rectangular matrix in panels.
template <class T>
class Panels {
 public:
  // Sets the shape and every entry to zero.
  void reset(Index rows, Index columns) {
    rows_ = rows;
    columns_ = columns;
    values_.zeroed(panels() * kPanel * columns);
  }

  void assign(const Panels& other) {
    rows_ = other.rows_;
    columns_ = other.columns_;
    const Index size = panels() * kPanel * columns_;
    std::copy_n(other.values_.data(), size, values_.reserve(size));
  }

  Index columns() const { return columns_; }
  Index panels() const { return ceil_div(rows_, kPanel); }
  Index height(Index p) const { return panel_height<T>(rows_, p); }
  Vectors<T> panel(Index p) const {
    return {values_.data() + p * kPanel * columns_, columns_, kPanel};
  }
  T& operator()(Index row, Index column) const { return panel(row / kPanel)[column][row % kPanel]; }

  // column = scale · values
  void set_column(Index column, const double* values, double scale = 1) const {
    for (Index p = 0; p < panels(); ++p) {
      const Index size = std::min(kPanel, rows_ - p * kPanel);
      Span<T>(panel(p)[column], size) =
          (scale * ConstSpan<double>(values + p * kPanel, size)).template cast<T>();
    }
  }

 private:
  Index rows_ = 0, columns_ = 0;
  Buffer<T> values_;
};

// out (=, += or -=) left · rightᵀ, for two panels with as many columns.
template <class T>
void multiply_panels(Vectors<T> out, Into mode, Vectors<const T> left, Vectors<const T> right,
                     Index height);

// A symmetric matrix's lower triangle in panels, and after `factor` its Cholesky factor L. Beside
// Eigen's LLT it takes half the memory, uses threads, can be interrupted, and is up to twice as
// quick on one thread; benchmarks/cholesky.cpp measures it.
template <class T>
class Cholesky {
 public:
  using Column = Eigen::Matrix<T, Eigen::Dynamic, 1>;

  // Sets the size and every entry to zero.
  void reset(Index size);

  Index size() const { return size_; }
  Index panels() const { return ceil_div(size_, kPanel); }
  Index height(Index p) const { return panel_height<T>(size_, p); }
  Vectors<T> panel(Index p) const {
    return {values_.data() + p * (p + 1) / 2 * kPanel * kPanel, std::min(size_, (p + 1) * kPanel),
            kPanel};
  }
  // The columns of panel `p` that face the rows of panel `q`, for q ≤ p.
  Vectors<T> block(Index p, Index q) const {
    return panel(p).slice(q * kPanel, std::min(kPanel, size_ - q * kPanel));
  }
  T& operator()(Index row, Index column) const { return panel(row / kPanel)[column][row % kPanel]; }

  // Fills a column from the diagonal down.
  void set_column(Index column, const double* values);

  // Adds or subtracts factor · factorᵀ.
  void update(Into mode, const Panels<T>& factor, Team& team);

  // Returns false if the matrix is not positive definite. Without a team it uses the calling
  // thread.
  bool factor(Team* team = nullptr);

  // x ← L⁻¹x and x ← L⁻ᵀx. The vector is padded with zeros to whole panels.
  void solve_lower(Column& x) const;
  void solve_upper(Column& x) const;
  Column padded(const Eigen::Ref<const Vector>& x) const;

  // Replaces each row x of a panel by L⁻¹x. The columns before panel `first` must be zero.
  void whiten(Vectors<T> rows, Index height, Index first = 0) const;

  // Fills `rows` with the columns of L⁻¹ that belong to panel `p`. Their squared lengths are the
  // diagonal of the matrix's inverse.
  void inverse_rows(Index p, Panels<T>& rows) const;

  Matrix dense() const;

 private:
  bool eliminate(Vectors<T> rows, Index height, Index first, Index q, bool diagonal) const;

  Index size_ = 0;
  Buffer<T> values_;
};

// The squared length of each row of a matrix of one panel.
template <class T>
Eigen::Matrix<double, kPanel, 1> squared_lengths(const Panels<T>& rows) {
  Eigen::Array<T, kPanel, 1> sums = sums.Zero();
  for (Index k = 0; k < rows.columns(); ++k) sums += sums.Map(rows.panel(0)[k]).square();
  return sums.template cast<double>();
}

}  // namespace fmlm
