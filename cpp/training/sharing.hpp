#pragma once

#include <vector>

#include "compute/simd.hpp"

namespace fmlm {

using Mask = Eigen::Array<bool, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Which stored weights feed each dataset's network. A network weight is a fixed base value, plus a
// shared stored weight where `shared` says so, plus one private to the dataset where `own` does.
// The stored vector has the shared weights in network order, then each dataset's private ones.
class Sharing {
 public:
  // One dataset's live weights, which are those with a stored weight behind them.
  struct Links {
    std::vector<int> live;    // their places in the network
    std::vector<int> shared;  // for each, its shared weight or −1
    std::vector<int> own;     // those, by their number in `live`, with a private weight
    Index first_own = 0;      // the first one's place among the stored weights
    bool all_shared = true;   // every live weight has a shared one behind it

    Index own_count() const { return std::ssize(own); }
  };

  // The masks have a row for each dataset and a column for each network weight.
  Sharing(const Mask& shared, const Mask& own, Vector base);

  Index datasets() const { return std::ssize(links_); }
  Index size() const { return std::ssize(places_); }
  Index shared_count() const { return shared_count_; }
  Index network_size() const { return base_.size(); }
  const Vector& base() const { return base_; }
  const Links& links(Index dataset) const { return links_[dataset]; }
  Index place(Index stored) const { return places_[stored]; }  // in the network
  bool uses(Index dataset, Index stored) const;
  // Whether a stored weight is private, and adds to a shared or a fixed value.
  bool is_offset(Index stored) const { return offsets_[stored]; }

  // Each dataset's network weights, one row each.
  Matrix networks(const Vector& stored) const {
    return spread(stored).rowwise() + base_.transpose();
  }

  // The same without the base values, and its transpose.
  Matrix spread(const Vector& stored) const;
  Vector collect(const Matrix& by_dataset) const;

 private:
  template <class Stored, class Networks, class Action>
  void for_each_link(Stored& stored, Networks& networks, Action action) const;

  Mask shared_;
  Vector base_;
  Index shared_count_ = 0;
  std::vector<Links> links_;
  std::vector<int> places_;
  std::vector<bool> offsets_;
};

}  // namespace fmlm
