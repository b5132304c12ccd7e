// What single fits and batches both take from Python.

#pragma once

#include <optional>

#include "bindings/python_model.hpp"
#include "curves/settings.hpp"
#include "curves/survey.hpp"

namespace fmlm::curves {

using Array = py::array_t<double, py::array::c_style | py::array::forcecast>;

inline Eigen::Map<const Vector> entries(const Array& array) { return {array.data(), array.size()}; }

inline Vector vector_or_empty(py::handle value) {
  if (is_plain_array(value)) return entries(py::reinterpret_borrow<Array>(value));
  return value.is_none() ? Vector() : Vector(entries(value.cast<Array>()));
}

inline Array to_array(const Vector& vector) {
  return py::reinterpret_steal<Array>(copy_of(vector.data(), vector.size()).release());
}

inline Loss read_loss(py::handle loss, double scale) {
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
inline Settings read_settings(const py::tuple& fields) {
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

}  // namespace fmlm::curves
