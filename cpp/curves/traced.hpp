#pragma once

#include <string>
#include <vector>

#include "curves/model.hpp"

namespace fmlm::curves {

// The record of a model's arithmetic. Each instruction fills the register of its own index.
struct Program {
  // Computes `count` results from three operands.
  using Kernel = void (*)(const double*, const double*, const double*, double*, Index count);
  static Kernel kernel(const std::string& name);

  struct Instruction {
    // Without a kernel it is a parameter, an array with a value for each point, or a constant.
    Kernel kernel = nullptr;
    Index a = 0, b = 0, c = 0;
    Index parameter = -1;
    Vector values;
    // Whether it differs from point to point.
    bool varies = false;
  };

  std::vector<Instruction> instructions;
  Index points = 0;
  // The registers of the model's value and slopes. The value needs only the instructions up to
  // `value_end`, and so do the guards: registers that are true wherever the record holds.
  Index value = 0, value_end = 0;
  std::vector<Index> slopes, guards;
};

// Thrown where the record does not hold, or has no finite slope.
struct OffTheRecord : std::exception {
  const char* what() const noexcept override { return "The traced model does not hold here."; }
};

// Runs a Program over tiles of points.
class TracedModel final : public Model {
 public:
  explicit TracedModel(const Program& program);

  void evaluate(const Vector& x, Vector& values) override;
  MatrixView jacobian(const Vector& x) override;
  bool excuses(std::exception_ptr) override { return false; }

 private:
  bool run(const Vector& x, Index begin, Index end, Index first, Index count);

  const Program& program_;
  Index tile_;
  Matrix registers_, jacobian_;
  // Where each register is read from, and whether a single number must be repeated over a tile.
  std::vector<const double*> sources_;
  std::vector<char> repeated_;
  // The parameters whose values the registers hold, if one tile has all the points.
  Vector current_;
};

}  // namespace fmlm::curves
