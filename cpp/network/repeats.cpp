#include "network/repeats.hpp"

#include <bit>
#include <vector>

namespace fmlm {
namespace {

// Numbers up to `most` hashes in the order that they first come, with no allocation for each.
class Numbering {
 public:
  explicit Numbering(Index most) : slots_(std::bit_ceil(std::size_t(most + most / 2 + 1))) {
    hashes_.reserve(most);
  }

  Index number(std::uint64_t hash) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash >> 32 & mask;
    while (slots_[at] && hashes_[slots_[at] - 1] != hash) at = (at + 1) & mask;
    if (!slots_[at]) {
      hashes_.push_back(hash);
      slots_[at] = int(size());
    }
    return slots_[at] - 1;
  }

  Index size() const { return std::ssize(hashes_); }

 private:
  std::vector<int> slots_;  // a hash's number plus one, or zero if the slot is free
  std::vector<std::uint64_t> hashes_;
};

void mix(std::vector<std::uint64_t>& hashes, Vectors<double> columns) {
  for (Index c = 0; c < columns.count; ++c) {
    const double* values = columns[c];
    for (std::uint64_t& hash : hashes) {
      hash ^= std::bit_cast<std::uint64_t>(*values++ + 0.0);  // the sum turns −0 into 0
      hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    }
  }
}

}  // namespace

std::optional<Repeats> find_repeats(const Rows& rows, Index most) {
  const Index room = std::min(most + Rows::kBlock, rows.count), outputs = rows.targets.columns;
  Numbering inputs(room), whole(room);
  Matrix first_targets(room, outputs);
  Vector scatter = Vector::Zero(outputs);
  std::vector<std::uint64_t> of_inputs, of_whole;
  rows.for_each_block([&](Index, Vectors<double> block, ConstSpan<double> weights) {
    const Vectors<double> targets = block.slice(rows.inputs.columns, outputs);
    of_inputs.assign(weights.size(), 1);
    mix(of_inputs, block.slice(0, rows.inputs.columns));
    mix(of_whole = of_inputs, targets);
    for (Index r = 0; r < weights.size(); ++r) {
      const Index known_rows = whole.size(), known_inputs = inputs.size();
      if (whole.number(of_whole[r]) < known_rows) continue;
      const Index number = inputs.number(of_inputs[r]);
      for (Index o = 0; o < outputs; ++o) {
        if (number == known_inputs) first_targets(number, o) = targets[o][r];
        const double difference = targets[o][r] - first_targets(number, o);
        scatter[o] += difference * difference / 2;
      }
    }
    return whole.size() <= most;
  });
  if (whole.size() > most) return {};
  const Index replicates = whole.size() - inputs.size();
  return Repeats{inputs.size(), replicates, scatter / double(std::max<Index>(replicates, 1))};
}

}  // namespace fmlm
