#include <pybind11/numpy.h>

#include <optional>

#include "bindings/bindings.hpp"
#include "bindings/curve_arguments.hpp"
#include "curves/fitter.hpp"

namespace fmlm::curves {
namespace {

// Whether both are plain, contiguous float64 arrays of finite numbers, and y is a vector with
// entries.
bool finite_vectors(py::handle x, py::handle y) {
  for (const py::handle each : {x, y}) {
    if (!is_plain_array(each)) return false;
    const auto array = py::reinterpret_borrow<Array>(each);
    if (!std::isfinite(entries(array).sum())) return false;
  }
  const auto target = py::reinterpret_borrow<Array>(y);
  return target.ndim() == 1 && target.size() > 0;
}

Bounds read_bounds(py::handle bounds, Index n) {
  if (bounds.is_none()) return {Vector::Constant(n, -kInfinity), Vector::Constant(n, kInfinity)};
  const auto pair = bounds.cast<py::tuple>();
  return {vector_or_empty(pair[0]), vector_or_empty(pair[1])};
}

py::object export_jacobian(Jacobian& jacobian, PythonModel& model) {
  if (jacobian.borrowed()) {
    if (py::object array = model.release_jacobian()) return array;
  }
  return py::array_t<double, py::array::f_style>({jacobian.rows(), jacobian.cols()},
                                                 jacobian.own().data());
}

py::tuple fit_residuals(py::handle function, py::handle prefetch, py::handle jacobian,
                        const Array& start, py::handle bounds, const py::tuple& fields,
                        py::handle target, py::handle whitening, py::handle describe,
                        py::handle hints, py::handle absolute_sigma, bool want_jacobian,
                        py::handle callback, py::handle count_threads) {
  const Index n = start.size();
  const Settings settings = read_settings(fields);
  Observations observations{vector_or_empty(target), {}, {}};
  const Index size = observations.target.size();
  if (!whitening.is_none()) {
    const auto array = whitening.cast<Array>();
    if (array.ndim() == 2) {
      observations.covariance_factor =
          Eigen::Map<const Matrix>(array.data(), size, size).transpose();
    } else {
      observations.weights = entries(array);
    }
  }

  PythonModel model(function, jacobian, size > 1 ? size : 0);
  if (!prefetch.is_none()) model.prefetcher = py::reinterpret_borrow<py::object>(prefetch);
  // Counting the cores takes an import, which a fit of a few parameters would never repay.
  Team team(n > 32 ? count_threads(py::none()).cast<int>() : 1, check_signals);
  model.poll = [&] { team.poll(); };
  Fitter fit(model, settings, team);
  LazySurvey survey(describe, model.poll);
  if (!describe.is_none()) fit.survey = [&]() -> const Survey& { return survey.of_row(-1); };
  const bool guessed = !hints.is_none();
  if (guessed) {
    for (const py::handle j : hints) fit.hints.push_back(j.cast<Index>());
  }
  fit.observations = std::move(observations);
  fit.bounds = read_bounds(bounds, n);

  std::function<bool()> on_step;
  if (!callback.is_none()) {
    on_step = [&] {
      py::gil_scoped_acquire gil;
      Attempt& now = fit.result();
      return callback(to_array(now.x()), to_array(now.fit().residuals()), now.fit().cost(),
                      fit.counts().steps, fit.counts().evaluations)
          .cast<bool>();
    };
  }

  py::object covariance = py::none(), slopes = py::none(), gradient = py::none();
  Status status;
  {
    std::optional<py::gil_scoped_release> released;
    if (model.compiled() || n > 32) released.emplace();
    status = fit.run(entries(start), guessed, on_step);
  }
  Attempt& result = fit.result();
  const bool runaway = status == Status::kRunaway;
  bool determined = false;
  if (!absolute_sigma.is_none() && (status > Status::kBudgetSpent || runaway)) {
    Array matrix({n, n});
    determined = fit.covariance(absolute_sigma.cast<bool>(), matrix.mutable_data());
    covariance = matrix;
  }
  if (want_jacobian && (status >= Status::kCallback || runaway)) {
    slopes = export_jacobian(result.final_jacobian(), model);
    gradient = to_array(result.gradient());
  }
  const Fitter::Counts counts = fit.counts();
  return py::make_tuple(int(status), to_array(result.x()), to_array(result.fit().residuals()),
                        result.fit().cost(), fit.first_cost(), counts.evaluations, counts.calls,
                        counts.jacobians, covariance, determined, slopes, gradient, fit.culprit(),
                        runaway && fit.leaves_noise());
}

}  // namespace
}  // namespace fmlm::curves

namespace fmlm {

void bind_curves(py::module_& module) {
  py::register_local_exception<curves::JacobianNotDense>(module, "JacobianNotDense",
                                                         PyExc_ValueError);
  py::register_local_exception<curves::JacobianShapeError>(module, "JacobianShapeError",
                                                           PyExc_ValueError);
  module.def("finite_vectors", &curves::finite_vectors);
  module.def("fit_residuals", &curves::fit_residuals);
  bind_batches(module);
}

}  // namespace fmlm
