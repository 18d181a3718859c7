#include <opcert/harness/measure/grader.h>

#include <opcert/harness/judge/flushing.h>
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace opcert::sweep {
namespace {

// Few enough for the reference's temporaries to stay in the cache.
constexpr std::int64_t block_elements = 2048;
constexpr double huge = 1e200;  // ulp, and yet no infinite error
constexpr double infinity = std::numeric_limits<double>::infinity();

Kind kind_of(Match match) {
  if (match == Match::zero_sign) return Kind::wrong_zero_sign;
  if (match == Match::inaccurate) return Kind::inaccurate;
  return match == Match::unwritten ? Kind::unwritten_output : Kind::wrong_value;
}

Array gathered(const Array& values, const std::vector<int>& indices) {
  Array some(values.dtype(), std::ssize(indices));
  for (std::int64_t i = 0; i < some.size(); ++i) {
    std::memcpy(some.at(i), values.at(indices[i]), size_of(values.dtype()));
  }
  return some;
}

// As Array::converted, and quick for the types that come by the billion.
Array as_floats(const Array& values) {
  if (values.dtype() != boolean) return values.converted(f32);
  Array floats(f32, values.size());
  std::ranges::copy(values.as<std::uint8_t>(), floats.as<float>().begin());
  return floats;
}

// The spacing of a dtype's values around a number; 1 for whole numbers.
class Spacing {
 public:
  explicit Spacing(DType dtype) {
    if (!is_floating(dtype)) return;
    least_ = std::ldexp(1.0, 2 - info(dtype).max_exponent);
    most_ = std::ldexp(1.0, info(dtype).max_exponent - 1);
    relative_ = std::ldexp(1.0, 1 - info(dtype).digits);
  }
  double operator()(double value) const {
    constexpr std::uint64_t exponent_bits = std::uint64_t{0x7FF} << 52U;
    const auto power = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & exponent_bits);
    const double above = power > least_ ? power : least_;
    return (above < most_ ? above : most_) * relative_;
  }

 private:
  double least_ = 1;
  double most_ = 1;
  double relative_ = 1;
};

// Whether an element is neither its true result nor near it. Nearly none is, so this has no branch,
// and runs on vectors.
template <class Real, class IsNear>
bool any_apart(std::span<const Real> got, const double* exact, IsNear is_near) {
  double found = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double value = got[i];
    const bool got_nan = std::isnan(value);
    const bool owed_nan = std::isnan(exact[i]);
    const bool same = value == exact[i];
    const bool near = is_near(value, exact[i]);
    found = ((got_nan & owed_nan) | same | near) != 0 ? found : 1;
  }
  return found != 0;
}

// The least magnitude that rounds to infinity.
double overflow_edge(DType dtype) {
  if (!is_floating(dtype)) return infinity;
  return std::ldexp(1 - std::ldexp(1.0, -info(dtype).digits - 1), info(dtype).max_exponent);
}

}  // namespace

Grader::Grader(const Op& op, const Call& call)
    : op_(op),
      attrs_(call.attrs),
      accuracy_(call.accuracy),
      own_(call.own),
      dtype_(call.inputs[0].dtype()),
      result_(call.stored[0]),
      rank_(call.inputs[0].shape().size()),
      patterns_(dtype_),
      screen_(pointwise::Screen::of(op.reference, call)),
      exact_(block_elements) {}

template <class Use>
auto Grader::with_call(const Array& inputs, DType result, Accuracy accuracy, Use use) const {
  Dims shape = Dims::filled(rank_, 1);
  shape[rank_ - 1] = inputs.size();
  const Values values(shape, inputs);
  const ResultSpec spec{result, shape};
  return use(Call{{&values, 1}, attrs_, {&spec, 1}, {result}, accuracy, own_},
             Range{0, 0, inputs.size()});
}

Expected Grader::expect(const Array& inputs, DType result, Accuracy accuracy) const {
  return with_call(inputs, result, accuracy, std::cref(op_.reference.expect));
}

// What `judge` makes of each element in a case of its own. Empty if all are right.
std::vector<Match> Grader::verdicts_of(const Array& inputs, const Array& got,
                                       const Expected& expected, const Array& poison) const {
  std::vector<Match> matches = compare(got, expected, poison).matches;
  with_call(inputs, result_, accuracy_, [&](const Call& call, const Range& range) {
    excuse_flushing(op_.reference, call, range, got, expected, matches);
  });
  std::optional<std::vector<Match>> fast;
  for (std::int64_t i = 0; i < std::ssize(matches); ++i) {
    if (matches[i] == Match::poison_nan) {
      matches[i] = may_become(inputs.slice(i, 1), poison) ? Match::right : Match::unwritten;
    }
    if (matches[i] != Match::wrong || accuracy_ == Accuracy::fast) continue;
    if (!fast) fast = compare(got, expect(inputs, result_, Accuracy::fast), {}).matches;
    if (fast->empty() || (*fast)[i] < Match::wrong) matches[i] = Match::inaccurate;
  }
  return matches;
}

