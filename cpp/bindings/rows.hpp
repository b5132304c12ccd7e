#pragma once

#include <pybind11/numpy.h>

#include <cstdint>
#include <cstring>
#include <vector>

#include "bindings/bindings.hpp"
#include "curves/model.hpp"

namespace fmlm::curves {

// The rows along the last axis of an array of any strides and any native real type, read in place.
class Rows {
 public:
  explicit Rows(const py::array& array)
      : data_(static_cast<const char*>(array.data())),
        shape_(array.shape(), array.shape() + array.ndim()),
        strides_(array.strides(), array.strides() + array.ndim()) {
    choose<double, float, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
           std::uint16_t, std::uint32_t, std::uint64_t>(array.dtype());
    if (!copy_) throw py::type_error("The array must hold native real numbers.");
  }

  Index width() const { return shape_.back(); }

  // Rows count in C order.
  void read(Index row, Vector& out) const {
    const char* first = data_;
    for (Index axis = std::ssize(shape_) - 2; axis >= 0; --axis) {
      if (strides_[axis]) first += (axis ? row % shape_[axis] : row) * strides_[axis];
      if (axis) row /= shape_[axis];
    }
    out.resize(width());
    copy_(first, strides_.back(), out);
  }

 private:
  template <class Number>
  static void copy(const char* first, Index stride, Vector& out) {
    for (Index i = 0; i < out.size(); ++i) {
      Number value;
      std::memcpy(&value, first + i * stride, sizeof value);
      out[i] = double(value);
    }
  }

  template <class... Numbers>
  void choose(const py::dtype& type) {
    ((copy_ = type.equal(py::dtype::of<Numbers>()) ? copy<Numbers> : copy_), ...);
  }

  const char* data_;
  std::vector<Index> shape_, strides_;
  void (*copy_)(const char*, Index, Vector&) = nullptr;
};

}  // namespace fmlm::curves
