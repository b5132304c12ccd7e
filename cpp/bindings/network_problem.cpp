#include "training/network_problem.hpp"

#include <pybind11/eigen.h>
#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "minibatch/pace.hpp"
#include "minibatch/problem.hpp"

namespace fmlm {

void bind_network_problem(py::module_& module) {
  using namespace py::literals;

  py::class_<ByGroup>(module, "ByGroup")
      .def(py::init<const Vector&, const Vector&, double, double, double, double>(), py::kw_only(),
           "inputs"_a, "layers"_a, "hidden_biases"_a, "output_biases"_a, "weight_offsets"_a,
           "bias_offsets"_a)
      .def_property_readonly("inputs",
                             [](const ByGroup& values) -> Vector { return values.inputs(); })
      .def_property_readonly("layers",
                             [](const ByGroup& values) -> Vector { return values.layers(); })
      .def_property_readonly("hidden_biases", &ByGroup::hidden_biases)
      .def_property_readonly("output_biases", &ByGroup::output_biases)
      .def_property_readonly("weight_offsets", &ByGroup::weight_offsets)
      .def_property_readonly("bias_offsets", &ByGroup::bias_offsets)
      .def_readonly("all", &ByGroup::all)
      .def("with_values", &ByGroup::with);

  py::class_<Groups>(module, "Groups")
      .def(py::init<const Architecture&, const Sharing&>())
      .def_property_readonly("ratios", &Groups::ratios)
      .def("by_weight", &Groups::by_weight)
      .def("in_output_layer", &Groups::in_output_layer)
      .def("fixed_penalties", &Groups::fixed_penalties);

  module.attr("FEW") = kFew;
  module.attr("NOISE_POWER") = kNoisePower;
  py::class_<Observations>(module, "Observations")
      .def(py::init<Matrix, Matrix, Vector, Vector, Matrix, double, double>(), "point_weights"_a,
           "point_counts"_a, "rows"_a, "breadths"_a, "scatter"_a, "information"_a, "imbalance"_a);
  py::class_<Noise>(module, "Noise")
      .def_readonly("variance", &Noise::variance)
      .def_readonly("free_share", &Noise::free_share)
      .def_readonly("by_output", &Noise::by_output);

  py::class_<Evidence>(module, "Evidence")
      .def(py::init<const Loss&, Groups, Observations, ByGroup, double>(), "loss"_a, "groups"_a,
           "observations"_a, "penalties"_a, "ceiling"_a)
      .def_property_readonly("penalties", &Evidence::penalties, py::return_value_policy::copy)
      .def_property_readonly("gamma", &Evidence::gamma, py::return_value_policy::copy)
      .def_property_readonly("noise", &Evidence::noise, py::return_value_policy::copy)
      .def_property_readonly("overlap", &Evidence::overlap)
      .def("estimate", &Evidence::estimate)
      .def("tune_penalties", &Evidence::tune_penalties)
      .def("tuned_thresholds", &Evidence::tuned_thresholds)
      .def_static("is_due", &Evidence::is_due);

  py::class_<NetworkSettings>(module, "NetworkSettings")
      .def(py::init<Vector, Matrix, double, bool, bool>(), "counts"_a, "units"_a, "goal"_a = 0.0,
           "dual"_a = false, "shortcuts"_a = false);

  py::class_<NetworkProblem, Problem>(module, "NetworkProblem")
      .def(py::init([](const Architecture& network, const Loss& loss, const Sharing& sharing,
                       Sums& sums, Team& team, const NetworkSettings& settings,
                       const NetworkProblem::Penalties& penalties, const Terms& terms,
                       const Vector& weights, int epoch) {
             py::gil_scoped_release release;
             return std::make_unique<NetworkProblem>(network, loss, sharing, sums, team, settings,
                                                     penalties, terms, weights, epoch);
           }),
           "network"_a, "loss"_a, "sharing"_a, "sums"_a, "team"_a, "settings"_a, "penalties"_a,
           "terms"_a, "weights"_a, "epoch"_a = 0, py::keep_alive<1, 2>(), py::keep_alive<1, 4>(),
           py::keep_alive<1, 5>(), py::keep_alive<1, 6>())
      .def(
          "step",
          [](NetworkProblem& problem, double damping) -> std::optional<Vector> {
            if (!problem.propose(damping)) return {};
            return problem.step();
          },
          ReleaseGil())
      .def("determined", &NetworkProblem::determined, ReleaseGil())
      .def("posterior", &NetworkProblem::posterior, ReleaseGil())
      .def("errors", py::overload_cast<>(&NetworkProblem::errors, py::const_))
      .def_property_readonly("sampled", &NetworkProblem::sampled)
      // Copies, so that what Python holds does not change with the next step.
      .def_property_readonly("weights", [](const NetworkProblem& p) { return p.weights; })
      .def_property_readonly("evidence", [](const NetworkProblem& p) { return p.evidence; })
      .def_property_readonly("terms", [](const NetworkProblem& p) { return p.next_terms; });

  py::class_<Pace, StepControl>(module, "Pace").def(py::init<double>());
  py::class_<MinibatchProblem, Problem>(module, "MinibatchProblem")
      .def(py::init([](LocalSums& sums, Team& team, const NetworkSettings& settings,
                       const Evidence& evidence, const Terms& terms, const Vector& weights,
                       int epoch, double most_work) {
             py::gil_scoped_release release;
             return std::make_unique<MinibatchProblem>(sums, team, settings, evidence, terms,
                                                       weights, epoch, most_work);
           }),
           "sums"_a, "team"_a, "settings"_a, "evidence"_a, "terms"_a, "weights"_a, "epoch"_a,
           "most_work"_a, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("posterior", &MinibatchProblem::posterior, ReleaseGil())
      .def("finish_within", &MinibatchProblem::finish_within)
      .def("errors", &MinibatchProblem::errors)
      .def_property_readonly("judge", &MinibatchProblem::judge)
      .def_property_readonly("work", &MinibatchProblem::work)
      .def_property_readonly("weights", [](const MinibatchProblem& p) { return p.weights; })
      .def_property_readonly("evidence", [](const MinibatchProblem& p) { return p.evidence; })
      .def_property_readonly("terms", [](const MinibatchProblem& p) { return p.terms; });
}

}  // namespace fmlm
