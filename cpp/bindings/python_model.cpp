#include "bindings/python_model.hpp"

#include <cstring>
#include <string>

namespace fmlm::curves {
namespace {

using Contiguous = py::array_t<double, py::array::c_style | py::array::forcecast>;

constexpr double kFloatEpsilon = std::numeric_limits<float>::epsilon();
constexpr double kHalfEpsilon = 1.0 / 1024;

std::string shape_of(const py::array& array) { return py::repr(array.attr("shape")); }

py::array real_array(const py::object& result, const std::string& name) {
  if (result.is_none()) throw py::type_error(name + " returned None instead of numbers.");
  py::array array(result);
  if (array.dtype().kind() == 'c') {
    throw py::type_error(name +
                         " returned complex numbers where real ones are expected. Give a curve fit "
                         "complex data, or return real and imaginary parts as separate entries.");
  }
  return array;
}

}  // namespace

bool is_plain_array(py::handle value) {
  static PyObject* const kDouble = py::dtype::of<double>().release().ptr();
  if (Py_TYPE(value.ptr()) != py::detail::npy_api::get().PyArray_Type_) return false;
  const auto* array = py::detail::array_proxy(value.ptr());
  return array->descr == kDouble && (array->flags & py::array::c_style);
}

Callable::Callable(py::handle call) {
  if (call.is_none()) return;
  const auto fields = call.cast<py::tuple>();
  function_ = fields[0];
  arguments_ = fields[1];
  spread_ = fields[2].cast<bool>();
  entry_ = reinterpret_cast<Entry>(fields[3].cast<std::uintptr_t>());
  if (!entry_) return;
  for (const py::handle item : fields[5]) {
    const auto array = py::reinterpret_borrow<py::array>(item);
    data_.push_back(array.data());
    shapes_.insert(shapes_.end(), array.shape(), array.shape() + array.ndim());
    if (spread_ && array.ndim()) {
      first_row_ = static_cast<const char*>(array.data());
      row_bytes_ = array.strides(0);
    }
  }
}

void Callable::select_row(Index row) {
  if (entry_) {
    if (row_ < 0) shapes_.erase(shapes_.begin());
    data_[0] = first_row_ + row * row_bytes_;
  }
  row_ = row;
}

template <class Scalar>
py::object Callable::interpret(const Scalar* x, Index n) const {
  // Parameters are NumPy scalars, as in SciPy: dividing by zero warns instead of raising.
  const Index fixed = Index(arguments_.size());
  py::tuple all(fixed + (spread_ ? n : 1));
  const auto set = [&](Index i, py::object item) {
    PyTuple_SET_ITEM(all.ptr(), i, item.release().ptr());
  };
  if (spread_) {
    set(0, row_ < 0 ? py::object(arguments_[0]) : py::object(arguments_[0][py::int_(row_)]));
    scalars_.resize(n);
    for (Index j = 0; j < n; ++j) {
      auto& [value, object] = scalars_[j];
      const std::complex<double> wanted = x[j];
      // A difference changes one parameter, and a NumPy scalar takes longer to make than to reuse.
      if (!object || !std::is_same_v<Scalar, double> ||
          std::memcmp(&value, &wanted, sizeof value)) {
        object = py::cast(py::make_scalar(x[j]));
        value = std::is_same_v<Scalar, double> ? wanted : std::complex<double>(0, 1);
      }
      set(1 + j, object);
    }
  } else {
    set(0, copy_of(x, n));
    for (Index i = 0; i < fixed; ++i) set(1 + i, arguments_[i]);
  }
  PyObject* result = PyObject_Call(function_.ptr(), all.ptr(), nullptr);
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

void PythonModel::select_row(Index row) {
  function_.select_row(row);
  jacobian_.select_row(row);
}

py::object PythonModel::interpret(const Callable& callable, const Vector& x) {
  if (!exploring) return callable.interpret(x.data(), x.size());
  if (!quiet_context_) {
    quiet_context_ = py::module_::import("contextvars").attr("copy_context")();
    quiet_context_.attr("run")(py::module_::import("numpy").attr("seterr"), "ignore");
  }
  struct Entered {
    PyObject* context;
    ~Entered() { PyContext_Exit(context); }
  };
  if (PyContext_Enter(quiet_context_.ptr())) throw py::error_already_set();
  const Entered entered{quiet_context_.ptr()};
  const auto call = [&] { return callable.interpret(x.data(), x.size()); };
  return guessing ? guard_.run(call, work_left) : call();
}

bool PythonModel::excuses(std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const py::error_already_set& raised) {
    py::gil_scoped_acquire gil;
    return raised.matches(PyExc_Exception);
  } catch (const py::builtin_exception&) {
    return true;  // the values were of the wrong kind or number
  } catch (...) {
    return false;
  }
}

void PythonModel::store(const py::array& result, Vector& values) {
  const char* name = function_.spread() ? "The model" : "`fun`";
  if (result.ndim() > 1) {
    throw py::value_error(name +
                          (" must return at most 1-d array_like, got shape " + shape_of(result)));
  }
  if (result.size() == 0) throw py::value_error(name + std::string(" returned no values."));
  if (size_ == 0) size_ = result.size();
  const bool constant = function_.spread() && result.size() == 1;
  if (result.size() != size_ && !constant) {
    throw py::value_error(name + (" returned " + std::to_string(result.size()) + " values where " +
                                  std::to_string(size_) + " were expected."));
  }
  const Contiguous numbers =
      Contiguous::check_(result) ? py::reinterpret_borrow<Contiguous>(result) : Contiguous(result);
  if (constant) {
    values.setConstant(size_, *numbers.data());
  } else {
    values = Eigen::Map<const Vector>(numbers.data(), size_);
  }
}

void PythonModel::evaluate(const Vector& x, Vector& values) {
  if (function_.compiled() && size_) {
    if ((unpolled_ += 64 + size_) > 4096) {
      unpolled_ = 0;
      poll();
    }
    values.resize(size_);
    const Index bytes = function_.run(x.data(), values.data(), size_, size_);
    if (bytes == 4) epsilon = kFloatEpsilon;
    if (bytes) return;
    // The interpreter repeats the call, and so raises the model's own exception.
  }
  py::gil_scoped_acquire gil;
  const py::object returned = interpret(function_, x);
  if (is_plain_array(returned)) {
    const auto array = py::reinterpret_borrow<Contiguous>(returned);
    if (array.ndim() == 1 && size_ && array.size() == size_) {
      values = Eigen::Map<const Vector>(array.data(), size_);
      return;
    }
  }
  const py::array result = real_array(returned, "The function");
  if (result.itemsize() < 8 && result.dtype().kind() == 'f') {
    epsilon = result.itemsize() == 4 ? kFloatEpsilon : kHalfEpsilon;
  }
  store(result, values);
}

void PythonModel::evaluate_imaginary(const Vector& x, Index j, double step, Vector& values) {
  std::vector<std::complex<double>> point(x.begin(), x.end());
  point[j].imag(step);
  py::gil_scoped_acquire gil;
  const py::array result(function_.interpret(point.data(), x.size()));
  if (result.dtype().kind() != 'c') {
    throw py::value_error("jac='cs' needs a function that returns complex values for complex x.");
  }
  store(py::object(result.attr("imag")), values);
}

MatrixView PythonModel::jacobian(const Vector& x) {
  const Index n = x.size();
  if (jacobian_.compiled()) {
    compiled_jacobian_.resize(size_ * n);
    if (jacobian_.run(x.data(), compiled_jacobian_.data(), size_, size_ * n)) {
      return {compiled_jacobian_.data(), size_, n, true};
    }
  }
  py::gil_scoped_acquire gil;
  last_jacobian_ = {};  // so that the next one can take its memory
  const py::object result = interpret(jacobian_, x);
  if (!py::isinstance<py::array>(result) &&
      (py::hasattr(result, "tocsr") || py::hasattr(result, "matvec"))) {
    throw JacobianNotDense();
  }
  py::array array = real_array(result, "`jac`");
  const bool fits = array.ndim() == 2
                        ? array.shape(0) == size_ && array.shape(1) == n
                        : array.ndim() < 2 && array.size() == size_ * n && (size_ == 1 || n == 1);
  if (!fits) {
    throw JacobianShapeError("The return value of `jac` has wrong shape: expected (" +
                             std::to_string(size_) + ", " + std::to_string(n) + "), actual " +
                             shape_of(array) + ".");
  }
  const bool column_major = py::array_t<double, py::array::f_style>::check_(array);
  if (!column_major) array = Contiguous(array);
  last_jacobian_ = array;
  return {static_cast<const double*>(array.data()), size_, n, !column_major};
}

py::object PythonModel::release_jacobian() {
  if (!last_jacobian_ || last_jacobian_.ref_count() > 1) return {};
  const auto array = py::reinterpret_borrow<py::array>(last_jacobian_);
  const bool plain = py::type::of(array).is(py::type::of(py::array()));
  return plain && array.owndata() && array.ndim() == 2 ? last_jacobian_ : py::object();
}

void PythonModel::prefetch(const Matrix& points) {
  py::gil_scoped_acquire gil;
  prefetcher(Contiguous({points.cols(), points.rows()}, points.data()));
}

}  // namespace fmlm::curves
