#include <opcert/reference/arrays/minifloats.h>

#include <opcert/specs/float_format.h>

#include <cmath>
#include <utility>

namespace opcert {
namespace {

Array encoded(DType dtype, const Reals& values, Overflow overflow) {
  const FloatFormat format(dtype);
  Array array(dtype, values.size());
  writable_map_as<std::uint8_t>(array) =
      values.unaryExpr([&](double value) { return format.encode(value, overflow); });
  return array;
}

// Adds a convention on the elements that `applies` to, unless the ways agree on all of those.
template <class Applies>
void add_convention(Expected& expected, const char* subject, std::vector<Array> ways,
                    const Applies& applies) {
  bool differ = false;
  for (Array& way : ways) {
    way = way.clone();
    for (std::int64_t i = 0; i < way.size(); ++i) {
      if (!applies(i)) *way.at(i) = *expected.value.at(i);
    }
    differ = differ || way != ways[0];
  }
  if (differ) expected.conventions.push_back({subject, std::move(ways)});
}

Expected expect_power_of_two(const Reals& values, const Reals& by_f32, bool may_flush) {
  constexpr double least_normal = 0x1p-126;
  constexpr double largest = 0x1p127;
  const auto down = [](double size) {
    return size == 0 || !std::isfinite(size) ? size : std::ldexp(1.0, std::ilogb(size));
  };
  const auto up = [&](double size) { return down(size) == size ? size : 2 * down(size); };
  const Reals sizes = values.abs();
  const Array below = encoded(e8m0, sizes.unaryExpr(down), Overflow::saturate);
  const Array above = encoded(e8m0, sizes.unaryExpr(up), Overflow::saturate);
  Expected expected{.value = encoded(e8m0, sizes, Overflow::saturate), .low = below, .high = above};
  if (may_flush) {
    expected.alternatives = {encoded(e8m0, flushed(f32, sizes), Overflow::saturate)};
  }
  for (Eigen::Index i = 0; i < values.size(); ++i) {
    const bool has_value = by_f32[i] > 0 && values[i] <= largest;
    expected.element_leeway.push_back(has_value ? leeway::none : leeway::or_nan);
  }
  add_convention(expected, "rounding to a power of two", {expected.value, below, above},
                 [&](std::int64_t i) {
                   // Ties, and what f32 rounds or holds as a subnormal, go either way.
                   const double value = values[i];
                   return value == by_f32[i] && value >= least_normal && value <= largest &&
                          value != 1.5 * down(value);
                 });
  return expected;
}

}  // namespace

Expected expect_minifloat(const Reals& values, DType from, DType to, Accuracy accuracy) {
  const Reals by_f32 = rounded_to(f32, values);
  const bool fast = accuracy == Accuracy::fast;
  if (to == e8m0) return expect_power_of_two(values, by_f32, fast);
  Expected expected{.value = from_reals(to, values), .leeway = leeway::nan_payload};
  const auto admit = [&](const Reals& others) {
    Array alternative = from_reals(to, others);
    if (alternative != expected.value) expected.alternatives.push_back(std::move(alternative));
  };
  if (info(from).digits > info(f32).digits) admit(by_f32);
  if (fast && is_inexact(from)) {
    admit(flushed(from, values));
    admit(flushed(to, to_reals(expected.value)));
  }
  admit_overflow(expected, values.min(by_f32), values.max(by_f32));
  return expected;
}

void admit_overflow(Expected& expected, const Reals& low, const Reals& high) {
  const DType dtype = expected.value.dtype();
  const FloatFormat format(dtype);
  const auto overflows = [&](double value) {
    return !std::isnan(value) && format.overflows(value);
  };
  const Reals furthest = (high.abs() < low.abs()).select(low, high);
  if (!furthest.unaryExpr(overflows).any()) return;

  std::vector<Array> ways;
  for (const Overflow way : {Overflow::saturate, Overflow::non_finite}) {
    ways.push_back(encoded(dtype, furthest, way));
    for (std::int64_t i = 0; i < furthest.size(); ++i) {
      if (!overflows(furthest[i])) *ways.back().at(i) = *expected.value.at(i);
    }
    expected.alternatives.push_back(ways.back());
  }
  add_convention(expected, "overflow", ways, [&](std::int64_t i) {
    return std::isfinite(furthest[i]) &&
           (low[i] > 0 ? overflows(low[i]) : high[i] < 0 && overflows(high[i]));
  });
  add_convention(expected, "infinity", ways,
                 [&](std::int64_t i) { return std::isinf(low[i]) && low[i] == high[i]; });
}

}  // namespace opcert
