#include <pybind11/numpy.h>

#include "bindings/bindings.hpp"
#include "sgd/minibatch.hpp"
#include "sgd/sparse_backward.hpp"

namespace fmlm {
namespace {

using namespace py::literals;
using Floats = py::array_t<float, py::array::c_style>;
using Indices = py::array_t<std::int64_t, py::array::c_style>;

void check(const Architecture& network, const Loss& loss, const Floats& weights, const Rows& rows) {
  const Index targets = loss.target_columns(network.outputs());
  if (weights.size() != network.weights || rows.inputs.columns != network.inputs() ||
      rows.targets.columns != targets || rows.count == 0) {
    throw py::value_error("the weights or the rows do not fit the network");
  }
}

std::pair<double, double> descend_in_place(const Architecture& network, const Loss& loss,
                                           Floats weights, const Rows& rows, Index batch_size,
                                           double rate) {
  check(network, loss, weights, rows);
  if (batch_size < 1) throw py::value_error("a batch needs at least one row");
  float* values = weights.mutable_data();
  py::gil_scoped_release release;
  Team team(1, check_signals);
  const Score result = descend(network, loss, values, rows, batch_size, rate, team);
  return {result.loss, result.accuracy};
}

std::pair<double, double> score_rows(const Architecture& network, const Loss& loss,
                                     const Floats& weights, const Rows& rows) {
  check(network, loss, weights, rows);
  py::gil_scoped_release release;
  Team team(1, check_signals);
  const Score result = score(network, loss, weights.data(), rows, team);
  return {result.loss, result.accuracy};
}

void add_product(Floats out, float scale, const Floats& sparse, const Floats& dense) {
  if (out.ndim() != 2 || sparse.ndim() != 2 || dense.ndim() != 2 ||
      out.shape(0) != sparse.shape(0) || sparse.shape(1) != dense.shape(0) ||
      dense.shape(1) != out.shape(1)) {
    throw py::value_error("the matrices do not fit one product");
  }
  float* values = out.mutable_data();
  py::gil_scoped_release release;
  add_sparse_product(values, scale, sparse.data(), dense.data(), out.shape(0), dense.shape(0),
                     out.shape(1));
}

bool same_shape(const py::array& first, const py::array& second) {
  return first.ndim() == 4 && second.ndim() == 4 &&
         std::equal(first.shape(), first.shape() + 4, second.shape());
}

void pooled_convolution_backward(const Floats& inputs, const Floats& kernels,
                                 const Indices& winners, const Floats& output_gradient,
                                 Floats input_gradient, Floats kernel_gradient) {
  if (!same_shape(inputs, input_gradient) || !same_shape(kernels, kernel_gradient) ||
      !same_shape(winners, output_gradient) || winners.shape(0) != inputs.shape(0) ||
      winners.shape(3) != kernels.shape(0) || kernels.shape(1) > inputs.shape(1) ||
      kernels.shape(2) > inputs.shape(2) || kernels.shape(3) != inputs.shape(3)) {
    throw py::value_error("the arrays do not fit one convolution");
  }
  const PooledConvolution layer{inputs.shape(0),  inputs.shape(1),  inputs.shape(2),
                                inputs.shape(3),  kernels.shape(0), kernels.shape(1),
                                kernels.shape(2), winners.shape(1), winners.shape(2)};
  float *to_inputs = input_gradient.mutable_data(), *to_kernels = kernel_gradient.mutable_data();
  py::gil_scoped_release release;
  layer.backward(inputs.data(), kernels.data(), winners.data(), output_gradient.data(), to_inputs,
                 to_kernels);
}

}  // namespace

void bind_sgd(py::module_& module) {
  // An array that is written to must not be a converted copy.
  module.def("descend", descend_in_place, "network"_a, "loss"_a, "weights"_a.noconvert(), "rows"_a,
             "batch_size"_a, "rate"_a);
  module.def("score", score_rows);
  module.def("add_sparse_product", add_product, "out"_a.noconvert(), "scale"_a, "sparse"_a,
             "dense"_a);
  module.def("pooled_convolution_backward", pooled_convolution_backward, "inputs"_a, "kernels"_a,
             "winners"_a, "output_gradient"_a, "input_gradient"_a.noconvert(),
             "kernel_gradient"_a.noconvert());
}

}  // namespace fmlm
