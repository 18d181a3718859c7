#include <opcert/harness/judge/flushing.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace opcert {
namespace {

// No plan puts tiny values into a longer input.
constexpr std::int64_t most_searched_elements = std::int64_t{1} << 23U;

// Whether it is subnormal, or its square is in the type that a kernel computes in.
bool is_tiny(const Array& values, std::int64_t index) {
  const DType dtype = values.dtype();
  if (!is_floating(dtype) || is_packed(dtype)) return false;
  const int exponent = std::max(min_exponent(dtype), min_exponent(dtype == f64 ? f64 : f32) / 2);
  const double size = std::abs(to_double(values.get(index)));
  return size > 0 && size <= std::ldexp(1.0, exponent);
}

Values without_tiny_values(const Values& input) {
  if (input.is_absent() || input.is_scalar() || input.size() > most_searched_elements) return input;
  Array values = input.read(0, input.size()).clone();
  for (std::int64_t i = 0; i < values.size(); ++i) {
    if (is_tiny(values, i)) values.set(i, to_double(values.get(i)) * 0.0);
  }
  return {input.shape(), std::move(values)};
}

}  // namespace

void excuse_flushing(const Reference& reference, const Call& call, const Range& range,
                     const Array& got, const Expected& expected, std::vector<Match>& matches) {
  const auto is_off = [](Match match) {
    return match == Match::wrong || match == Match::zero_sign;
  };
  if (!call.own.flushes || call.accuracy == Accuracy::fast) return;
  if (std::ranges::none_of(matches, is_off)) return;
  Call relaxed = call;
  relaxed.accuracy = Accuracy::fast;
  const std::vector<Match> fast = compare(got, reference.expect(relaxed, range), {}).matches;

  std::vector<Values> inputs;
  inputs.reserve(call.inputs.size());
  for (const Values& input : call.inputs) inputs.push_back(without_tiny_values(input));
  Call flushed = call;
  flushed.inputs = inputs;
  const Array other = reference.expect(flushed, range).value;

  for (std::int64_t i = 0; i < std::ssize(matches); ++i) {
    const bool depends = std::memcmp(other.at(i), expected.value.at(i), size_of(got.dtype())) != 0;
    if (!is_off(matches[i]) || !(depends || is_tiny(expected.value, i))) continue;
    matches[i] = std::min(matches[i], fast.empty() ? Match::right : fast[i]);
  }
}

}  // namespace opcert
