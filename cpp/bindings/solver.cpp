#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "compute/team.hpp"
#include "solver/damping.hpp"
#include "solver/minimize.hpp"

namespace fmlm {

using namespace py::literals;

void bind_solver(py::module_& module) {
  py::class_<Team>(module, "Team")
      .def(py::init([](int size) { return std::make_unique<Team>(size, check_signals); }))
      .def("__enter__", [](py::object self) { return self; })
      .def("__exit__", [](Team& team, const py::args&) { team.disband(); });

  py::class_<StepControl>(module, "StepControl")
      .def_property_readonly("value", &StepControl::value);
  py::class_<Damping, StepControl>(module, "Damping")
      .def(py::init<double, double>(), "value"_a, "maximum"_a);

  py::class_<State>(module, "State")
      .def(py::init())
      .def_readwrite("rejected_steps", &State::rejected_steps)
      .def_readwrite("losses", &State::losses)
      .def_readwrite("dampings", &State::dampings)
      .def_readwrite("relative_decreases", &State::relative_decreases)
      .def_readonly("linearize_time", &State::linearize_time)
      .def_readonly("solve_time", &State::solve_time)
      .def_readonly("trial_time", &State::trial_time);

  py::enum_<Reason>(module, "Reason")
      .value("converged", Reason::kConverged)
      .value("goal", Reason::kGoal)
      .value("stalled", Reason::kStalled)
      .value("max_iter", Reason::kMaxIter)
      .value("max_time", Reason::kMaxTime)
      .value("callback", Reason::kCallback)
      .value("early_stopping", Reason::kEarlyStopping)
      .value("interrupted", Reason::kInterrupted);
  py::class_<Stop>(module, "Stop")
      .def(py::init<Reason, std::string>())
      .def_readonly("reason", &Stop::reason)
      .def_readonly("message", &Stop::message);
  module.def("asked_to_stop", asked_to_stop);
  module.def("out_of_steps", out_of_steps);
  module.def("out_of_time", out_of_time);
  module.def("leniency_for", leniency_for);
  module.def("goal_met", goal_met);
  module.def("progress_ended",
             [](const std::vector<double>& decreases, int window, double tol, double leniency) {
               return progress_ended(decreases, window, tol, leniency);
             });

  py::class_<Problem>(module, "Problem").def("linearize", &Problem::linearize, ReleaseGil());

  module.def(
      "minimize",
      [](Problem& problem, StepControl& control, State& state, int max_iter, double max_time,
         double spent, double tolerance, int window, const std::function<bool()>& callback) {
        Options options;
        options.max_iter = max_iter;
        options.max_time = max_time;
        options.spent = spent;
        options.tolerance = tolerance;
        options.window = window;
        if (callback) options.callback = [&](const State&) { return callback(); };
        return minimize(problem, control, options, state);
      },
      "problem"_a, "control"_a, "state"_a, "max_iter"_a, "max_time"_a, "spent"_a, "tolerance"_a,
      "window"_a, "callback"_a, ReleaseGil());
}

}  // namespace fmlm
