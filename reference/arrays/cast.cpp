#include <opcert/reference/arrays/cast.h>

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
double narrowable(std::int64_t value) {
  constexpr std::int64_t exact = std::int64_t{1} << 53U;
  constexpr std::uint64_t cut = 0x7ff;
  const auto bits = static_cast<std::uint64_t>(value);
  if ((-exact <= value && value <= exact) || (bits & cut) == 0) return static_cast<double>(value);
  return static_cast<double>(static_cast<std::int64_t>((bits & ~cut) | (cut + 1)));
}

Expected truncate(const Reals& values, DType dtype) {
  const double limit = std::ldexp(1.0, info(dtype).digits);
  const double least = dtype == u8 ? 0 : -limit;
  Wholes wholes = Wholes::Zero(values.size());
  std::vector<Leeway> leeways;
  for (Eigen::Index i = 0; i < values.size(); ++i) {
    const double whole = std::trunc(values[i]);
    if (least <= whole && whole < limit) {
      wholes[i] = static_cast<std::int64_t>(whole);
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
  const Wholes wholes = to_wholes(values);
  if (!is_inexact(to)) return {.value = from_wholes(to, wholes)};
  if (part_of(to) == f64) return cast_reals(wholes.cast<double>(), values.dtype(), to);
  return cast_reals(wholes.unaryExpr(&narrowable), values.dtype(), to);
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
  return piecewise(values.size(), [&](std::int64_t begin, std::int64_t count) {
    return convert(values.slice(begin, count), dtype, accuracy);
  });
}

Array cast(const Array& values, DType dtype) {
  return values.dtype() == dtype ? values : expect_cast(values, dtype, Accuracy::strict).value;
}

}  // namespace opcert
