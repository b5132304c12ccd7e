#pragma once

#include <optional>

#include "network/rows.hpp"

namespace fmlm {

struct Repeats {
  Index inputs;      // how many different rows of inputs there are
  Index replicates;  // rows with an earlier one's inputs and new targets
  Vector variance;   // of each target among replicates
};

// Compares the rows by their hashes. Gives nothing, early, if more than `most` are different.
std::optional<Repeats> find_repeats(const Rows& rows, Index most);

}  // namespace fmlm
