#include "curves/curvature.hpp"

#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <algorithm>
#include <cmath>

namespace fmlm::curves {
namespace {

// A column is taken to depend on others if less than this share of its norm is its own.
constexpr double kDependent = 1e-14;

// Replaces A with the square R of A = QR. If asked, `basis` becomes the thin Q.
void triangularize(Matrix& a, Matrix* basis = nullptr) {
  const Index n = a.cols();
  const Eigen::HouseholderQR<Eigen::Ref<Matrix>> qr(a);
  if (basis) {
    basis->setIdentity(a.rows(), n);
    Vector work(n);
    for (Index j = n - 1; j >= 0; --j) {
      basis->bottomRightCorner(a.rows() - j, n - j)
          .applyHouseholderOnTheLeft(a.col(j).tail(a.rows() - j - 1), qr.hCoeffs()[j], work.data());
    }
  }
  Matrix triangle = a.topRows(n).triangularView<Eigen::Upper>();
  a.swap(triangle);
}

// In place, on the lower triangle. Eigen's own has too much overhead for a handful of parameters.
bool factor_in_place(Matrix& a) {
  const Index n = a.cols();
  if (n > 24) return Eigen::LLT<Eigen::Ref<Matrix>>(a).info() == Eigen::Success;
  for (Index j = 0; j < n; ++j) {
    if (!(a(j, j) > 0)) return false;
    const double inverse = 1 / std::sqrt(a(j, j));
    for (Index i = j; i < n; ++i) {
      a(i, j) *= inverse;
      for (Index k = j + 1; k <= i; ++k) a(i, k) -= a(i, j) * a(k, j);
    }
  }
  return true;
}

}  // namespace

void Curvature::build(const Jacobian& jacobian, const Vector& v, Vector& gradient, Team& team) {
  jacobian_ = &jacobian;
  has_root_ = wide_ = jacobian.rows() < jacobian.cols();
  if (wide_) {
    jacobian.copy_to(root_);
    jacobian.transposed_product(v, gradient);
    norms_ = root_.colwise().norm();
  } else {
    jacobian.normal_equations(v, gram_, gradient, team);
    norms_ = gram_.diagonal().cwiseSqrt();
  }
}

void Curvature::product(const Vector& p, Vector& out) {
  if (has_root_) {
    image_.noalias() = root_ * p;
    out.noalias() = root_.transpose() * image_;
  } else {
    out.noalias() = gram_ * p;
  }
}

double Curvature::quadratic(const Vector& p) {
  if (has_root_) return (image_.noalias() = root_ * p).squaredNorm();
  double sum = 0;
  for (Index j = 0; j < p.size(); ++j) sum += p[j] * gram_.col(j).dot(p);
  return sum;
}

void Curvature::restrict(const std::vector<Index>& free, const Vector& scale, double safe) {
  free_ = free;
  inverse_scale_.resize(std::ssize(free));
  for (Index k = 0; k < std::ssize(free); ++k) inverse_scale_[k] = 1 / scale[free[k]];
  damping_ = 0;
  use_basis_ = use_root_ = false;
  if (free.empty() || !wide_) {
    if (cholesky(0, safe)) return;
  }
  prepare_root();
  damping_ = -1;
  factor(0);
}

bool Curvature::cholesky(double damping, double safe) {
  const Index size = std::ssize(free_);
  lower_.resize(size, size);
  work_.resize(size);
  for (Index j = 0; j < size; ++j) {
    for (Index i = j; i < size; ++i) {
      lower_(i, j) = gram_(free_[i], free_[j]) * inverse_scale_[i] * inverse_scale_[j];
    }
    work_[j] = lower_(j, j) += damping + (use_root_ ? ridge_[j] : 0);
  }
  if (!factor_in_place(lower_)) return false;
  inverse_diagonal_.resize(size);
  double least = 1;
  for (Index j = 0; j < size; ++j) {
    inverse_diagonal_[j] = 1 / lower_(j, j);
    least = std::min(least, lower_(j, j) * lower_(j, j) / work_[j]);
  }
  if (damping == 0 && !use_root_) independence_ = least;
  return least > safe;
}

void Curvature::prepare_root() {
  if (!has_root_) {
    jacobian_->copy_to(root_);
    triangularize(root_);
  }
  has_root_ = use_root_ = true;
  const Index size = std::ssize(free_);
  free_root_.resize(root_.rows(), size);
  for (Index k = 0; k < size; ++k) free_root_.col(k) = root_.col(free_[k]) * inverse_scale_[k];
  use_basis_ = size > root_.rows();
  if (use_basis_) {
    free_root_.transposeInPlace();
    triangularize(free_root_, &basis_);
    free_root_.transposeInPlace();
  }
  if (wide_ || size < root_.cols()) triangularize(free_root_);

  ridge_.resize(free_root_.cols());
  independence_ = 1;
  for (Index k = 0; k < ridge_.size(); ++k) {
    const double norm = free_root_.col(k).norm();
    const double own = norm > 0 ? std::abs(free_root_(k, k)) / norm : 0;
    ridge_[k] = own > kDependent ? 0 : norm > 0 ? norm * norm : 1;
    independence_ = std::min(independence_, own * own);
  }
}

Index Curvature::dependent() const {
  for (Index k = 0; use_root_ && k < ridge_.size(); ++k) {
    if (ridge_[k] > 0) return free_[k];
  }
  return -1;
}

void Curvature::factor(double damping) {
  if (damping == damping_) return;
  damping_ = damping;
  if (free_.empty() || (!wide_ && cholesky(damping, use_root_ ? 1e-6 : 0))) return;
  if (!use_root_) prepare_root();
  const Index size = free_root_.cols();
  Matrix stacked = Matrix::Zero(2 * size, size);
  stacked.topRows(size) = free_root_;
  stacked.bottomRows(size).diagonal() = (ridge_.array() + damping).sqrt();
  triangularize(stacked);
  lower_ = stacked.transpose();
  inverse_diagonal_ = lower_.diagonal().cwiseInverse();
}

void Curvature::forward_substitute(const Vector& b) {
  work_.resize(std::ssize(free_));
  for (Index k = 0; k < work_.size(); ++k) work_[k] = b[free_[k]] * inverse_scale_[k];
  if (use_basis_) work_ = basis_.transpose() * work_;
  for (Index j = 0, size = work_.size(); j < size; ++j) {
    const double value = work_[j] *= inverse_diagonal_[j];
    for (Index i = j + 1; i < size; ++i) work_[i] -= lower_(i, j) * value;
  }
}

double Curvature::inverse_quadratic(const Vector& b) {
  forward_substitute(b);
  return work_.squaredNorm();
}

void Curvature::solve(Vector& b) {
  forward_substitute(b);
  for (Index size = work_.size(), j = size - 1; j >= 0; --j) {
    double value = work_[j];
    for (Index i = size - 1; i > j; --i) value -= lower_(i, j) * work_[i];
    work_[j] = value * inverse_diagonal_[j];
  }
  if (use_basis_) work_ = basis_ * work_;
  b.setZero();
  for (Index k = 0; k < work_.size(); ++k) b[free_[k]] = work_[k] * inverse_scale_[k];
}

}  // namespace fmlm::curves
