// Times fmlm's Cholesky beside Eigen's LLT. docs/benchmarks.md has the command.

#include "solver/cholesky.hpp"

#include <Eigen/Cholesky>
#include <chrono>
#include <cstdio>

namespace {

using namespace fmlm;

// The shortest of several runs, each after `load`, which is not timed.
template <class Load, class Run>
double seconds(Index order, Load load, Run run) {
  double best = 1e9;
  for (int round = 0; round < 3 + 3e9 / std::pow(order + 100, 3); ++round) {
    load();
    const auto start = std::chrono::steady_clock::now();
    if (!run()) throw std::runtime_error("the matrix is not positive definite");
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count());
  }
  return best;
}

template <class T>
void compare(Index order) {
  using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Random(order, order);
  matrix.diagonal().array() += double(order);

  Dense dense;
  const double eigen = seconds(
      order, [&] { dense = matrix.cast<T>(); },
      [&] { return Eigen::LLT<Eigen::Ref<Dense>>(dense).info() == Eigen::Success; });

  Cholesky<T> ours;
  const auto load = [&] {
    ours.reset(order);
    for (Index j = 0; j < order; ++j) ours.set_column(j, &matrix(j, j));
  };
  for (const int threads : {1, 2}) {
    Team team(threads);
    std::printf(" %.1fx |", eigen / seconds(order, load, [&] { return ours.factor(&team); }));
  }
  const Matrix expected = dense.template cast<double>().template triangularView<Eigen::Lower>();
  if (!ours.dense().isApprox(expected, 1e-4)) throw std::runtime_error("the factors differ");
}

}  // namespace

int main() {
  std::puts("| Order | float32, 1 thread | 2 threads | float64, 1 thread | 2 threads |");
  std::puts("| --- | --: | --: | --: | --: |");
  for (const Index order : {50, 150, 400, 1000, 3000}) {
    std::printf("| %td |", order);
    compare<float>(order);
    compare<double>(order);
    std::puts("");
  }
}
