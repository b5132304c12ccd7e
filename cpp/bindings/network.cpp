#include <pybind11/eigen.h>
#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "network/inference.hpp"
#include "network/loss.hpp"
#include "network/neighbours.hpp"

namespace fmlm {
namespace {

using namespace py::literals;
using Indices = py::array_t<std::int64_t, py::array::c_style>;
using Weights = Eigen::Ref<const Vector>;

Table view(const std::optional<py::array>& array, Index rows, const Vector& center,
           const Vector& gain) {
  if (!array) return {};
  const bool float32 = py::isinstance<py::array_t<float>>(*array);
  if (!float32 && !py::isinstance<py::array_t<double>>(*array)) {
    throw py::type_error("a table must be float32 or float64");
  }
  const Index item = array->itemsize();
  if (array->ndim() != 2 || array->shape(0) != rows || array->shape(1) != center.size() ||
      gain.size() != center.size() || array->strides(0) % item || array->strides(1) % item) {
    throw py::value_error("a table must be an aligned matrix that fits its scaling");
  }
  return {array->data(), float32, center.size(), array->strides(0) / item, array->strides(1) / item,
          center,        gain};
}

Rows make_rows(const py::array& inputs, const Vector& input_center, const Vector& input_gain,
               const std::optional<py::array>& targets, const Vector& target_center,
               const Vector& target_gain, const std::optional<py::array>& weights,
               double weight_gain, const std::optional<Indices>& index) {
  const Index count = py::len(inputs);
  const auto release = [](py::object* arrays) {
    py::gil_scoped_acquire gil;
    delete arrays;
  };
  Rows rows{view(inputs, count, input_center, input_gain),
            view(targets, count, target_center, target_gain),
            view(weights, count, Vector::Zero(1), Vector::Constant(1, weight_gain)),
            index ? index->size() : count,
            index ? index->data() : nullptr,
            {new py::object(py::make_tuple(inputs, targets, weights, index)), release},
            weight_gain};
  if (index && !std::all_of(rows.index, rows.index + rows.count,
                            [&](std::int64_t row) { return row >= 0 && row < count; })) {
    throw py::index_error("a row number is out of range");
  }
  return rows;
}

// Runs one of the functions of inference.hpp into a new array.
template <class Fill>
py::array infer(const Architecture& network, const Weights& weights, const Rows& rows, int threads,
                py::array::ShapeContainer shape, Fill fill) {
  if (weights.size() != network.weights || rows.inputs.columns != network.inputs() ||
      rows.targets.columns) {
    throw py::value_error("the weights or the rows do not fit the network");
  }
  py::array_t<double> result(std::move(shape));
  double* out = result.mutable_data();
  {
    py::gil_scoped_release release;
    Team team(threads, check_signals);
    fill(network, weights.data(), rows, team, out);
  }
  return result;
}

}  // namespace

void bind_network(py::module_& module) {
  py::enum_<Activation>(module, "Activation")
      .value("identity", Activation::kIdentity)
      .value("tanh", Activation::kTanh)
      .value("logistic", Activation::kLogistic)
      .value("relu", Activation::kRelu)
      .value("softplus", Activation::kSoftplus);
  py::class_<Loss>(module, "Loss").def("divisor", &Loss::divisor);
  module.attr("SQUARED_ERROR") = py::cast(&squared_error(), py::return_value_policy::reference);
  module.attr("HUBER") = py::cast(&huber(), py::return_value_policy::reference);
  module.attr("CROSS_ENTROPY") = py::cast(&cross_entropy(), py::return_value_policy::reference);

  py::class_<Rows>(module, "Rows")
      .def(py::init(&make_rows), "inputs"_a, "input_center"_a, "input_gain"_a,
           "targets"_a = py::none(), "target_center"_a = Vector(), "target_gain"_a = Vector(),
           "weights"_a = py::none(), "weight_gain"_a = 1.0, "index"_a = py::none())
      .def("moments", &Rows::moments, "limit"_a = std::numeric_limits<double>::infinity(),
           ReleaseGil())
      .def(
          "find_neighbours",
          [](const Rows& rows, const Matrix& points, double radius, Index classes, int threads) {
            Team team(threads, check_signals);
            return find_neighbours(rows, points, radius, classes, team);
          },
          ReleaseGil());
  py::class_<Moments>(module, "Moments")
      .def_readonly("weight", &Moments::weight)
      .def_readonly("mean", &Moments::mean)
      .def_readonly("squares", &Moments::squares)
      .def_readonly("least", &Moments::least)
      .def_readonly("greatest", &Moments::greatest);
  py::class_<Neighbourhoods>(module, "Neighbourhoods")
      .def_readonly("weight", &Neighbourhoods::weight)
      .def_readonly("copies", &Neighbourhoods::copies)
      .def_readonly("sums", &Neighbourhoods::sums)
      .def_readonly("squares", &Neighbourhoods::squares)
      .def_readonly("distance", &Neighbourhoods::distance)
      .def_readonly("nearest", &Neighbourhoods::nearest);

  py::class_<Architecture>(module, "Architecture")
      .def(py::init<const std::vector<Index>&, const std::vector<Activation>&>())
      .def_property_readonly("pass_cost", &Architecture::pass_cost)
      .def("predict",
           [](const Architecture& network, const Weights& weights, const Rows& rows, int threads,
              const Vector& center, const Vector& scale) {
             if (center.size() != network.outputs() || scale.size() != network.outputs()) {
               throw py::value_error("the scaling does not fit the network");
             }
             return infer(network, weights, rows, threads, {rows.count, network.outputs()},
                          [&](auto& network, auto* weights, auto& rows, Team& team, double* out) {
                            predict(network, weights, rows, center, scale, team, out);
                          });
           })
      .def("input_jacobian",
           [](const Architecture& network, const Weights& weights, const Rows& rows, int threads) {
             return infer(network, weights, rows, threads,
                          {rows.count, network.outputs(), network.inputs()}, input_jacobian);
           })
      .def("weight_jacobian",
           [](const Architecture& network, const Weights& weights, const Rows& rows, int threads) {
             return infer(network, weights, rows, threads,
                          {network.outputs(), network.weights, rows.count}, weight_jacobian);
           });
}

}  // namespace fmlm
