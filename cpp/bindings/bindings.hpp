#pragma once

#include <pybind11/pybind11.h>

namespace fmlm {

namespace py = pybind11;

// Raises a pending KeyboardInterrupt. It takes the GIL itself, so it can be a Team's `interrupt`.
inline void check_signals() {
  py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

using ReleaseGil = py::call_guard<py::gil_scoped_release>;

void bind_solver(py::module_& module);
void bind_network(py::module_& module);
void bind_sums(py::module_& module);
void bind_network_problem(py::module_& module);
void bind_curves(py::module_& module);
void bind_batches(py::module_& module);
void bind_sgd(py::module_& module);

}  // namespace fmlm
