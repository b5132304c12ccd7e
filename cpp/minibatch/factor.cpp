#include "minibatch/factor.hpp"

namespace fmlm {
namespace {

constexpr Index kWidestBlock = 576;
constexpr double kRounding = 1e-5;  // the share of the diagonal that float32 needs added to it

}  // namespace

Factor::Factor(Index size)
    : size_(size), width_(round_up(ceil_div(size, ceil_div(size, kWidestBlock)), 16)) {
  for (Index first = 0; first < size; first += width_) {
    const Index count = std::min(width_, size - first), stride = padded_stride<float>(count);
    blocks_.push_back({first, count, stride, Matrix::Zero(count, count), {}});
    blocks_.back().inverse.zeroed(count * stride);
  }
}

void Factor::fade(double keep) {
  for (Block& block : blocks_) block.mean *= keep;
}

void Factor::add(Vectors<const float> values, Index length, double gain) {
  constexpr Index kRows = 2 * kLeftGroup;
  Matrix dots(kRows, width_);
  for (Block& block : blocks_) {
    for (Index i = 0; i < block.size; i += kRows) {
      const Index rows = std::min(kRows, block.size - i), columns = block.size - i;
      dots.setZero();
      add_dots<float>({dots.data(), width_, 1}, values.slice(block.first + i, rows),
                      values.slice(block.first + i, columns), length);
      block.mean.block(i, i, rows, columns) += gain * dots.topLeftCorner(rows, columns);
    }
  }
}

double Factor::mean_diagonal() const {
  double trace = 0;
  for (const Block& block : blocks_) trace += block.mean.trace();
  return trace / double(size_);
}

void Factor::invert(const Vector& shift) {
  const FlushSubnormals flush;
  for (Block& block : blocks_) {
    // After an overflow, the last inverse stays and the mean starts again.
    if (!block.mean.allFinite()) block.mean.setZero();
    bool factored = false;
    for (double rounding = kRounding; !factored && rounding < 1; rounding *= 30) {
      cholesky_.reset(block.size);
      for (Index i = 0; i < block.size; ++i) {
        cholesky_.set_column(i, &block.mean(i, i));
        cholesky_(i, i) = float(block.mean(i, i) * (1 + rounding) + shift[block.first + i]);
      }
      factored = cholesky_.factor();
    }
    if (!factored) continue;
    panels_.resize(std::max<Index>(std::ssize(panels_), cholesky_.panels()));
    for (Index p = 0; p < cholesky_.panels(); ++p) cholesky_.inverse_rows(p, panels_[p]);
    // The inverse is L⁻ᵀL⁻¹, and a panel's columns before its own are zero.
    for (Index p = 0; p < cholesky_.panels(); ++p) {
      for (Index q = 0; q < cholesky_.panels(); ++q) {
        const Index first = std::max(p, q) * kPanel, count = block.size - first;
        const Index rows = std::min(kPanel, block.size - q * kPanel);
        multiply_panels<float>(block.rows().slice(q * kPanel, rows).from_row(p * kPanel),
                               Into::kAssign, panels_[p].panel(0).slice(first, count),
                               panels_[q].panel(0).slice(first, count), cholesky_.height(p));
      }
    }
  }
}

double Factor::determined() const { return mean().cwiseProduct(inverse()).sum(); }

void Factor::apply_along(Vectors<float> out, Vectors<const float> in) const {
  for (const Block& block : blocks_) {
    combine<float>(out.from_row(block.first), Into::kAssign, block.rows(),
                   {in.data + block.first, 1, in.stride}, round_up(block.size, kLanes<float>));
  }
}

void Factor::apply_across(Vectors<float> out, Index first, Vectors<const float> in,
                          Index length) const {
  const Block& block = blocks_[first / width_];
  combine<float>(out, Into::kAssign, in.slice(block.first, block.size),
                 {block.rows()[first - block.first], 1, block.stride}, length);
}

Matrix Factor::mean() const {
  Matrix result = Matrix::Zero(size_, size_);
  for (const Block& block : blocks_) {
    result.block(block.first, block.first, block.size, block.size) =
        block.mean.selfadjointView<Eigen::Upper>();
  }
  return result;
}

Matrix Factor::inverse() const {
  Matrix result = Matrix::Zero(size_, size_);
  for (const Block& block : blocks_) {
    for (Index i = 0; i < block.size; ++i) {
      std::copy_n(block.rows()[i], block.size, &result(block.first + i, block.first));
    }
  }
  return result;
}

}  // namespace fmlm
