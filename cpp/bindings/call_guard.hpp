#pragma once

#include "bindings/bindings.hpp"

namespace fmlm::curves {

// Ends a call of a Python model that takes far more work than its earlier calls did. A search tries
// wild parameters, on which a solver inside the model may never finish. Work is counted in function
// calls and not in seconds, so that results do not depend on timing.
class CallGuard {
 public:
  // Runs `call`, with the GIL held, and takes its work from `total`. If it is ended, it raises a
  // TimeoutError.
  template <class Call>
  py::object run(Call call, long long& total) {
    // A model without loops needs no guard, and a profiler that is running is not displaced.
    if (finished_ >= 2 && sum_ < 100 * finished_) return call();
    if (PyThreadState_Get()->c_profilefunc) return call();
    const long long limit = finished_ ? 10'000 + 10 * sum_ / finished_ : 1LL << 62;
    left_ = limit;
    const py::capsule counter(&left_);
    struct Hook {
      ~Hook() {
        PyEval_SetProfile(nullptr, nullptr);
        total -= limit - left;
      }
      long long &total, limit, &left;
    };
    PyEval_SetProfile(count, counter.ptr());
    const Hook hook{total, limit, left_};
    py::object result = call();
    sum_ += limit - left_;
    ++finished_;
    return result;
  }

 private:
  static int count(PyObject* counter, PyFrameObject*, int event, PyObject*) {
    if (event != PyTrace_CALL) return 0;
    if (--*static_cast<long long*>(PyCapsule_GetPointer(counter, nullptr)) != 0) return 0;
    PyErr_SetString(PyExc_TimeoutError, "The model takes too long with these parameters.");
    return -1;
  }

  long long left_ = 0, sum_ = 0, finished_ = 0;
};

}  // namespace fmlm::curves
