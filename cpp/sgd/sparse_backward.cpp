#include "sgd/sparse_backward.hpp"

#include <span>
#include <vector>

namespace fmlm {
namespace {

// A gradient that is not zero, and where the values that it multiplies begin.
struct Term {
  Index corner;
  float gradient;
};

// The product rule for kCount registers of one kernel, which stay in place while its terms pass.
template <class P, int kCount>
inline void add_terms(std::span<const Term> terms, const float* x, const float* w, float* dx,
                      float* dw) {
  constexpr Index kSize = sizeof(P) / sizeof(float);
  P kernel[kCount], sums[kCount];
  FMLM_UNROLL
  for (int i = 0; i < kCount; ++i) {
    kernel[i] = simd::ploadu<P>(w + i * kSize);
    sums[i] = simd::ploadu<P>(dw + i * kSize);
  }
  for (const Term term : terms) {
    const P gradient = simd::pset1<P>(term.gradient);
    FMLM_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Index at = term.corner + i * kSize;
      sums[i] = simd::pmadd(gradient, simd::ploadu<P>(x + at), sums[i]);
      simd::pstoreu(dx + at, simd::pmadd(gradient, kernel[i], simd::ploadu<P>(dx + at)));
    }
  }
  FMLM_UNROLL
  for (int i = 0; i < kCount; ++i) simd::pstoreu(dw + i * kSize, sums[i]);
}

// out += Σ gradient · in[corner], for kCount registers.
template <class P, int kCount>
inline void add_scaled(std::span<const Term> terms, const float* in, float* out) {
  constexpr Index kSize = sizeof(P) / sizeof(float);
  P sums[kCount];
  FMLM_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i] = simd::ploadu<P>(out + i * kSize);
  for (const Term term : terms) {
    const P gradient = simd::pset1<P>(term.gradient);
    FMLM_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums[i] = simd::pmadd(gradient, simd::ploadu<P>(in + term.corner + i * kSize), sums[i]);
    }
  }
  FMLM_UNROLL
  for (int i = 0; i < kCount; ++i) simd::pstoreu(out + i * kSize, sums[i]);
}

// Covers [0, length) with the widest pieces that fit.
template <class Add>
inline void cover(Index length, Add add) {
  constexpr Index kSize = kLanes<float>;
  Index i = 0;
  for (; i + 6 * kSize <= length; i += 6 * kSize) add.template operator()<Packet<float>, 6>(i);
  for (; i + kSize <= length; i += kSize) add.template operator()<Packet<float>, 1>(i);
  for (; i < length; ++i) add.template operator()<float, 1>(i);
}

}  // namespace

void add_sparse_product(float* out, float scale, const float* sparse, const float* dense,
                        Index rows, Index inner, Index columns) {
  std::vector<Term> terms(rows * inner);
  std::vector<Index> starts(rows + 1);  // of each row's terms
  for (Index r = 0, count = 0; r < rows; starts[++r] = count) {
    for (Index i = 0; i < inner; ++i, ++sparse) {
      terms[count] = {i * columns, scale * *sparse};
      count += *sparse != 0;
    }
  }
  // A block of the dense matrix stays in the second-level cache while all rows use it.
  const Index block = round_up((64 << 10) / (inner + 1) + 1, 96);
  for (Index first = 0; first < columns; first += block) {
    for (Index r = 0; r < rows; ++r) {
      const std::span<const Term> own(terms.data() + starts[r], starts[r + 1] - starts[r]);
      if (own.empty()) continue;
      cover(std::min(block, columns - first), [&]<class P, int kCount>(Index i) {
        add_scaled<P, kCount>(own, dense + first + i, out + r * columns + first + i);
      });
    }
  }
}

void PooledConvolution::backward(const float* inputs, const float* kernels,
                                 const std::int64_t* winners, const float* output_gradient,
                                 float* input_gradient, float* kernel_gradient) const {
  const Index row = width * channels, image = height * row, band = pooled_width * filters;
  const Index kernel_row = kernel_width * channels, kernel = kernel_height * kernel_row;
  std::vector<Index> corners(map_size());  // where the inputs under each place of a map begin
  for (Index place = 0; place < map_size(); ++place) {
    corners[place] = place / map_width() * row + place % map_width() * channels;
  }
  std::vector<Term> terms(band);
  std::vector<Index> starts(filters + 1);  // of each filter's terms

  std::fill_n(kernel_gradient, filters * kernel, 0.f);
  for (Index n = 0; n < images; ++n, inputs += image, input_gradient += image) {
    std::fill_n(input_gradient, image, 0.f);
    // One row of outputs at a time, filter by filter: its inputs stay in the first-level cache.
    for (Index y = 0; y < pooled_height; ++y, winners += band, output_gradient += band) {
      Index count = 0;
      for (Index f = 0; f < filters; starts[++f] = count) {
        for (Index output = f; output < band; output += filters) {
          terms[count] = {corners.at(winners[output]), output_gradient[output]};
          count += output_gradient[output] != 0;  // a branch here could not be predicted
        }
      }
      for (Index f = 0; f < filters; ++f) {
        const std::span<const Term> own(terms.data() + starts[f], starts[f + 1] - starts[f]);
        for (Index r = 0; r < kernel_height && !own.empty(); ++r) {
          const Index x = r * row, w = f * kernel + r * kernel_row;
          cover(kernel_row, [&]<class P, int kCount>(Index i) {
            add_terms<P, kCount>(own, inputs + x + i, kernels + w + i, input_gradient + x + i,
                                 kernel_gradient + w + i);
          });
        }
      }
    }
  }
}

}  // namespace fmlm
