#include "curves/jacobian.hpp"

#include <algorithm>
#include <vector>

#if defined(__GNUC__)
// Raised by any packet type as a template argument; Eigen's own headers turn it off too.
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif

namespace fmlm::curves {
namespace {

constexpr Index kBorrowFrom = 1 << 15;  // entries
constexpr Index kTileRows = 256;
// The sum is split the same way for any number of threads, so that its bits do not depend on it.
constexpr Index kMaxParts = 16;
constexpr double kProductsPerPart = 4e6;

}  // namespace

Eigen::Map<const Matrix> Jacobian::stored() const {
  return {view_.data, view_.row_major ? cols() : rows(), view_.row_major ? rows() : cols()};
}

void Jacobian::assign(MatrixView view) {
  view_ = view;
  if (rows() * cols() < kBorrowFrom) own();
}

Matrix& Jacobian::overwrite(Index rows, Index cols) {
  own_.resize(rows, cols);
  view_ = {own_.data(), rows, cols, false};
  return own_;
}

Matrix& Jacobian::own() {
  if (borrowed()) copy_to(own_);
  return overwrite(rows(), cols());
}

void Jacobian::copy_to(Matrix& out) const {
  if (!view_.row_major) {
    out = stored();
    return;
  }
  out.resize(rows(), cols());
  for (Index first = 0; first < rows(); first += 64) {
    const Index count = std::min<Index>(64, rows() - first);
    out.middleRows(first, count) = stored().middleCols(first, count).transpose();
  }
}

void Jacobian::add_product(const Vector& v, Vector& out) const {
  if (view_.row_major) {
    out.noalias() += stored().transpose() * v;
  } else {
    out.noalias() += stored() * v;
  }
}

void Jacobian::transposed_product(const Vector& v, Vector& out) const {
  if (view_.row_major) {
    out.noalias() = stored() * v;
  } else {
    out.noalias() = stored().transpose() * v;
  }
}

// Copies rows of J into the columns of `tile`, each padded with zeros to `length`.
void Jacobian::pack(Index first, Index count, Index length, Vectors<double> tile) const {
  const Index n = cols();
  Index done = 0;
  if (view_.row_major) {
    constexpr Index kSide = kLanes<double>;
    done = n - n % kSide;
    const Index whole = count - count % kSide;
    for (Index i = 0; i < whole; i += kSide) {
      for (Index j = 0; j < done; j += kSide) {
        simd::PacketBlock<Packet<double>, kSide> block;
        FMLM_UNROLL for (Index k = 0; k < kSide; ++k) {
          block.packet[k] = simd::ploadu<Packet<double>>(view_.data + (first + i + k) * n + j);
        }
        simd::ptranspose(block);
        FMLM_UNROLL for (Index k = 0; k < kSide; ++k) {
          simd::pstoreu(tile[j + k] + i, block.packet[k]);
        }
      }
    }
    for (Index j = 0; j < n; ++j) {
      for (Index i = j < done ? whole : 0; i < count; ++i) tile[j][i] = stored()(j, first + i);
    }
  }
  for (Index j = 0; j < n; ++j) {
    if (!view_.row_major) std::copy_n(view_.data + j * rows() + first, count, tile[j]);
    std::fill(tile[j] + count, tile[j] + length, 0.0);
  }
}

// Adds the products of [J v] with itself over some rows, to the lower triangle of `sums`.
void Jacobian::add_products(const Vector& v, Index first, Index end, Buffer<double>& memory,
                            Matrix& sums) const {
  const Index n = cols(), stride = padded_stride<double>(kTileRows);
  const Vectors<double> tile{memory.reserve((n + 1) * stride), n + 1, stride};
  const Strided<double> totals{sums.data(), n + 1, 1};
  for (; first < end; first += kTileRows) {
    const Index count = std::min(kTileRows, end - first), length = round_up(count, kLanes<double>);
    pack(first, count, length, tile);
    std::fill(std::copy_n(v.data() + first, count, tile[n]), tile[n] + length, 0.0);
    for (Index j = 0; j < n; j += kLeftGroup) {
      add_dots<double>(totals.at(j, j), tile.slice(j, std::min<Index>(kLeftGroup, n - j)),
                       tile.slice(j, n + 1 - j), length);
    }
  }
}

void Jacobian::normal_equations(const Vector& v, Matrix& gram, Vector& gradient, Team& team) const {
  const Index n = cols();
  gram.resize(n, n);
  gradient.resize(n);
  if (!borrowed() && n <= 12 && rows() * n < kBorrowFrom) {
    for (Index j = 0; j < n; ++j) {
      gradient[j] = own_.col(j).dot(v);
      for (Index i = j; i < n; ++i) gram(i, j) = gram(j, i) = own_.col(i).dot(own_.col(j));
    }
    return;
  }

  // Each part has sums of its own, since BLAS threads left spinning by the user's function can keep
  // one of ours off its core, and the others must not wait for it. They take less memory than J.
  const double products = double(rows()) * double(n) * double(n);
  const Index most = std::min({rows() / kTileRows, rows() / (4 * n), kMaxParts});
  std::vector<Matrix> parts(std::max<Index>(1, std::min(Index(products / kProductsPerPart), most)));
  std::vector<Buffer<double>> memory(team.size());
  team.run(std::ssize(parts), [&](Index part, int worker) {
    const auto edge = [&](Index k) { return rows() * k / std::ssize(parts); };
    add_products(v, edge(part), edge(part + 1), memory[worker], parts[part].setZero(n + 1, n + 1));
  });
  Matrix& sums = parts[0];
  for (Index k = 1; k < std::ssize(parts); ++k) sums += parts[k];
  // The user's function runs next, perhaps on threads of its own, and may fork.
  team.disband();
  gram = sums.topLeftCorner(n, n).selfadjointView<Eigen::Lower>();
  gradient = sums.row(n).head(n);
}

}  // namespace fmlm::curves
