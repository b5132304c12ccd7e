#include <pybind11/numpy.h>

#include <deque>
#include <optional>

#include "bindings/bindings.hpp"
#include "bindings/python_model.hpp"
#include "curves/fitter.hpp"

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

Loss read_loss(py::handle loss, double scale) {
  if (py::isinstance<py::str>(loss)) return Loss::named(loss.cast<std::string>(), scale);
  const auto function = [loss](const Vector& z, Eigen::Matrix3Xd& rho) {
    py::gil_scoped_acquire gil;
    const Array terms(loss(to_array(z)));
    if (terms.ndim() != 2 || terms.shape(0) != 3 || terms.shape(1) != z.size()) {
      throw py::value_error("The return value of `loss` callable has wrong shape.");
    }
    rho = Eigen::Map<const Eigen::MatrixX3d>(terms.data(), z.size(), 3).transpose();
  };
  return {function, scale};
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
          .loss = read_loss(py::object(fields[9]), fields[10].cast<double>()),
          .restarts = fields[11].cast<bool>(),
          .search_rounds = fields[12].cast<Index>(),
          .search_calls = fields[13].cast<Index>()};
}

Bounds read_bounds(py::handle bounds, Index n) {
  if (bounds.is_none()) return {Vector::Constant(n, -kInfinity), Vector::Constant(n, kInfinity)};
  const auto pair = bounds.cast<py::tuple>();
  return {vector_or_empty(pair[0]), vector_or_empty(pair[1])};
}

// Asks Python for a `Survey` of fmlm.optimize._survey, when one is first needed.
class LazySurvey {
 public:
  // `describe` takes the row of a batch, or None. `poll` is for the model of a sample.
  LazySurvey(py::handle describe, const std::function<void()>& poll)
      : describe_(describe), poll_(poll) {}

  const Survey& of_row(Index row) {
    if (survey_ && row == row_) return *survey_;
    py::gil_scoped_acquire gil;
    survey_ = read(row < 0 ? describe_(py::none()) : describe_(row));
    row_ = row;
    return *survey_;
  }

 private:
  static std::vector<Index> indices(py::handle value) {
    const auto array = value.cast<py::array_t<Index, py::array::c_style | py::array::forcecast>>();
    return {array.data(), array.data() + array.size()};
  }

  std::unique_ptr<Survey> read(const py::tuple& fields) {
    auto survey = std::make_unique<Survey>();
    for (const py::handle axis : fields[0]) survey->axes.emplace_back(vector_or_empty(axis));
    survey->order = indices(fields[1]);
    if (fields[2].is_none()) return survey;
    const auto sample = fields[2].cast<py::tuple>();
    survey->sample.points = indices(sample[0]);
    survey->sample.survey = read(sample[1]);
    sample_call_ = sample[2];
    model_.emplace(sample_call_, py::none(), std::ssize(survey->sample.points)).poll = poll_;
    survey->sample.model = &*model_;
    return survey;
  }

  py::handle describe_;
  const std::function<void()>& poll_;
  std::unique_ptr<Survey> survey_;
  Index row_ = -1;
  py::object sample_call_;  // owns the arrays that a compiled model reads
  std::optional<PythonModel> model_;
};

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
                   bool absolute_sigma, bool omit, int threads, py::handle describe, bool guessed) {
  const Index count = targets.shape(0), n = starts.shape(1);
  const Settings settings = read_settings(fields);
  Array params({count, n}), covariances({count, n, n}), costs(count);
  py::array_t<int> statuses(count), culprits(count);
  py::array_t<Index> evaluations(count);
  py::dict errors;

  struct alignas(128) Worker {
    Worker(py::handle function, py::handle jacobian, Index size, py::handle describe)
        : model(function, jacobian, size), survey(describe, model.poll) {}
    PythonModel model;
    LazySurvey survey;
    Team alone{1};
    std::optional<Fitter> fit;
  };
  Team team(threads, check_signals);
  std::deque<Worker> workers;
  for (int index = 0; index < team.size(); ++index) {
    Worker& worker = workers.emplace_back(function, jacobian, targets.shape(1), describe);
    worker.model.poll = [&team, index] { team.poll(index); };
  }

  const auto fit_row = [&, target = PerFit(targets), start = PerFit(starts), low = PerFit(lower),
                        high = PerFit(upper), weight = PerFit(weights)](Index row, Worker& worker) {
    Fitter& fit =
        worker.fit ? *worker.fit : worker.fit.emplace(worker.model, settings, worker.alone);
    if (x_per_row) worker.model.select_row(row);
    fit.survey = [&worker, own = x_per_row ? row : -1]() -> const Survey& {
      return worker.survey.of_row(own);
    };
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
      if (!used.size() || !used.isZero(0)) status = fit.run(start[row], guessed);
      if (status > Status::kBudgetSpent || status == Status::kRunaway)
        fit.covariance(absolute_sigma, covariance.data());
    } catch (py::error_already_set& error) {
      py::gil_scoped_acquire gil;
      if (!error.matches(PyExc_Exception)) throw;
      errors[py::int_(row)] = error.value();
      status = Status::kModelRaised;
    }
    const bool has_point = status >= Status::kBudgetSpent || status == Status::kRunaway;
    x.setConstant(std::nan(""));
    if (has_point) x = fit.result().x();
    if (!has_point || status == Status::kBudgetSpent) covariance.setConstant(std::nan(""));
    costs.mutable_data()[row] = has_point ? fit.result().fit().cost() : std::nan("");
    statuses.mutable_data()[row] = int(status);
    evaluations.mutable_data()[row] = has_point ? fit.counts().evaluations : 0;
    culprits.mutable_data()[row] = int(fit.culprit());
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
  return py::make_tuple(params, covariances, costs, statuses, evaluations, culprits, errors);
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
  module.def("fit_rows", &curves::fit_rows);
}

}  // namespace fmlm
