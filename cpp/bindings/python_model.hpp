#pragma once

#include <pybind11/numpy.h>

#include <complex>
#include <cstdint>
#include <functional>
#include <vector>

#include "bindings/bindings.hpp"
#include "bindings/call_guard.hpp"
#include "curves/model.hpp"

namespace fmlm::curves {

// Thrown when the user's Jacobian is a sparse matrix or an operator.
struct JacobianNotDense : std::exception {
  const char* what() const noexcept override { return "The Jacobian is not a dense array."; }
};

// Whether it is a contiguous float64 array, and not of a subclass such as a masked array.
bool is_plain_array(py::handle value);

// A new NumPy vector, without the allocations that pybind11's constructor makes for its shape.
template <class Scalar>
py::object copy_of(const Scalar* values, Index size) {
  auto& api = py::detail::npy_api::get();
  auto copy = py::reinterpret_steal<py::array_t<Scalar>>(
      api.PyArray_NewFromDescr_(api.PyArray_Type_, py::dtype::of<Scalar>().release().ptr(), 1,
                                &size, nullptr, nullptr, 0, nullptr));
  if (!copy) throw py::error_already_set();
  std::copy_n(values, size, copy.mutable_data());
  return copy;
}

struct JacobianShapeError : py::value_error {
  using py::value_error::value_error;
};

// A user's function with its fixed arguments, called as f(xdata, *x) or as f(x, *arguments).
class Callable {
 public:
  // From a `Call` of fmlm.optimize._models, or None. Needs the GIL, as do copying and destroying.
  explicit Callable(py::handle call);

  bool compiled() const { return entry_ != nullptr; }
  bool spread() const { return spread_; }
  // Takes xdata[row] as the xdata from now on.
  void select_row(Index row);

  // Through the interpreter, with the GIL. `x` is a float64 or complex128 array of n entries.
  template <class Scalar>
  py::object interpret(const Scalar* x, Index n) const;

  // Without the interpreter. Writes a C-ordered result and returns the bytes in each of the
  // function's own numbers, or 0 if it raised or returned another shape.
  Index run(const double* x, double* out, Index rows, Index size) const {
    return entry_(x, data_.data(), shapes_.data(), out, rows, size);
  }

 private:
  using Entry = Index (*)(const double*, const void* const*, const Index*, double*, Index, Index);

  py::object function_;
  py::tuple arguments_;
  bool spread_ = false;
  Index row_ = -1;
  Entry entry_ = nullptr;
  std::vector<const void*> data_;
  std::vector<Index> shapes_;
  const char* first_row_ = nullptr;
  Index row_bytes_ = 0;
  // The parameters of the last call, as numbers and as objects.
  mutable std::vector<std::pair<std::complex<double>, py::object>> scalars_;
};

// The Model of a Python function. Its methods take the GIL when they need it.
class PythonModel final : public Model {
 public:
  // `size` is the number of values, or 0 if the first call is to tell.
  PythonModel(py::handle function, py::handle jacobian, Index size)
      : function_(function), jacobian_(jacobian), size_(size) {}

  void evaluate(const Vector& x, Vector& values) override;
  void evaluate_imaginary(const Vector& x, Index j, double step, Vector& values) override;
  MatrixView jacobian(const Vector& x) override;
  bool excuses(std::exception_ptr error) override;
  bool prefetches() const override { return bool(prefetcher); }
  void prefetch(const Matrix& points) override;

  bool compiled() const { return function_.compiled(); }
  void select_row(Index row);
  // The array behind the last `jacobian`, if nobody else holds its memory.
  py::object release_jacobian();

  // Called with the next points, one to a row.
  py::object prefetcher;
  // Called now and then between compiled evaluations, which Ctrl-C does not reach otherwise.
  std::function<void()> poll;

 private:
  // Calls through the interpreter, with NumPy's warnings off if the model is being explored.
  py::object interpret(const Callable& callable, const Vector& x);
  void store(const py::array& result, Vector& values);

  Callable function_, jacobian_;
  Index size_;
  Index unpolled_ = 0;
  Vector compiled_jacobian_;
  py::object last_jacobian_;
  py::object quiet_context_;
  CallGuard guard_;
};

}  // namespace fmlm::curves
