#include "minibatch/descent.hpp"

namespace fmlm {
namespace {

constexpr float kMomentum = 0.9f;
constexpr double kDamping = 0.03;     // times the mean loss
constexpr Index kObserveEvery = 20;   // steps between updates of the factors
constexpr double kFade = 0.75;        // the share of a factor that an update keeps
constexpr double kErrorMemory = 0.9;  // the same for the mean loss, at each step
constexpr double kOffsetRate = 3;     // stands in for the momentum that offsets lack
constexpr Index kSliceInputs = 36;

// Applying the inverses costs as much as a batch of the layers' width, so wide ones get more rows.
Index part_count(const Architecture& network) {
  return std::clamp<Index>(2 * Index(std::sqrt(double(network.weights)) / 250), 2, 8);
}

bool is_pooled(const Sharing& sharing, Index stored) {
  return sharing.datasets() > 1 && sharing.is_offset(stored);
}

}  // namespace

KroneckerDescent::Block::Block(const Layer& layer)
    : layer(layer), inputs(layer.fan_in), sensitivities(layer.units) {
  for (Buffer<float>* buffer : {&gradient, &half, &direction}) {
    buffer->zeroed(layer.fan_in * padded_stride<float>(layer.units));
  }
}

KroneckerDescent::KroneckerDescent(const LocalSums& sums, Team& team, unsigned seed)
    : sums_(sums),
      network_(sums.network()),
      sharing_(sums.sharing()),
      team_(team),
      batches_(sums, part_count(network_), seed) {
  for (Index l = 0; l < network_.depth(); ++l) {
    const Block& block = blocks_.emplace_back(network_.layers[l]);
    for (Index first = 0, end; first < block.layer.fan_in; first = end) {
      end = std::min(first + kSliceInputs, block.inputs.block_end(first));
      slices_.push_back({l, first, end - first});
    }
  }
  const Layer& last = network_.layers.back();
  live_ = Mask::Zero(sharing_.datasets(), network_.weights);
  for (Index d = 0; d < sharing_.datasets(); ++d) {
    for (const int place : sharing_.links(d).live) live_(d, place) = true;
  }
  if (!live_.all()) free_ = live_.colwise().any().transpose().cast<float>();
  if (live_.all() || sharing_.datasets() == 1) live_.resize(0, 0);
  if (is_pooled(sharing_, sharing_.size() - 1)) {
    offsets_.setZero(sharing_.datasets(), last.fan_in * last.units);
    if (sharing_.size() != network_.weights + offsets_.size()) {
      throw std::invalid_argument("datasets may have offsets only to the whole output layer");
    }
  }
  networks_.resize(batches_.size());
}

void KroneckerDescent::restart(const Vector& stored) {
  weights_ = sharing_.base().cast<float>();
  const Index common = stored.size() - offsets_.size();
  for (Index s = 0; s < common; ++s) weights_[sharing_.place(s)] += float(stored[s]);
  offsets_ = mean_offsets_ = Matrix::Map(stored.data() + common, offsets_.rows(), offsets_.cols());
  mean_ = weights_;
  velocity_.setZero(network_.weights);
  error_ = 0;
  observations_ = 0;
  next_observation_ = steps_;
}

void KroneckerDescent::set_objective(const Terms& terms, const Vector& penalties) {
  terms_ = terms;
  penalties_.setZero(network_.weights);
  const Index common = penalties.size() - offsets_.size(), outputs = network_.outputs();
  for (Index s = 0; s < common; ++s) {
    penalties_[sharing_.place(s)] = float(penalties[s] / double(sums_.row_count()));
  }
  offset_penalties_.resize(offsets_.cols() / outputs);
  for (Index i = 0; i < offset_penalties_.size(); ++i) {
    offset_penalties_[i] = penalties[common + i * outputs];
  }
  next_observation_ = steps_;
}

Vector KroneckerDescent::mean_weights() const {
  Vector stored(sharing_.size());
  const Index common = stored.size() - offsets_.size();
  for (Index s = 0; s < common; ++s) {
    stored[s] = mean_[sharing_.place(s)] - sharing_.base()[sharing_.place(s)];
  }
  std::copy_n(mean_offsets_.data(), offsets_.size(), stored.data() + common);
  return stored;
}

double KroneckerDescent::step_cost() const { return double(batch_rows()) * network_.pass_cost(); }

double KroneckerDescent::damping() const {
  return kDamping * error_ / double(sums_.loss().target_columns(network_.outputs()));
}

const float* KroneckerDescent::network_of(Index part) {
  if (!live_.size() && !offsets_.size()) return weights_.data();
  const Index dataset = batches_[part].dataset;
  Floats& own = networks_[part] = weights_;
  if (live_.size()) own *= live_.row(dataset).transpose().cast<float>();
  if (offsets_.size())
    own.tail(offsets_.cols()) += offsets_.row(dataset).transpose().array().cast<float>();
  return own.data();
}

template <class Action>
void KroneckerDescent::for_each_slice(Action action) {
  team_.run(std::ssize(slices_), [&](Index task, int) {
    const FlushSubnormals flush;
    action(slices_[task]);
  });
}

void KroneckerDescent::step(double rate, double memory) {
  const bool observes = steps_++ >= next_observation_;
  batches_.draw();
  team_.run(batches_.size(), [&](Index part, int) {
    const FlushSubnormals flush;
    const float* weights = network_of(part);
    batches_.pass(part, weights, terms_);
    if (observes) batches_.find_sensitivities(part, weights, terms_);
  });
  track_error();
  if (observes) observe();
  for_each_slice([&](const Slice& slice) { find_gradient(slice); });
  for_each_slice([&](Slice& slice) { find_direction(slice); });

  // No step may promise to remove more than the loss that there is.
  double slope = 0;
  for (const Slice& slice : slices_) slope += slice.slope;
  if (!std::isfinite(slope)) return;
  const double gain = std::min(1.0, error_ / (slope + 1e-300));
  for_each_slice([&](const Slice& slice) { move(slice, float(gain), float(rate), float(memory)); });
  if (!offsets_.size()) return;
  for (Index part = 0; part < batches_.size(); ++part) move_offsets(part, rate);
  mean_offsets_ += (1 - memory) * (offsets_ - mean_offsets_);
}

void KroneckerDescent::track_error() {
  const Index outputs = network_.outputs();
  const LossSum kind = sums_.loss().clipping() ? kClippedSquares : kLoss;
  double error = 0;
  for (Index part = 0; part < batches_.size(); ++part) {
    error += terms_.output_weights.row(batches_[part].dataset)
                 .dot(batches_[part].sums.segment(kind * outputs, outputs));
  }
  error = std::max(error / double(batch_rows()), 1e-14);
  if (std::isfinite(error)) error_ += (error_ ? 1 - kErrorMemory : 1) * (error - error_);
}

void KroneckerDescent::observe() {
  // At first the curvature changes quickly, so the gaps grow from one step.
  next_observation_ = steps_ + std::min(observations_, kObserveEvery - 1);
  const double keep = std::min(kFade, double(observations_) / double(observations_ + 2));
  ++observations_;
  team_.run(2 * network_.depth(), [&](Index task, int) {
    const FlushSubnormals flush;
    Block& block = blocks_[task / 2];
    Factor& factor = task % 2 ? block.inputs : block.sensitivities;
    factor.fade(keep);
    for (Index part = 0; part < batches_.size(); ++part) {
      const Tile<float>& tile = batches_[part].tile;
      factor.add(task % 2 ? tile.inputs(block.layer) : tile.deltas(block.layer), tile.length(),
                 (1 - keep) / double(batch_rows()));
    }
  });
  team_.run(2 * network_.depth(), [&](Index task, int) { invert(task / 2, task % 2); });
}

// (A + diag(shift) / g) ⊗ (G + g·I) holds A ⊗ G + diag(shift). The shift is the damping and each
// input's penalty, and g splits it between the factors by their sizes.
void KroneckerDescent::invert(Index l, bool inputs) {
  Block& block = blocks_[l];
  const Layer& layer = block.layer;
  Vector shift(layer.fan_in);
  for (Index i = 0; i < layer.fan_in; ++i) {
    shift[i] = damping() +
               penalties_.segment(layer.first_weight + i * layer.units, layer.units).maxCoeff();
  }
  const double ratio = block.sensitivities.mean_diagonal() / block.inputs.mean_diagonal();
  const double g = std::sqrt(shift.minCoeff() * (ratio > 1e-12 && ratio < 1e12 ? ratio : 1));
  inputs ? block.inputs.invert(shift / g)
         : block.sensitivities.invert(Vector::Constant(layer.units, g));
}

void KroneckerDescent::find_gradient(const Slice& slice) {
  const Block& block = blocks_[slice.layer];
  const Layer& layer = block.layer;
  const auto of = [&](const Buffer<float>& buffer) {
    return block.rows(buffer).slice(slice.first, slice.count);
  };
  const Vectors<float> gradient = of(block.gradient), half = of(block.half);
  const auto place = [&](Index i) { return layer.first_weight + (slice.first + i) * layer.units; };
  for (Index part = 0; part < batches_.size(); ++part) {
    if (!live_.size()) {
      batches_.gradient(part, layer, slice.first, gradient, part ? Into::kAdd : Into::kAssign);
      continue;
    }
    batches_.gradient(part, layer, slice.first, half, Into::kAssign);
    for (Index i = 0; i < slice.count; ++i) {
      const bool* live = &live_(batches_[part].dataset, place(i));
      for (Index u = 0; u < layer.units; ++u) {
        gradient[i][u] = (part ? gradient[i][u] : 0) + float(live[u]) * half[i][u];
      }
    }
  }
  for (Index i = 0; i < slice.count; ++i) {
    const auto row = [&](const Floats& values) { return values.segment(place(i), layer.units); };
    Span<float> values(gradient[i], layer.units);
    values = values * (1.f / float(batch_rows())) - row(penalties_) * row(weights_);
    if (!free_.size()) continue;
    // A penalty draws a weight to its base.
    values +=
        row(penalties_) * sharing_.base().segment(place(i), layer.units).array().cast<float>();
    values *= row(free_);
  }
  block.sensitivities.apply_along(half, gradient);
}

void KroneckerDescent::find_direction(Slice& slice) {
  const Block& block = blocks_[slice.layer];
  const Index units = block.layer.units;
  const Vectors<float> direction = block.rows(block.direction).slice(slice.first, slice.count);
  block.inputs.apply_across(direction, slice.first, block.rows(block.half),
                            round_up(units, kLanes<float>));
  slice.slope = 0;
  for (Index i = 0; i < slice.count; ++i) {
    const Span<float> gradient(block.rows(block.gradient)[slice.first + i], units);
    slice.slope += (gradient * Span<float>(direction[i], units)).sum();
  }
}

void KroneckerDescent::move(const Slice& slice, float gain, float rate, float memory) {
  const Block& block = blocks_[slice.layer];
  const Index units = block.layer.units, first = block.layer.first_weight + slice.first * units;
  const auto own = [&](Floats& values) { return values.segment(first, slice.count * units); };
  for (Index i = 0; i < slice.count; ++i) {
    auto velocity = velocity_.segment(first + i * units, units);
    Span<float> direction(block.rows(block.direction)[slice.first + i], units);
    if (free_.size()) direction *= free_.segment(first + i * units, units);
    velocity = kMomentum * velocity + gain * direction;
    // As in Nesterov's method, the newest direction counts twice.
    weights_.segment(first + i * units, units) += rate * gain * direction;
  }
  own(weights_) += rate * own(velocity_);
  own(mean_) += (1 - memory) * (own(weights_) - own(mean_));
}

// Offsets act linearly, so a part's own rows give their Gauss-Newton step. With the rows' inputs A,
// their curvature c and D = penalties + damping, its dual form is
//   D⁻¹Aᵀ(AD⁻¹Aᵀ + rows/c)⁻¹(e/c + A·s) − s,  for the shrinkage s = D⁻¹ · penalties · offsets.
void KroneckerDescent::move_offsets(Index part, double rate) {
  constexpr Index kRows = Batches::kPartRows;
  const FlushSubnormals flush;
  const Layer& layer = network_.layers.back();
  const Index dataset = batches_[part].dataset;
  const Tile<float>& tile = batches_[part].tile;
  const Vectors<float> inputs = tile.inputs(layer), errors = batches_.deltas_by_row(part, layer);
  const Vector penalties = offset_penalties_ / double(sums_.rows()[dataset].count);
  const Vector shift = penalties.array() + damping();
  const double c = terms_.output_weights.row(dataset).maxCoeff() * tile.row_weights().mean();
  const auto input = [&](Index i) { return Span<float>(inputs[i], kRows).cast<double>(); };

  Panels<double> scaled;
  scaled.reset(kRows, layer.fan_in);
  Vector values(kRows);
  for (Index i = 0; i < layer.fan_in; ++i) {
    values = input(i);
    scaled.set_column(i, values.data(), 1 / std::sqrt(shift[i]));
  }
  Cholesky<double> factor;
  factor.reset(kRows);
  factor.update(Into::kAdd, scaled, team_);
  for (Index r = 0; r < kRows; ++r) factor(r, r) = (1 + 1e-12) * factor(r, r) + kRows / c;
  if (!factor.factor()) return;

  auto own = Matrix::Map(&offsets_(dataset, 0), layer.fan_in, layer.units);
  for (Index o = 0; o < layer.units; ++o) {
    const Vector shrinkage = penalties.cwiseQuotient(shift).cwiseProduct(own.col(o));
    for (Index r = 0; r < kRows; ++r) values[r] = errors[r][o] / c;
    for (Index i = 0; i < layer.fan_in; ++i) values.array() += shrinkage[i] * input(i);
    factor.solve_lower(values);
    factor.solve_upper(values);
    for (Index i = 0; i < layer.fan_in; ++i) {
      own(i, o) +=
          kOffsetRate * rate * ((input(i) * values.array()).sum() / shift[i] - shrinkage[i]);
    }
  }
}

std::vector<Matrix> KroneckerDescent::inverses() const {
  std::vector<Matrix> result;
  double mean = 0;
  for (const Block& block : blocks_) {
    result.push_back(block.inputs.inverse());
    result.push_back(block.sensitivities.inverse());
    mean += block.inputs.determined() * block.sensitivities.determined();
  }
  result.push_back(Matrix::Constant(1, 1, mean));
  return result;
}

}  // namespace fmlm
