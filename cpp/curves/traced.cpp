#include "curves/traced.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fmlm::curves {
namespace {

constexpr Index kTilePoints = 256;

double digamma(double x) {
  using std::numbers::pi;
  if (x < 0) return digamma(1 - x) - pi / std::tan(pi * x);
  double sum = 0;
  for (; x < 20; ++x) sum -= 1 / x;
  const double s = 1 / (x * x);
  return sum + std::log(x) - 0.5 / x - s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s / 240)));
}

// Eigen's is vectorised, but stops short of zero and of infinity.
void exponentials(const double* a, const double*, const double*, double* out, Index count) {
  constexpr double kEdge = 700, kZero = -746;
  const Eigen::Map<const Eigen::ArrayXd> x(a, count);
  Eigen::Map<Eigen::ArrayXd>(out, count) = x.max(-kEdge).exp();
  int unusual = 0;
  for (Index i = 0; i < count; ++i) unusual |= !(std::abs(a[i]) < kEdge);
  for (Index i = 0; unusual && i < count; ++i) {
    if (!(std::abs(a[i]) < kEdge)) out[i] = a[i] < kZero ? 0 : std::exp(a[i]);
  }
}

// sin a = ±sin(a − kπ) and cos a = ±sin(a − (k − ½)π), by Taylor's series on [−π/2, π/2]. Unlike
// the library's functions this is vectorised. π is in three parts, whose first two multiply
// exactly.
template <bool kCosine>
void waves(const double* a, const double*, const double*, double* __restrict out, Index count) {
  using std::numbers::pi;
  constexpr double kRounder = 0x1.8p52, kShift = kCosine ? 0.5 : 0, kLargest = 1e5;
  constexpr double kHigh = float(pi), kMiddle = float(pi - kHigh);
  constexpr double kLow = pi - kHigh - kMiddle + 1.2246467991473532e-16;
  for (Index i = 0; i < count; ++i) {
    const double k = (a[i] * (1 / pi) + kShift + kRounder) - kRounder, turns = k - kShift;
    const double odd = std::abs(k - 2 * ((0.5 * k + kRounder) - kRounder));
    const double r = a[i] - turns * kHigh - turns * kMiddle - turns * kLow;
    double series = 1;
    FMLM_UNROLL for (int n = 22; n > 0; n -= 2) series =
        1 - series * (r * r * (1.0 / (n * (n + 1))));
    out[i] = (1 - 2 * odd) * r * series;
  }
  for (Index i = 0; i < count; ++i) {
    if (std::abs(a[i]) > kLargest) out[i] = kCosine ? std::cos(a[i]) : std::sin(a[i]);
  }
}

// Products for the chain rule, where a term without influence may have an infinite slope.
void chain(const double* a, const double* b, const double*, double* out, Index count) {
  using Values = Eigen::Map<const Eigen::ArrayXd>;
  Eigen::Map<Eigen::ArrayXd> products(out, count);
  products = Values(a, count) * Values(b, count);
  if (!std::isnan(products.sum())) return;
  for (Index i = 0; i < count; ++i) {
    if (a[i] == 0 || b[i] == 0) out[i] = 0;
  }
}

}  // namespace

#define FMLM_KERNEL(title, formula)                                                       \
  if (name == title)                                                                      \
  return [](const double* as, const double* bs, const double* cs, double* __restrict out, \
            Index count) {                                                                \
    for (Index i = 0; i < count; ++i) {                                                   \
      [[maybe_unused]] const double a = as[i], b = bs[i], c = cs[i];                      \
      out[i] = formula;                                                                   \
    }                                                                                     \
  }

