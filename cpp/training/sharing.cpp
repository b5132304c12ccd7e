#include "training/sharing.hpp"

#include <stdexcept>

namespace fmlm {

Sharing::Sharing(const Mask& shared, const Mask& own, Vector base)
    : shared_(shared), base_(std::move(base)), links_(shared.rows()) {
  if (shared.rows() == 0 || shared.rows() != own.rows() || shared.cols() != network_size() ||
      own.cols() != network_size()) {
    throw std::invalid_argument(
        "each mask needs a row for each dataset and a column for each weight");
  }
  std::vector<int> numbers(network_size());
  for (int i = 0; i < network_size(); ++i) {
    numbers[i] = int(size());
    if (shared.col(i).any()) places_.push_back(i);
  }
  shared_count_ = size();
  offsets_.resize(size());
  for (Index d = 0; d < datasets(); ++d) {
    Links& links = links_[d];
    links.first_own = size();
    for (int i = 0; i < network_size(); ++i) {
      if (!shared(d, i) && !own(d, i)) continue;
      if (own(d, i)) links.own.push_back(int(links.live.size()));
      links.live.push_back(i);
      links.shared.push_back(shared(d, i) ? numbers[i] : -1);
      links.all_shared &= shared(d, i);
      if (!own(d, i)) continue;
      places_.push_back(i);
      offsets_.push_back(shared(d, i) || base_[i] != 0);
    }
    if (links.live.empty()) throw std::invalid_argument("a dataset has no weight to fit");
  }
}

bool Sharing::uses(Index dataset, Index stored) const {
  if (stored < shared_count_) return shared_(dataset, place(stored));
  const Index number = stored - links_[dataset].first_own;
  return number >= 0 && number < links_[dataset].own_count();
}

// Calls `action(stored, network)` on pairs of arrays: runs of weights that are linked.
template <class Stored, class Networks, class Action>
void Sharing::for_each_link(Stored& stored, Networks& networks, Action action) const {
  for (Index d = 0; d < datasets(); ++d) {
    const Links& links = links_[d];
    const auto link = [&](Index s, Index place, auto count) {
      action(stored.segment(s, count), networks.row(d).transpose().segment(place, count));
    };
    if (links.all_shared && std::ssize(links.live) == network_size()) {
      link(0, 0, network_size());
    } else {
      for (std::size_t k = 0; k < links.live.size(); ++k) {
        if (links.shared[k] >= 0) link(links.shared[k], links.live[k], Eigen::fix<1>);
      }
    }
    for (Index k = 0; k < links.own_count(); ++k)
      link(links.first_own + k, links.live[links.own[k]], Eigen::fix<1>);
  }
}

Matrix Sharing::spread(const Vector& stored) const {
  if (stored.size() != size()) throw std::invalid_argument("the number of stored weights is wrong");
  Matrix result = Matrix::Zero(datasets(), network_size());
  for_each_link(stored, result, [](auto from, auto to) { to += from; });
  return result;
}

Vector Sharing::collect(const Matrix& by_dataset) const {
  if (by_dataset.rows() != datasets() || by_dataset.cols() != network_size()) {
    throw std::invalid_argument("expected a row for each dataset and a column for each weight");
  }
  Vector result = Vector::Zero(size());
  for_each_link(result, by_dataset, [](auto to, auto from) { to += from; });
  return result;
}

}  // namespace fmlm
