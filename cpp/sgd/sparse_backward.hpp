#pragma once

#include <cstdint>

#include "compute/simd.hpp"

// Backward passes that skip the zeros which pooling, ReLU and dropout leave in a gradient.

namespace fmlm {

// out += scale · sparse · dense, for row-major matrices of (rows × inner) and (inner × columns).
void add_sparse_product(float* out, float scale, const float* sparse, const float* dense,
                        Index rows, Index inner, Index columns);

// An unpadded convolution of stride 1, then a max pool. All arrays are contiguous.
struct PooledConvolution {
  Index images, height, width, channels;       // the inputs' shape
  Index filters, kernel_height, kernel_width;  // the kernels' shape, which ends in `channels`
  Index pooled_height, pooled_width;           // the outputs' are (images, these two, filters)

  Index map_width() const { return width - kernel_width + 1; }
  Index map_size() const { return (height - kernel_height + 1) * map_width(); }

  // Finds the gradients of the inputs and of the kernels from the outputs'. `winners` says where in
  // its map each output came from. Only those places have a gradient, and ReLU or dropout leaves
  // most of them none, so this does about a tenth of the work of a dense backward pass.
  void backward(const float* inputs, const float* kernels, const std::int64_t* winners,
                const float* output_gradient, float* input_gradient, float* kernel_gradient) const;
};

}  // namespace fmlm
