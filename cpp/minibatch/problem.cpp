#include "minibatch/problem.hpp"

namespace fmlm {
namespace {

constexpr Index kMostJudged = 65'536;  // rows
// A stretch is this share of the batches so far, within these limits.
constexpr double kGrowth = 0.25;
constexpr Index kShortest = 48, kLongest = 1500;
// The mean of the weights looks back over this share of a stretch, or of all steps if that is less.
constexpr double kMeanOfStretch = 1.0 / 4, kMeanOfAll = 1.0 / 8;
// The share of a stretch's work that the evidence may take, and the limits of its sample.
constexpr double kEvidenceShare = 0.15, kFewestResiduals = 200, kMostResiduals = 2048;
constexpr double kSpectrum = 0.4;
constexpr int kMostUpdates = 6;
// Steps do not get far where the curvature is below this share of their damping.
constexpr double kReach = 1e-4;

std::vector<Rows> sampled_rows(const LocalSums& sums, Index size) {
  std::vector<Rows> result;
  for (const Rows& rows : sums.rows()) {
    const Index share = ceil_div(size * rows.count, sums.row_count());
    result.push_back(share < rows.count ? rows.sample(share) : rows);
  }
  return result;
}

}  // namespace

MinibatchProblem::MinibatchProblem(LocalSums& sums, Team& team, NetworkSettings settings,
                                   Evidence evidence, Terms terms, Vector weights, int epoch,
                                   double most_work)
    : weights(std::move(weights)),
      evidence(std::move(evidence)),
      terms(std::move(terms)),
      epoch(epoch),
      sums_(sums),
      team_(team),
      settings_(std::move(settings)),
      most_work_(most_work),
      descent_(sums, team, unsigned(epoch)),
      penalties_(this->evidence.penalty_by_weight()) {
  settings_.require_fit(sums.network(), sums.sharing(), this->terms, penalties_);
  this->terms.float32 = true;
  const Index judged = std::min(kMostJudged, Index(LocalSums::kCopyBytes / sums.row_bytes()));
  if (sums.row_count() > 2 * judged) {
    sample_ = std::make_unique<LocalSums>(sums.network(), sums.loss(), sums.sharing(),
                                          sampled_rows(sums, judged), team);
  }
  sums_now_ = measure(this->weights);
  descent_.restart(this->weights);
}

void MinibatchProblem::finish_within(double seconds) {
  if (seconds < 1e9) deadline_ = Clock::now() + std::chrono::microseconds(Index(1e6 * seconds));
}

Matrix MinibatchProblem::measure(const Vector& stored) const {
  return judge().losses({sums_.sharing().networks(stored), terms});
}

double MinibatchProblem::value(const Matrix& sums, const Vector& stored) const {
  return terms.total(sums, kLoss) + stored.cwiseAbs2().dot(penalties_) - excess_;
}

// Stretches grow with the work so far, so that judging them costs little and their mean is steady.
Index MinibatchProblem::stretch() const {
  const Index pass = ceil_div(judge().row_count(), descent_.batch_rows());
  const Index shortest = std::max(kShortest, pass);
  return std::max(shortest, std::min(Index(kGrowth * double(steps_)), kLongest));
}

// The dual form gives γ for a sample of n residuals that stands for all N. It cannot exceed n, and
// grows with the free share of the residuals as the curvature's spectrum falls off:
//   γ = γₙ · ((1 − γ/N) / (1 − γₙ/n))^kSpectrum
bool MinibatchProblem::estimate(double budget) {
  const Architecture& network = sums_.network();
  const Sharing& sharing = sums_.sharing();
  const bool is_layered = sharing.datasets() == 1 && sharing.size() == network.weights;
  const double depth =
      is_layered ? double(network.fan_ins + network.units) : double(sharing.size());
  double size = kMostResiduals;
  while (size > kFewestResiduals && size * size * (2 * size + depth) > budget) size /= 1.1;
  const LocalSums sample(network, sums_.loss(), sharing,
                         sampled_rows(judge(), ceil_div(Index(size), network.outputs())), team_);
  const auto system = dual_system(true, sample, team_, 0);
  system->assemble({sharing.networks(weights), terms});
  if (!system->factor(penalties_.array() + kReach * descent_.damping() * double(sums_.row_count())))
    return false;
  const Vector shares = system->determined();
  const double logits = double(std::max<Index>(network.outputs() - !sums_.loss().has_noise(), 1));
  const double n = double(sample.row_count()) * logits, all = double(sums_.row_count()) * logits;
  const double found = std::clamp(system->gamma(), 1e-9, (1 - 1e-4) * n);
  double low = found, high = std::max(found, std::min(all, double(sharing.size())));
  for (int round = 0; round < 40; ++round) {
    const double gamma = (low + high) / 2;
    (gamma < found * std::pow((1 - gamma / all) / (1 - found / n), kSpectrum) ? low : high) = gamma;
  }
  evidence.estimate(shares * (low / std::max(shares.sum(), 1e-9)), sums_now_, terms, 3 * epoch);
  return true;
}

// One stretch can pass through every row of a small table, and the evidence would then see no
// noise. So a penalty that is rising fast is brought all the way up before the next.
void MinibatchProblem::tune() {
  for (int round = 0; round < kMostUpdates; ++round) {
    const double before = evidence.penalties().hidden_biases();
    if (!estimate(round ? 0 : kEvidenceShare * double(stretch()) * descent_.step_cost())) return;
    evidence.tune_penalties(weights);
    penalties_ = evidence.penalty_by_weight();
    if (evidence.penalties().hidden_biases() < 2.5 * before) break;
  }
  terms.output_weights = evidence.tuned_output_weights(terms);
}

double MinibatchProblem::linearize() {
  if (steps_ && sums_.loss().clipping()) {
    terms.thresholds = evidence.tuned_thresholds(sums_now_, terms);
    sums_now_ = measure(weights);
  }
  if (steps_ && evidence.tuned()) tune();
  descent_.set_objective(terms, penalties_);
  excess_ = terms.excess(sums_now_, sums_.loss());
  return value(sums_now_, weights);
}

std::optional<Proposal> MinibatchProblem::propose(double rate) {
  const Index length = stretch();
  for (Index step = 0; step < length && (step == 0 || Clock::now() < deadline_); ++step, ++steps_) {
    const double horizon =
        std::min(kMeanOfStretch * double(length), 1 + kMeanOfAll * double(steps_));
    descent_.step(rate, 1 - 1 / horizon);
  }
  trial_ = descent_.mean_weights();
  return Proposal{0, descent_.damping() * double(sums_.row_count())};
}

double MinibatchProblem::try_step() { return value(trial_sums_ = measure(trial_), trial_); }

void MinibatchProblem::accept() {
  std::swap(weights, trial_);
  std::swap(sums_now_, trial_sums_);
  ++epoch;
}

// A stretch that merely fails to gain goes on from where it is.
void MinibatchProblem::review(const Trial& trial) {
  if (!(trial.decrease > -trial.objective / 2)) descent_.restart(weights);
}

std::optional<Stop> MinibatchProblem::check_start() {
  if (work() > most_work_)
    return Stop{Reason::kStalled, "The batches have had their share of the work."};
  if (!(errors().maxCoeff() <= settings_.goal)) return {};
  const Request exact{sums_.sharing().networks(weights), {terms.output_weights, terms.thresholds}};
  return goal_met(settings_.errors(sums_.losses(exact)).maxCoeff(), settings_.goal);
}

std::optional<Stop> MinibatchProblem::check_trial(const Trial& trial) {
  return trial.accepted ? check_start() : std::nullopt;
}

std::vector<Matrix> MinibatchProblem::posterior() {
  descent_.set_objective(terms, penalties_);
  for (Index step = 0; step < kShortest; ++step) descent_.step(0, 1);  // fills the factors
  if (!estimate(4e9)) return {};
  return descent_.inverses();
}

}  // namespace fmlm