Program::Kernel Program::kernel(const std::string& name) {
  if (name == "exp") return exponentials;
  if (name == "chain") return chain;
  FMLM_KERNEL("add", a + b);
  FMLM_KERNEL("subtract", a - b);
  FMLM_KERNEL("multiply", a * b);
  FMLM_KERNEL("divide", a / b);
  FMLM_KERNEL("where", a != 0 ? b : c);
  FMLM_KERNEL("less", a < b ? 1.0 : 0.0);
  FMLM_KERNEL("less_equal", a <= b ? 1.0 : 0.0);
  FMLM_KERNEL("equal", a == b ? 1.0 : 0.0);
  FMLM_KERNEL("copysign", std::copysign(a, b));
  FMLM_KERNEL("power", std::pow(a, b));
  FMLM_KERNEL("arctan2", std::atan2(a, b));
  FMLM_KERNEL("floor", std::floor(a));
  FMLM_KERNEL("sqrt", std::sqrt(a));
  FMLM_KERNEL("expm1", std::expm1(a));
  FMLM_KERNEL("log", std::log(a));
  FMLM_KERNEL("log1p", std::log1p(a));
  if (name == "sin") return waves<false>;
  if (name == "cos") return waves<true>;
  FMLM_KERNEL("tan", std::tan(a));
  FMLM_KERNEL("arcsin", std::asin(a));
  FMLM_KERNEL("arccos", std::acos(a));
  FMLM_KERNEL("arctan", std::atan(a));
  FMLM_KERNEL("sinh", std::sinh(a));
  FMLM_KERNEL("cosh", std::cosh(a));
  FMLM_KERNEL("tanh", std::tanh(a));
  FMLM_KERNEL("arcsinh", std::asinh(a));
  FMLM_KERNEL("erf", std::erf(a));
  FMLM_KERNEL("erfc", std::erfc(a));
  FMLM_KERNEL("gamma", std::tgamma(a));
  FMLM_KERNEL("digamma", digamma(a));
  throw std::invalid_argument("No kernel is named " + name + ".");
}

#undef FMLM_KERNEL

TracedModel::TracedModel(const Program& program)
    : program_(program), tile_(std::min(program.points, kTilePoints)) {
  const Index size = std::ssize(program.instructions);
  registers_.setZero(tile_, size);
  repeated_.assign(size, false);
  repeated_[program.value] = true;
  for (const Index slope : program.slopes) repeated_[slope] = true;
  for (Index k = 0; k < size; ++k) {
    const Program::Instruction& step = program.instructions[k];
    sources_.push_back(registers_.col(k).data());
    if (step.kernel && step.varies)
      repeated_[step.a] = repeated_[step.b] = repeated_[step.c] = true;
    if (!step.varies && step.values.size()) registers_.col(k).setConstant(step.values[0]);
  }
}

// Runs some instructions on the tile that begins at point `first`. Returns whether the guards hold.
bool TracedModel::run(const Vector& x, Index begin, Index end, Index first, Index count) {
  for (Index k = begin; k < end; ++k) {
    const Program::Instruction& step = program_.instructions[k];
    double* out = registers_.col(k).data();
    if (step.values.size()) {
      if (step.varies) sources_[k] = step.values.data() + first;
    } else if (step.varies) {
      step.kernel(sources_[step.a], sources_[step.b], sources_[step.c], out, count);
    } else if (first == 0) {
      if (step.kernel) step.kernel(sources_[step.a], sources_[step.b], sources_[step.c], out, 1);
      const double value = *out = step.kernel ? *out : x[step.parameter];
      if (repeated_[k]) std::fill_n(out, tile_, value);
    }
  }
  return std::ranges::all_of(program_.guards, [&](Index guard) { return *sources_[guard] != 0; });
}

void TracedModel::evaluate(const Vector& x, Vector& values) {
  values.resize(program_.points);
  current_ = x;
  for (Index first = 0; first < program_.points; first += tile_) {
    const Index count = std::min(tile_, program_.points - first);
    if (!run(x, 0, program_.value_end, first, count)) {
      if (!guessing) throw OffTheRecord();
      values.setConstant(std::nan(""));
      return;
    }
    std::copy_n(sources_[program_.value], count, values.data() + first);
  }
}

MatrixView TracedModel::jacobian(const Vector& x) {
  const Index m = program_.points, n = x.size();
  const bool evaluated = m == tile_ && current_.size() == n && current_ == x;
  current_ = x;
  jacobian_.resize(m, n);
  for (Index first = 0; first < m; first += tile_) {
    const Index count = std::min(tile_, m - first);
    if (!run(x, evaluated ? program_.value_end : 0, std::ssize(program_.instructions), first,
             count))
      throw OffTheRecord();
    for (Index j = 0; j < n; ++j)
      std::copy_n(sources_[program_.slopes[j]], count, &jacobian_(first, j));
  }
  if (!guessing && !std::isfinite(jacobian_.sum())) throw OffTheRecord();
  return {jacobian_.data(), m, n, false};
}

}  // namespace fmlm::curves
