#include <pybind11/eigen.h>
#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "training/local_sums.hpp"

namespace fmlm {
namespace {

Index triangle_size(const Sharing& sharing, Index dataset) {
  const Index live = std::ssize(sharing.links(dataset).live);
  return live * (live + 1) / 2;
}

// The sums of sites, from a Python object with `evaluate`, `curvature` and, if `batches`,
// `anticipate`.
class RemoteSums : public Sums {
 public:
  RemoteSums(const Sharing& sharing, py::object proxy, bool batches)
      : sharing_(sharing), proxy_(std::move(proxy)), batches_(batches) {}

  Evaluation evaluate(const Request& request) override {
    py::gil_scoped_acquire gil;
    auto [sums, gradient] = proxy_.attr("evaluate")(request).cast<std::pair<Matrix, Matrix>>();
    if (sums.rows() != sharing_.datasets() ||
        sums.cols() != kLossSums * request.terms.thresholds.cols()) {
      throw py::value_error("the sites' loss sums have the wrong shape");
    }
    return {std::move(sums), std::move(gradient)};
  }

  // Takes the datasets' triangles one at a time, so that they need not all be in memory.
  void curvature(const Request& request, const RowSink& sink) override {
    py::gil_scoped_acquire gil;
    Index d = 0;
    for (const py::handle item : proxy_.attr("curvature")(request)) {
      const auto triangle =
          item.cast<py::array_t<double, py::array::c_style | py::array::forcecast>>();
      if (d == sharing_.datasets() || triangle.size() != triangle_size(sharing_, d)) {
        throw py::value_error("a site's curvature has the wrong shape");
      }
      const Index live = std::ssize(sharing_.links(d).live);
      const double* values = triangle.data();
      for (Index row = 0; row < live; values += live - row++) sink(d, row, values);
      ++d;
    }
    if (d != sharing_.datasets()) throw py::value_error("a site's curvature is missing");
  }

  bool batches() const override { return batches_; }

  void anticipate(const std::vector<Request>& requests) override {
    py::gil_scoped_acquire gil;
    proxy_.attr("anticipate")(requests);
  }

 private:
  const Sharing& sharing_;
  py::object proxy_;
  bool batches_;
};

// Each dataset's curvature as its rows from the diagonal on, end to end.
std::vector<Vector> triangles(Sums& sums, const Sharing& sharing, const Request& request) {
  std::vector<Vector> result;
  for (Index d = 0; d < sharing.datasets(); ++d)
    result.push_back(Vector::Zero(triangle_size(sharing, d)));
  sums.curvature(request, [&](Index d, Index row, const double* values) {
    const Index length = std::ssize(sharing.links(d).live) - row;
    std::copy_n(values, length, result[d].end() - length * (length + 1) / 2);
  });
  return result;
}

}  // namespace

void bind_sums(py::module_& module) {
  using namespace py::literals;

  py::class_<Sharing>(module, "Sharing")
      .def(py::init<const Mask&, const Mask&, Vector>())
      .def("networks", &Sharing::networks);

  py::class_<Terms>(module, "Terms")
      .def(py::init<Matrix, Matrix, bool>(), "output_weights"_a, "thresholds"_a, "float32"_a)
      .def_readonly("output_weights", &Terms::output_weights)
      .def_readonly("thresholds", &Terms::thresholds)
      .def_readonly("float32", &Terms::float32);
  py::class_<Request>(module, "Request")
      .def(py::init<Matrix, Terms>(), "weights"_a, "terms"_a)
      .def_readonly("weights", &Request::weights)
      .def_readonly("terms", &Request::terms);

  py::class_<Sums>(module, "Sums")
      .def(
          "evaluate",
          [](Sums& sums, const Request& request) {
            Evaluation evaluation = sums.evaluate(request);
            return std::pair(std::move(evaluation.sums), std::move(evaluation.gradient));
          },
          ReleaseGil())
      .def("losses", &Sums::losses, ReleaseGil());

  py::class_<RemoteSums, Sums>(module, "RemoteSums")
      .def(py::init<const Sharing&, py::object, bool>(), "sharing"_a, "proxy"_a, "batches"_a,
           py::keep_alive<1, 2>());

  py::class_<LocalSums, Sums>(module, "LocalSums")
      .def(py::init<const Architecture&, const Loss&, const Sharing&, std::vector<Rows>, Team&>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 4>(), py::keep_alive<1, 6>())
      .def(
          "curvature",
          [](LocalSums& sums, const Request& request) {
            return triangles(sums, sums.sharing(), request);
          },
          ReleaseGil())
      .def("pack_rows", &LocalSums::pack_rows, ReleaseGil())
      .def("curvature_times", &LocalSums::curvature_times, ReleaseGil())
      .def("plan", [](LocalSums& sums, std::size_t dataset) {
        if (dataset >= sums.rows().size()) throw py::index_error("no such dataset");
        const CurvaturePlan& plan = sums.plan(Index(dataset));
        return std::pair(plan.structured() ? "structured" : "gathered", plan.cost());
      });
}

}  // namespace fmlm