std::vector<Match> Grader::screened_verdicts(const Array& inputs, const Array& got,
                                             const Array& poison) {
  if (doubtful_.empty()) return {};
  const Array some = gathered(inputs, doubtful_);
  const std::vector<Match> theirs =
      verdicts_of(some, gathered(got, doubtful_), expect(some, result_, accuracy_), poison);
  std::vector<Match> matches(theirs.empty() ? 0 : inputs.size());
  for (std::size_t i = 0; i < theirs.size(); ++i) matches[doubtful_[i]] = theirs[i];
  return matches;
}

// Expected holds rounded values. Where it has a bound, the op on wider inputs gives finer ones.
void Grader::find_exact(const Array& inputs, const Expected& expected) {
  const DType wider = op_.spec.dtypes.contains(f64) ? f64 : f32;
  const bool refines = !expected.low.empty() && result_ == dtype_ && wider != dtype_ &&
                       op_.spec.dtypes.contains(wider);
  const Array values =
      refines ? expect(inputs.converted(wider), wider, Accuracy::strict).value : expected.value;
  if (values.dtype() == f32) {
    std::ranges::copy(values.as<float>(), exact_.begin());
  } else {
    const Array doubles = values.converted(f64);
    std::ranges::copy(doubles.as<double>(), exact_.begin());
  }
}

template <class Real>
void Grader::add_errors(std::int64_t first, std::span<const Real> got,
                        const std::vector<Match>& matches, measure::Segment& segment) const {
  const Spacing spacing(result_);
  const auto is_near = [&, ulps = std::min(segment.error, huge)](double value, double exact) {
    return std::abs(value - exact) <= ulps * spacing(exact);
  };
  const bool has_news = segment.error == 0
                            ? any_apart(got, exact_.data(), [](double, double) { return false; })
                            : any_apart(got, exact_.data(), is_near);
  if (!has_news) return;
  const double edge = overflow_edge(result_);
  const double* const exact = exact_.data();
  double largest = segment.error;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double value = got[i];
    double error = std::abs(value - exact[i]) / spacing(exact[i]);
    if (!(error < infinity)) {
      const bool agrees = std::isnan(value) ? std::isnan(exact[i])
                                            : std::isinf(value) && value * exact[i] > 0 &&
                                                  std::abs(exact[i]) >= edge;
      const bool right = matches.empty() || matches[i] == Match::right;
      if (right && !agrees) ++segment.excused;
      error = right || agrees ? 0 : infinity;
    }
    if (error <= largest) continue;
    largest = segment.error = error;
    segment.worst = first + static_cast<std::int64_t>(i);
    segment.got = value;
    segment.exact = exact[i];
  }
}

void Grader::grade_block(Places places, const std::byte* results, const Array& poison,
                         measure::Segment& segment) {
  const Array inputs = patterns_.array(places, places.size());
  Array got(result_, places.size());
  std::memcpy(got.data(), results, got.size_bytes());
  const bool fits_f32 = result_ == boolean || swept_dtypes.contains(result_);
  const Array reals = fits_f32 ? as_floats(got) : got.converted(f64);

  if (screen_) {
    const Array x = as_floats(inputs);
    const bool has_poison = !poison.empty() && poison.dtype() == f32;
    screen_->run(x.as<float>(), reals.as<float>(), has_poison ? poison.as<std::uint32_t>()[0] : 0,
                 exact_, doubtful_);
  }
  std::vector<Match> matches;
  if (screen_ && dtype_ == f32) {
    matches = screened_verdicts(inputs, got, poison);
  } else {
    const Expected expected = expect(inputs, result_, accuracy_);
    matches = verdicts_of(inputs, got, expected, poison);
    if (!screen_) find_exact(inputs, expected);
  }

  for (std::int64_t i = 0; i < std::ssize(matches); ++i) {
    if (matches[i] == Match::right) continue;
    ++segment.broken;
    segment.witnesses.try_emplace(kind_of(matches[i]), places.begin + i);
  }
  if (fits_f32) {
    add_errors(places.begin, reals.as<float>(), matches, segment);
  } else {
    add_errors(places.begin, reals.as<double>(), matches, segment);
  }
}

measure::Segment Grader::grade(Places places, const std::byte* got, const Array& poison) {
  measure::Segment segment{.first = places.begin, .count = places.size(), .worst = places.begin};
  for (std::int64_t begin = places.begin; begin < places.end; begin += block_elements) {
    grade_block({begin, std::min(begin + block_elements, places.end)},
                got + (begin - places.begin) * size_of(result_), poison, segment);
  }
  return segment;
}

}  // namespace opcert::sweep
