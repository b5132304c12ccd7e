#include "bindings/bindings.hpp"

PYBIND11_MODULE(native, module) {
  fmlm::bind_solver(module);
  fmlm::bind_network(module);
  fmlm::bind_sums(module);
  fmlm::bind_network_problem(module);
  fmlm::bind_curves(module);
  fmlm::bind_sgd(module);
}
