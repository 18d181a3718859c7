#include <opcert/reference/arrays/cast.h>

#include <opcert/reference/arrays/minifloats.h>
#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/arrays/piecewise.h>

#include <cmath>
#include <utility>

namespace opcert {
namespace {

bool is_16_bit_float(DType dtype) { return dtype == f16 || dtype == bf16; }

void add_alternative(Expected& expected, Array alternative) {
  if (alternative != expected.value) expected.alternatives.push_back(std::move(alternative));
}

// Complex values lie as (real, imaginary) pairs, so these are the rows of a 2 x n array.
auto real_parts(const Reals& pairs) { return pairs.reshaped(2, pairs.size() / 2).row(0); }
auto imaginary_parts(const Reals& pairs) { return pairs.reshaped(2, pairs.size() / 2).row(1); }

Reals with_zero_imaginary_parts(const Reals& values) {
  Reals pairs = Reals::Zero(2 * values.size());
  for (Eigen::Index i = 0; i < values.size(); ++i) pairs[2 * i] = values[i];
  return pairs;
}

// Past 2^53, keeps the leading bits and notes in the last of them whether any were cut off, so that
// rounding on to a narrower type gives what rounding the integer would.
template <class Whole>
double narrowable(Whole value) {
  constexpr std::uint64_t cut = 0x7ff;
  const auto bits = static_cast<std::uint64_t>(value);
  const auto nearest = static_cast<double>(value);
  if (std::abs(nearest) <= 0x1p53 || (bits & cut) == 0) return nearest;
  return static_cast<double>(static_cast<Whole>((bits & ~cut) | (cut + 1)));
}

Reals narrowable_reals(const Array& values) {
  if (values.dtype() == u64) {
    return map_as<std::uint64_t>(values).unaryExpr(&narrowable<std::uint64_t>);
  }
  return to_wholes(values).unaryExpr(&narrowable<std::int64_t>);
}

Expected truncate(const Reals& values, DType dtype) {
  const double limit = std::ldexp(1.0, info(dtype).digits);
  const double least = is_signed(dtype) ? -limit : 0;
  Wholes wholes = Wholes::Zero(values.size());
  std::vector<Leeway> leeways;
  for (Eigen::Index i = 0; i < values.size(); ++i) {
    const double whole = std::trunc(values[i]);
    if (least <= whole && whole < limit) {
      wholes[i] = static_cast<std::int64_t>(whole < 0x1p63 ? whole : whole - 0x1p64);
    } else {
      leeways.resize(values.size());
      leeways[i] = leeway::unspecified;
    }
  }
  return {.value = from_wholes(dtype, wholes), .element_leeway = std::move(leeways)};
}

// `values` are those of an array of dtype `from`, as to_reals gives them.
Expected cast_reals(Reals values, DType from, DType to) {
  if (is_complex(from) && to == boolean) {
    const auto nonzero = real_parts(values) != 0 || imaginary_parts(values) != 0;
    return {.value = from_wholes(to, nonzero.transpose().cast<std::int64_t>())};
  }
  if (to == boolean) return {.value = from_wholes(to, (values != 0).cast<std::int64_t>())};
  if (is_complex(from) && !is_complex(to)) values = Reals(real_parts(values).transpose());
  if (!is_complex(from) && is_complex(to)) values = with_zero_imaginary_parts(values);
  if (is_integer(to)) return truncate(values, to);

  Expected expected{.value = from_reals(to, values), .leeway = leeway::nan_payload};
  if (is_16_bit_float(to) && info(from).digits > info(f32).digits) {
    add_alternative(expected, from_reals(to, rounded_to(f32, values)));
  }
  return expected;
}

Expected cast_wholes(const Array& values, DType to) {
  if (!is_inexact(to)) return {.value = from_wholes(to, to_wholes(values))};
  return cast_reals(part_of(to) == f64 ? to_reals(values) : narrowable_reals(values),
                    values.dtype(), to);
}

Expected convert(const Array& values, DType to, Accuracy accuracy) {
  const DType from = values.dtype();
  if (!is_inexact(from)) return cast_wholes(values, to);
  Expected expected = cast_reals(to_reals(values), from, to);
  if (accuracy == Accuracy::fast) {
    add_alternative(expected, cast_reals(flushed(from, to_reals(values)), from, to).value);
    if (is_inexact(to))
      add_alternative(expected, from_reals(to, flushed(to, to_reals(expected.value))));
  }
  return expected;
}

Expected moved(const Array& values) {
  Expected expected{.value = values};
  if (values.dtype() == boolean && map_as<std::uint8_t>(values).maxCoeff() > 1) {
    Array plain(boolean, values.size());
    writable_map_as<std::uint8_t>(plain) = map_as<std::uint8_t>(values).min(1);
    expected.alternatives.push_back(plain);
  }
  return expected;
}

}  // namespace

Expected expect_cast(const Array& values, DType dtype, Accuracy accuracy) {
  if (values.empty()) return {.value = Array(dtype, 0)};
  if (values.dtype() == dtype) return moved(values);
  if (is_packed(dtype) || is_packed(values.dtype())) {
    return {.value = Array::of(dtype, std::vector<Scalar>(values.size())),
            .leeway = leeway::unspecified};
  }
  if (is_minifloat(dtype)) {
    Reals reals = is_inexact(values.dtype()) ? to_reals(values) : narrowable_reals(values);
    if (is_complex(values.dtype())) reals = Reals(real_parts(reals).transpose());
    return expect_minifloat(reals, values.dtype(), dtype, accuracy);
  }
  return piecewise(values.size(), [&](std::int64_t begin, std::int64_t count) {
    return convert(values.slice(begin, count), dtype, accuracy);
  });
}

Array cast(const Array& values, DType dtype) {
  return values.dtype() == dtype ? values : expect_cast(values, dtype, Accuracy::strict).value;
}

}  // namespace opcert
