#include <atomic>
#include <deque>

#include "bindings/curve_arguments.hpp"
#include "bindings/rows.hpp"
#include "curves/fitter.hpp"
#include "curves/traced.hpp"

namespace fmlm::curves {
namespace {

// From a `Program` of fmlm.optimize._trace.
Program read_program(const py::tuple& fields) {
  Program program;
  for (const py::handle item : fields[0]) {
    const auto entry = item.cast<py::tuple>();
    const auto name = entry[0].cast<std::string>();
    Program::Instruction step;
    if (name == "parameter") {
      step.parameter = entry[1].cast<Index>();
    } else if (name == "numbers") {
      step.values = vector_or_empty(entry[1]);
      step.varies = step.values.size() > 1;
    } else {
      step.kernel = Program::kernel(name);
      Index* operands[] = {&step.a, &step.b, &step.c};
      for (std::size_t k = 0; k < 3; ++k) {
        *operands[k] = entry[std::min(k + 1, entry.size() - 1)].cast<Index>();
        step.varies |= program.instructions.at(*operands[k]).varies;
      }
    }
    program.instructions.push_back(std::move(step));
  }
  program.points = fields[1].cast<Index>();
  program.value = fields[2].cast<Index>();
  program.value_end = fields[3].cast<Index>();
  for (const py::handle slope : fields[4]) program.slopes.push_back(slope.cast<Index>());
  for (const py::handle guard : fields[5]) program.guards.push_back(guard.cast<Index>());
  return program;
}

// The values and the Jacobian at x, or None where the record does not hold.
py::object run_program(const py::tuple& fields, const Array& x) {
  const Program program = read_program(fields);
  TracedModel model(program);
  Vector values;
  try {
    model.evaluate(entries(x), values);
    model.guessing = true;  // so that slopes may be infinite
    const MatrixView slopes = model.jacobian(entries(x));
    return py::make_tuple(to_array(values), py::array_t<double, py::array::f_style>(
                                                {slopes.rows, slopes.cols}, slopes.data));
  } catch (const OffTheRecord&) {
    return py::none();
  }
}

// Gives the points whose target is NaN no weight.
void omit_missing(Observations& observations) {
  if (!observations.target.hasNaN()) return;
  if (!observations.weights.size()) observations.weights.setOnes(observations.target.size());
  observations.weights = observations.target.array().isNaN().select(0, observations.weights);
}

struct alignas(128) Worker {
  Worker(py::handle function, py::handle jacobian, Index size, py::handle describe)
      : model(function, jacobian, size), survey(describe, model.poll) {}
  PythonModel model;
  LazySurvey survey;
  std::optional<TracedModel> traced;
  Team alone{1};
  std::optional<Fitter> fit, traced_fit;
  Vector start;
};

// `tables` are the targets, starts, lower and upper bounds, and sigmas. A row that the `trace`
// cannot finish is fitted again through the function.
py::tuple fit_rows(py::handle function, py::handle jacobian, py::handle trace, Index count,
                   const py::tuple& tables, const py::tuple& fields, bool x_per_row,
                   bool absolute_sigma, bool omit, int threads, py::handle describe, bool guessed,
                   py::handle progress) {
  const auto table = [&](int k) { return Rows(tables[k].cast<py::array>()); };
  const Rows targets = table(0), starts = table(1), lower = table(2), upper = table(3),
             sigmas = table(4);
  const Index n = starts.width();
  const Settings settings = read_settings(fields);
  Settings exact = settings;
  exact.derivatives = Derivatives::kAnalytic;
  const Program program = trace.is_none() ? Program() : read_program(trace.cast<py::tuple>());
  Array params({count, n}), covariances({count, n, n}), costs(count);
  py::array_t<int> statuses(count), culprits(count);
  py::array_t<Index> evaluations(count);
  py::dict errors;
  std::atomic<Index> done = 0, untraced = 0;

  Team team(threads, [&] {
    check_signals();
    py::gil_scoped_acquire gil;
    if (!progress.is_none()) progress(done.load());
  });
  std::deque<Worker> workers;
  for (int index = 0; index < team.size(); ++index) {
    Worker& worker = workers.emplace_back(function, jacobian, targets.width(), describe);
    worker.model.poll = [&team, index] { team.poll(index); };
  }

  const auto run = [&](Fitter& fit, Index row, Worker& worker) {
    fit.survey = [&worker, own = x_per_row ? row : -1]() -> const Survey& {
      return worker.survey.of_row(own);
    };
    Vector& weights = fit.observations.weights;
    targets.read(row, fit.observations.target);
    sigmas.read(row, weights);
    weights = weights.cwiseInverse();
    if (omit) omit_missing(fit.observations);
    lower.read(row, fit.bounds.lower);
    upper.read(row, fit.bounds.upper);
    starts.read(row, worker.start);
    if (weights.size() && weights.isZero(0)) return Status::kStartNotFinite;
    const Status status = fit.run(worker.start, guessed);
    if (status > Status::kBudgetSpent || status == Status::kRunaway) {
      fit.covariance(absolute_sigma, covariances.mutable_data() + row * n * n);
    }
    return status;
  };

  const auto fit_row = [&](Index row, Worker& worker) {
    Fitter* fit = nullptr;
    Status status = Status::kModelRaised;
    try {
      if (program.points) {
        if (!worker.traced)
          worker.traced_fit.emplace(worker.traced.emplace(program), exact, worker.alone);
        try {
          status = run(*worker.traced_fit, row, worker);
          fit = &*worker.traced_fit;
        } catch (const OffTheRecord&) {
          ++untraced;
        }
      }
      if (!fit) {
        fit = worker.fit ? &*worker.fit : &worker.fit.emplace(worker.model, settings, worker.alone);
        if (x_per_row) worker.model.select_row(row);
        status = run(*fit, row, worker);
      }
    } catch (py::error_already_set& error) {
      py::gil_scoped_acquire gil;
      if (!error.matches(PyExc_Exception)) throw;
      errors[py::int_(row)] = error.value();
      status = Status::kModelRaised;
    }
    const bool has_point = status >= Status::kBudgetSpent || status == Status::kRunaway;
    Eigen::Map<Vector> x(params.mutable_data() + row * n, n);
    x.setConstant(std::nan(""));
    if (has_point) x = fit->result().x();
    if (!has_point || status == Status::kBudgetSpent)
      std::fill_n(covariances.mutable_data() + row * n * n, n * n, std::nan(""));
    costs.mutable_data()[row] = has_point ? fit->result().fit().cost() : std::nan("");
    statuses.mutable_data()[row] = int(status);
    evaluations.mutable_data()[row] = has_point ? fit->counts().evaluations : 0;
    culprits.mutable_data()[row] = fit ? int(fit->culprit()) : -1;
  };

  {
    std::optional<py::gil_scoped_release> released;
    if (workers[0].model.compiled() || program.points || team.size() > 1) released.emplace();
    const Index batch = std::clamp<Index>(count / (16 * team.size()), 1, 64);
    team.run((count + batch - 1) / batch, [&](Index task, int index) {
      const Index first = task * batch, end = std::min(count, first + batch);
      for (Index row = first; row < end; ++row) {
        fit_row(row, workers[index]);
        team.poll(index);
      }
      done += end - first;
    });
  }
  return py::make_tuple(params, covariances, costs, statuses, evaluations, culprits, errors,
                        untraced.load());
}

}  // namespace
}  // namespace fmlm::curves

namespace fmlm {

void bind_batches(py::module_& module) {
  module.def("run_program", &curves::run_program);
  module.def("fit_rows", &curves::fit_rows);
}

}  // namespace fmlm
