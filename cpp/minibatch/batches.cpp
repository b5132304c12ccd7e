#include "minibatch/batches.hpp"

#include <numbers>
#include <numeric>

namespace fmlm {
namespace {

// Writes whole packets, whose spare lanes repeat the last vector.
template <class P>
void transpose(P, Vectors<float> out, Vectors<const float> in) {
  constexpr int kSide = kLanes<float>;
  simd::PacketBlock<P, kSide> block;
  for (Index i = 0; i < in.count; i += kSide) {
    for (Index j = 0; j < out.count; j += kSide) {
      for (int k = 0; k < kSide; ++k) {
        block.packet[k] = simd::pload<P>(in[std::min(i + k, in.count - 1)] + j);
      }
      simd::ptranspose(block);
      for (int k = 0; k < kSide; ++k) simd::pstore(out[j + k] + i, block.packet[k]);
    }
  }
}

}  // namespace

Batches::Part::Part(const Architecture& network)
    : tile(network, kPartRows, network.outputs()), sums(kLossSums * network.outputs()) {}

Batches::Batches(const LocalSums& sums, Index parts, unsigned seed)
    : sums_(sums),
      generator_(seed),
      index_(parts * kPartRows),
      rows_(sums.rows()),
      walks_(rows_.size()),
      offsets_{0},
      signs_(kPartRows + sums.network().outputs()) {
  for (const Layer& layer : sums.network().layers) {
    offsets_.push_back(offsets_.back() + kPartRows * padded_stride<float>(layer.units));
  }
  for (Index p = 0; p < parts; ++p) {
    parts_.push_back(std::make_unique<Part>(sums.network()));
    parts_.back()->transposed.reserve(offsets_.back());
  }
  Index before = 0;
  for (Rows& rows : rows_) {
    rows.index = index_.data();
    ends_.push_back(double(before += rows.count) / double(sums.row_count()));
  }
  for (float& sign : signs_) sign = generator_() % 2 ? 1.f : -1.f;
}

Index Batches::next_row(Index dataset) {
  const Rows& rows = sums_.rows()[dataset];
  Walk& walk = walks_[dataset];
  if (walk.left-- == 0) {
    walk = {Index(generator_() % rows.count), 0, rows.count - 1};
    // Steps near a simple fraction of the count would keep to a few stretches of sorted rows.
    const double turns = double(generator_() % 16 + 3),
                 share = (std::sqrt(turns * turns + 4) - turns) / 2;
    for (walk.step = Index(share * double(rows.count)); std::gcd(walk.step, rows.count) > 1;)
      ++walk.step;
  }
  walk.row = (walk.row + walk.step) % rows.count;
  return rows.index ? rows.index[walk.row] : walk.row;
}

void Batches::draw() {
  for (Index p = 0; p < size(); ++p) {
    // Steps of the golden ratio visit the datasets evenly, in proportion to their rows.
    position_ = std::fmod(position_ + std::numbers::phi, 1);
    const Index dataset = std::ranges::upper_bound(ends_, position_) - ends_.begin();
    parts_[p]->dataset = dataset;
    for (Index r = 0; r < kPartRows; ++r) index_[p * kPartRows + r] = next_row(dataset);
  }
}

Vectors<float> Batches::deltas_by_row(Index p, const Layer& layer) const {
  return {parts_[p]->transposed.data() + offsets_[&layer - sums_.network().layers.data()],
          kPartRows, padded_stride<float>(layer.units)};
}

void Batches::pass(Index p, const float* weights, const Terms& terms) {
  Part& part = *parts_[p];
  part.tile.load(rows_[part.dataset], p * kPartRows, kPartRows);
  part.tile.forward(weights);
  part.sums.setZero();
  sums_.loss().on(part.tile).measure(part.tile, terms.of(part.dataset), part.sums.data());
  part.tile.backward(weights);
  for (const Layer& layer : sums_.network().layers) {
    transpose(Packet<float>{}, deltas_by_row(p, layer), part.tile.deltas(layer));
  }
}

void Batches::find_sensitivities(Index p, const float* weights, const Terms& terms) {
  Tile<float>& tile = parts_[p]->tile;
  sums_.loss().on(tile).output_sensitivities(tile, terms.of(parts_[p]->dataset));
  for (Index channel = 1; channel < tile.channels(); ++channel) {
    for (Index o = 0; o < tile.network().outputs(); ++o) {
      tile.output_delta(o) += signs_.segment(channel, kPartRows) * tile.output_delta(o, channel);
    }
  }
  tile.backward(weights);
}

void Batches::gradient(Index p, const Layer& layer, Index first_input, Vectors<float> out,
                       Into mode) const {
  const Vectors<float> inputs = parts_[p]->tile.inputs(layer);
  combine<float>(out, mode, deltas_by_row(p, layer), {inputs[first_input], 1, inputs.stride},
                 round_up(layer.units, kLanes<float>));
}

}  // namespace fmlm
