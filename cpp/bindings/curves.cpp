#include <pybind11/numpy.h>

#include <deque>
#include <optional>

#include "bindings/bindings.hpp"
#include "bindings/python_model.hpp"
#include "curves/fit.hpp"

namespace fmlm::curves {
namespace {

using Array = py::array_t<double, py::array::c_style | py::array::forcecast>;

Eigen::Map<const Vector> entries(const Array& array) { return {array.data(), array.size()}; }

Vector vector_or_empty(py::handle value) {
  return value.is_none() ? Vector() : Vector(entries(value.cast<Array>()));
}

Array to_array(const Vector& vector) {
  Array array(vector.size());
  std::copy(vector.begin(), vector.end(), array.mutable_data());
  return array;
}

Loss::Rho read_rho(py::handle loss) {
  if (py::isinstance<py::str>(loss)) return Loss::named(loss.cast<std::string>());
  return [loss](const Vector& z, Eigen::Matrix3Xd& rho) {
    py::gil_scoped_acquire gil;
    const Array terms(loss(to_array(z)));
    if (terms.ndim() != 2 || terms.shape(0) != 3 || terms.shape(1) != z.size()) {
      throw py::value_error("The return value of `loss` callable has wrong shape.");
    }
    rho = Eigen::Map<const Eigen::MatrixX3d>(terms.data(), z.size(), 3).transpose();
  };
}

// From a `Settings` of fmlm.optimize._settings.
Settings read_settings(const py::tuple& fields) {
  return {.derivatives = Derivatives(fields[0].cast<int>()),
          .ftol = fields[1].cast<double>(),
          .xtol = fields[2].cast<double>(),
          .gtol = fields[3].cast<double>(),
          .max_evaluations = fields[4].cast<Index>(),
          .max_calls = fields[5].cast<Index>(),
          .x_scale = vector_or_empty(fields[6]),
          .diff_step = vector_or_empty(fields[7]),
          .radius_factor = fields[8].cast<double>(),
          .loss = Loss(read_rho(py::object(fields[9])), fields[10].cast<double>())};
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

py::tuple fit_residuals(py::handle function, py::handle jacobian, const Array& start,
                        py::handle bounds, const py::tuple& fields, py::handle target,
                        py::handle whitening, py::handle absolute_sigma, bool want_jacobian,
                        py::handle callback, py::handle prefetch, py::handle count_threads) {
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
  Fit fit(model, settings, team);
  fit.observations = std::move(observations);
  fit.bounds = read_bounds(bounds, n);

  std::function<bool()> on_step;
  if (!callback.is_none()) {
    on_step = [&] {
      py::gil_scoped_acquire gil;
      return callback(to_array(fit.x()), to_array(fit.residuals()), fit.cost(), fit.steps(),
                      fit.evaluations())
          .cast<bool>();
    };
  }

  py::object covariance = py::none(), slopes = py::none(), gradient = py::none();
  Status status;
  {
    std::optional<py::gil_scoped_release> released;
    if (model.compiled() || n > 32) released.emplace();
    status = fit.run(entries(start), on_step);
  }
  if (!absolute_sigma.is_none() && status > Status::kBudgetSpent) {
    Array matrix({n, n});
    if (fit.covariance(absolute_sigma.cast<bool>(), matrix.mutable_data())) covariance = matrix;
  }
  if (want_jacobian && status >= Status::kCallback) {
    slopes = export_jacobian(fit.final_jacobian(), model);
    gradient = to_array(fit.gradient());
  }
  return py::make_tuple(int(status), to_array(fit.x()), to_array(fit.residuals()), fit.cost(),
                        fit.first_cost(), fit.evaluations(), fit.calls(), fit.jacobians(),
                        covariance, slopes, gradient);
}

// A table with one row for each fit, or one for all.
class PerFit {
 public:
  explicit PerFit(const Array& array)
      : data_(array.data()), width_(array.shape(1)), stride_(array.shape(0) > 1 ? width_ : 0) {}
  Eigen::Map<const Vector> operator[](Index row) const { return {data_ + row * stride_, width_}; }

 private:
  const double* data_;
  Index width_, stride_;
};

// Gives the points whose target is NaN no weight.
void omit_missing(Observations& observations) {
  if (!observations.target.hasNaN()) return;
  if (!observations.weights.size()) observations.weights.setOnes(observations.target.size());
  observations.weights = observations.target.array().isNaN().select(0, observations.weights);
}

py::tuple fit_rows(py::handle function, py::handle jacobian, const Array& targets,
                   const Array& starts, const Array& lower, const Array& upper,
                   const Array& weights, const py::tuple& fields, bool x_per_row,
                   bool absolute_sigma, bool omit, int threads) {
  const Index count = targets.shape(0), n = starts.shape(1);
  const Settings settings = read_settings(fields);
  Array params({count, n}), covariances({count, n, n}), costs(count);
  py::array_t<int> statuses(count);
  py::array_t<Index> evaluations(count);
  py::dict errors;

  struct alignas(128) Worker {
    Worker(py::handle function, py::handle jacobian, Index size)
        : model(function, jacobian, size) {}
    PythonModel model;
    Team alone{1};
    std::optional<Fit> fit;
  };
  Team team(threads, check_signals);
  std::deque<Worker> workers;
  for (int index = 0; index < team.size(); ++index) {
    Worker& worker = workers.emplace_back(function, jacobian, targets.shape(1));
    worker.model.poll = [&team, index] { team.poll(index); };
  }

  const auto fit_row = [&, target = PerFit(targets), start = PerFit(starts), low = PerFit(lower),
                        high = PerFit(upper), weight = PerFit(weights)](Index row, Worker& worker) {
    Fit& fit = worker.fit ? *worker.fit : worker.fit.emplace(worker.model, settings, worker.alone);
    if (x_per_row) worker.model.select_row(row);
    fit.observations.target = target[row];
    fit.observations.weights = weight[row];
    if (omit) omit_missing(fit.observations);
    fit.bounds.lower = low[row];
    fit.bounds.upper = high[row];

    Eigen::Map<Vector> x(params.mutable_data() + row * n, n);
    Eigen::Map<Vector> covariance(covariances.mutable_data() + row * n * n, n * n);
    Status status = Status::kStartNotFinite;
    try {
      const Vector& used = fit.observations.weights;
      if (!used.size() || !used.isZero(0)) status = fit.run(start[row]);
      if (status > Status::kBudgetSpent) fit.covariance(absolute_sigma, covariance.data());
    } catch (py::error_already_set& error) {
      py::gil_scoped_acquire gil;
      if (!error.matches(PyExc_Exception)) throw;
      errors[py::int_(row)] = error.value();
      status = Status::kModelRaised;
    }
    const bool has_point = status >= Status::kBudgetSpent;
    x.setConstant(std::nan(""));
    if (has_point) x = fit.x();
    if (status <= Status::kBudgetSpent) covariance.setConstant(std::nan(""));
    costs.mutable_data()[row] = has_point ? fit.cost() : std::nan("");
    statuses.mutable_data()[row] = int(status);
    evaluations.mutable_data()[row] = has_point ? fit.evaluations() : 0;
  };

  {
    std::optional<py::gil_scoped_release> released;
    if (workers[0].model.compiled() || team.size() > 1) released.emplace();
    const Index batch = std::clamp<Index>(count / (16 * team.size()), 1, 64);
    team.run((count + batch - 1) / batch, [&](Index task, int index) {
      for (Index row = task * batch; row < std::min(count, (task + 1) * batch); ++row) {
        fit_row(row, workers[index]);
      }
    });
  }
  return py::make_tuple(params, covariances, costs, statuses, evaluations, errors);
}

}  // namespace
}  // namespace fmlm::curves

namespace fmlm {

void bind_curves(py::module_& module) {
  py::register_local_exception<curves::JacobianNotDense>(module, "JacobianNotDense",
                                                         PyExc_ValueError);
  module.def("fit_residuals", &curves::fit_residuals);
  module.def("fit_rows", &curves::fit_rows);
}

}  // namespace fmlm
