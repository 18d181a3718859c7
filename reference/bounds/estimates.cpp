#include <opcert/reference/bounds/estimates.h>

namespace opcert {
namespace {

// So that a kernel whose errors are typical of either is not blamed.
void widen_typical(Expected& first, const Expected& second) {
  if (first.typical.sizes.empty() || second.typical.sizes.empty()) {
    first.typical = {};
    return;
  }
  for (std::size_t i = 0; i < first.exact.size(); ++i) {
    double& size = first.typical.sizes[i];
    size = size > 0 && second.typical.sizes[i] > 0 ? std::max(size, second.typical.sizes[i]) : 0;
    first.typical.drifts[i] =
        std::max(first.typical.drifts[i],
                 second.typical.drifts[i] + std::abs(second.exact[i] - first.exact[i]));
  }
}

}  // namespace

Estimates::Estimates(const Call& call, std::int64_t count, int result)
    : call_(call),
      result_(result),
      parts_(is_complex(call.results[result].dtype) ? 2 : 1),
      value_(count * parts_),
      low_(count * parts_),
      high_(count * parts_) {}

void Estimates::begin_typical() { drifts_ = sizes_ = Reals::Zero(value_.size()); }

Expected Estimates::expected(Leeway more) const {
  Expected expected = expect_between(call_, result_, value_, low_, high_);
  expected.leeway |= more;
  expected.element_leeway = leeways_;
  const double samples = static_cast<double>(value_.size()) / static_cast<double>(together_);
  add_typical(expected, call_, result_, value_, drifts_, sizes_, samples);
  return expected;
}

Expected either(Expected first, const Expected& second) {
  const auto combine = [](Array& ends, const Array& others, double (*pick)(double, double)) {
    ends = from_reals(ends.dtype(), to_reals(ends).binaryExpr(to_reals(others), pick));
  };
  combine(first.low, second.low, std::fmin);
  combine(first.high, second.high, std::fmax);
  widen_typical(first, second);
  if (second.value != first.value) first.alternatives.push_back(second.value);
  first.alternatives.insert(first.alternatives.end(), second.alternatives.begin(),
                            second.alternatives.end());
  for (std::int64_t i = 0; i < std::ssize(second.element_leeway); ++i) {
    allow(first, i, second.element_leeway[i]);
  }
  return first;
}

Expected one_of(Expected first, const Expected& second) {
  constexpr int most_listed = 8;
  const DType dtype = first.value.dtype();
  const Reals first_value = to_reals(first.value);
  const Reals first_low = to_reals(first.low);
  const Reals first_high = to_reals(first.high);
  Reals low = to_reals(second.low);
  Reals high = to_reals(second.high);
  std::vector<Reals> listed;
  for (Eigen::Index i = 0; i < low.size(); ++i) {
    const bool apart = low[i] > first_high[i] || high[i] < first_low[i];
    if (!apart || next_after(dtype, low[i], most_listed - 1) < high[i]) continue;
    listed.resize(most_listed, first_value);
    for (int step = 0; step < most_listed; ++step) {
      listed[step][i] = std::min(next_after(dtype, low[i], step), high[i]);
    }
    low[i] = first_low[i];
    high[i] = first_high[i];
  }
  for (const Reals& values : listed) first.alternatives.push_back(from_reals(dtype, values));
  Expected rest = second;
  rest.low = from_reals(dtype, low);
  rest.high = from_reals(dtype, high);
  return either(std::move(first), rest);
}

Expected after_cast(const Call& call, DType dtype, const std::function<Expected(Reading)>& expect) {
  if (size_of(dtype) > 2 || info(call.inputs[0].dtype()).digits <= info(f32).digits) {
    return expect({dtype});
  }
  return either(expect({dtype}), expect({dtype, Reading::Way::cast_by_way_of_f32}));
}

double narrow_unit(DType dtype, Accuracy accuracy) {
  return accuracy == Accuracy::fast ? narrow_rounding(dtype, 1.0) : 0;
}

}  // namespace opcert
