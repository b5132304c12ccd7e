#pragma once

#include <Eigen/Core>

#include "compute/products.hpp"

namespace fmlm::curves {

// Column-major, unlike the networks' matrices: differences fill one column at a time.
using Matrix = Eigen::MatrixXd;

// A contiguous matrix in someone else's memory.
struct MatrixView {
  const double* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  bool row_major = false;
};

// A dense Jacobian. A large one is read where the user's function left it, in either order.
class Jacobian {
 public:
  Index rows() const { return view_.rows; }
  Index cols() const { return view_.cols; }
  bool borrowed() const { return view_.data != own_.data(); }

  void assign(MatrixView view);
  // Storage of this shape for the caller to fill.
  Matrix& overwrite(Index rows, Index cols);
  // The entries, copied first if they were borrowed.
  Matrix& own();
  void copy_to(Matrix& out) const;

  // out += J v
  void add_product(const Vector& v, Vector& out) const;
  // out = Jᵀ v
  void transposed_product(const Vector& v, Vector& out) const;
  // gram = JᵀJ and gradient = Jᵀ v, in one pass over the entries.
  void normal_equations(const Vector& v, Matrix& gram, Vector& gradient, Team& team) const;

 private:
  // The memory as a column-major matrix: J, or Jᵀ if J is row-major.
  Eigen::Map<const Matrix> stored() const;
  void pack(Index first, Index count, Index length, Vectors<double> tile) const;
  void add_products(const Vector& v, Index first, Index end, Buffer<double>& memory,
                    Matrix& sums) const;

  MatrixView view_;
  Matrix own_;
};

}  // namespace fmlm::curves
