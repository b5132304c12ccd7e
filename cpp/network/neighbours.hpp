#pragma once

#include "network/rows.hpp"

namespace fmlm {

// What lies around each of some points in the space of the scaled inputs. A row at the distance r
// counts with its weight times 1 − (r / radius)⁴, so rows enter and leave gradually.
struct Neighbourhoods {
  Vector weight;
  Vector copies;    // the part of it whose targets are the point's own
  Matrix sums;      // of each target
  Matrix squares;   // of each target
  Vector distance;  // squared, to the nearest row beyond the radius; infinite if there is none
  Matrix nearest;   // that row's targets
};

// One pass over the rows. A point is scaled inputs followed by scaled targets. With `classes`, a
// target is a class number and stands for its indicators.
Neighbourhoods find_neighbours(const Rows& rows, const Matrix& points, double radius, Index classes,
                               Team& team);

}  // namespace fmlm
