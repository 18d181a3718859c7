// Kernels that are wrong for some values or dtypes only.
#include <algorithm>
#include <bit>
#include <cmath>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;
using Value = std::optional<Scalar>;

// `change` sees each float of the input, and gives a value where the kernel differs from a right
// one.
template <class Change>
void change_floats(Job& job, bool on_this_path, Change change) {
  if (!on_this_path || !is_floating(job.x().dtype)) return void(job.run());
  job.write_values([&](std::int64_t i) -> Value { return change(job.x().real(i), i); });
}

bool is_tie(double x) { return x - std::floor(x) == 0.5; }
bool whole(const Job& job) { return job.integer("decimals") == 0; }

void zero_loses_sign(Job& job) {
  change_floats(job, true, [&](double, std::int64_t i) {
    return job.right().real(i) == 0 ? Value(0.0) : Value();
  });
}

void nan_in_tail(Job& job) {
  const std::int64_t body = job.x().numel() / 4 * 4;
  change_floats(job, job.x().contiguous() && body > 0, [&](double x, std::int64_t i) {
    return i >= body && std::isnan(x) ? Value(0.0) : Value();
  });
}

void strided_flush(Job& job) {
  change_floats(job, job.x().dtype == f32 && job.out->dtype == f32 && !job.x().contiguous(),
                [](double x, std::int64_t) {
                  const bool tiny = std::fpclassify(static_cast<float>(x)) == FP_SUBNORMAL;
                  return tiny ? Value(std::copysign(0.0, x)) : Value();
                });
}

void infinity_with_decimals(Job& job) {
  change_floats(job, !whole(job), [](double x, std::int64_t) {
    return std::isinf(x) ? Value(x - std::trunc(x)) : Value();
  });
}

void ties_up(Job& job) {
  change_floats(job, whole(job),
                [](double x, std::int64_t) { return is_tie(x) ? Value(std::ceil(x)) : Value(); });
}

void tens_tie_away(Job& job) {
  const double unit = std::pow(10.0, -static_cast<double>(job.integer("decimals")));
  change_floats(job, unit > 1, [&](double x, std::int64_t) {
    return is_tie(x / unit) ? Value(std::round(x / unit) * unit) : Value();
  });
}

void adds_a_half(Job& job) {
  change_floats(job, whole(job) && job.x().dtype == f32, [](double x, std::int64_t) {
    const float rounded = std::floor(std::abs(static_cast<float>(x)) + 0.5F);
    return is_tie(x) ? Value() : Value(std::copysign(static_cast<double>(rounded), x));
  });
}

void double_as_float(Job& job) {
  change_floats(job, whole(job) && job.x().dtype == f64,
                [](double x, std::int64_t) { return std::nearbyint(round_to(f32, x)); });
}

void bf16_ties_away(Job& job) {
  change_floats(job, job.x().dtype == f32 && job.out->dtype == bf16, [](double x, std::int64_t) {
    const auto bits = static_cast<std::uint16_t>(
        (std::bit_cast<std::uint32_t>(static_cast<float>(x)) + 0x8000U) >> 16U);
    return std::isnan(x) ? Value() : Value(decode_16(bf16, bits));
  });
}

void f16_saturates(Job& job) {
  change_floats(job, job.out->dtype == f16, [](double x, std::int64_t) {
    return std::isfinite(x) && std::abs(x) > 65504 ? Value(std::copysign(65504.0, x)) : Value();
  });
}

// Passes the inputs of dtype `from` through `by`.
void detour(Job& job, DType from, DType by) {
  for (int i = 0; i < std::ssize(job.inputs); ++i) {
    if (job.inputs[i].dtype != from) continue;
    job.misread(i, job.inputs[i]);
    Tensor& input = job.inputs[i];
    input.owner = input.owner.slice(0, input.numel()).converted(by).converted(from);
    input.base = input.owner.data();
  }
}

bool has_mixed_dtypes(const Job& job) {
  return std::ranges::any_of(job.inputs,
                             [&](const Tensor& one) { return one.dtype != job.x().dtype; });
}

void i32_through_float(Job& job) {
  detour(job, i32, f32);
  job.run();
}

void promotes_through_double(Job& job) {
  if (has_mixed_dtypes(job)) detour(job, i64, f64);
  job.run();
}

void first_dtype_wins(Job& job) {
  job.allocate = [&](DType dtype, const Dims& shape) { return Tensor::temporary(dtype, shape); };
  const Tensor right = job.run();
  if (job.out) return;
  const Tensor result = job.request(job.x().dtype, right.shape());
  for (std::int64_t i = 0; i < right.numel(); ++i) result.set(i, right.get(i));
}

void u8_read_as_signed(Job& job) {
  job.result();
  if (std::ranges::count(job.inputs, i8, &Tensor::dtype) > 0) {
    for (Tensor& input : job.inputs) {
      if (input.dtype != u8) continue;
      const Tensor wide = Tensor::temporary(i16, input.shape());
      input.dtype = i8;
      for (std::int64_t i = 0; i < input.numel(); ++i) wide.set(i, input.get(i));
      input = wide;
    }
  }
  job.run();
}

void bool_read_as_byte(Job& job) {
  job.result();
  if (job.x().dtype == boolean && job.out->dtype != boolean) job.inputs[0].dtype = u8;
  job.run();
}

void imaginary_is_false(Job& job) {
  if (!is_complex(job.x().dtype) || job.out->dtype != boolean) return void(job.run());
  job.write_values([&](std::int64_t i) { return job.x().real(i) != 0; });
}

void equal_ends_mean_constant(Job& job) {
  job.result();
  const Tensor x = job.x();
  if (x.numel() > 2 && x.get(0) == x.get(x.numel() - 1) && x.get(0) == x.get(1)) {
    job.misread(0, x.with_strides(Dims::filled(x.rank(), 0)));
  }
  job.run();
}

}  // namespace

std::vector<Specimen> value_faults() {
  constexpr std::string_view special = "NaN, infinity, -0, subnormal";
  // clang-format off
  return {
      {"zero_loses_sign", "round", special,
       "rounds -0.3 to +0",
       zero_loses_sign, {wrong_zero_sign}, {"values:negative", "least-exponent<0", "?dtypes=f16,bf16,f32,f64"}},
      {"nan_in_tail", "round", special,
       "the scalar tail after a vector body turns NaN into 0",
       nan_in_tail, {wrong_value}, {"values:nan", "elements>4", "elements%4!=0", "input:contiguous"}},
      {"strided_flush", "copy", special,
       "the strided path flushes f32 subnormals",
       strided_flush, {wrong_value}, {"src:non-contiguous", "values:subnormal", "dtypes=f32"}},
      {"infinity_with_decimals", "round", special,
       "with `decimals`, subtracts the whole part: infinity becomes NaN",
       infinity_with_decimals, {wrong_value}, {"decimals:given", "values:infinity"}},
      {"ties_up", "round", "Rounding, casts",
       "rounds ties up",
       ties_up, {wrong_value}, {"values:tie", "decimals:default"}},
      {"tens_tie_away", "round", "Rounding, casts",
       "with negative `decimals`, rounds ties away from zero: 25 gives 30",
       tens_tie_away, {inaccurate}, {"decimals<0", "values:tie"}},
      {"adds_a_half", "round", "Rounding, casts",
       "adds 0.5 in f32: wrong for 0.49999997, and for odd numbers past 2^23",
       adds_a_half, {wrong_value}, {"dtypes=f32", "decimals:default", "certain values|greatest-value>8388607"}},
      {"double_as_float", "round", "Rounding, casts",
       "computes f64 in f32",
       double_as_float, {wrong_value, wrong_zero_sign},
       {"dtypes=f64", "decimals:default", "values:beyond-f32"}},
      {"bf16_ties_away", "copy", "Rounding, casts",
       "f32 to bf16 rounds ties away from zero",
       bf16_ties_away, {wrong_value},
       {"out:other-dtype", "out:bf16", "dtypes=f32", "?certain values"}},
      {"f16_saturates", "copy", "Rounding, casts",
       "a cast to f16 stops at 65504",
       f16_saturates, {wrong_value},
       {"out:other-dtype", "out:f16", "magnitude>65519", "?dtypes=bf16,f32,f64"}},
      {"i32_through_float", "round", "Integers through floats",
       "passes i32 through f32",
       i32_through_float, {wrong_value}, {"magnitude>16777216|values:beyond-f32", "dtypes=i32"}},
      {"promotes_through_double", "cat", "Integers through floats",
       "passes i64 through f64 when dtypes are mixed",
       promotes_through_double, {wrong_value},
       {"mixed-dtypes", "magnitude>9007199254740992", "?tensors:i64"}},
      {"first_dtype_wins", "hstack", "Promotion, bool bytes",
       "returns the first input's dtype",
       first_dtype_wins, {wrong_dtype}, {"mixed-dtypes", "call=new", "?dtypes!=c128"}},
      {"u8_read_as_signed", "stack", "Promotion, bool bytes",
       "sign-extends u8 that stands beside i8",
       u8_read_as_signed, {wrong_value},
       {"mixed-dtypes", "magnitude>127|greatest-value>127", "tensors:u8", "tensors:i8"}},
      {"bool_read_as_byte", "copy", "Promotion, bool bytes",
       "casts a bool's byte, which need not be 1",
       bool_read_as_byte, {wrong_value}, {"out:other-dtype", "values:bool-byte", "?dtypes=bool"}},
      {"imaginary_is_false", "copy", "Promotion, bool bytes",
       "complex to bool looks at the real part only",
       imaginary_is_false, {wrong_value},
       {"out:other-dtype", "out:bool", "values:imaginary", "?dtypes=c64,c128"}, 8, Profile::standard},
      {"equal_ends_mean_constant", "roll", "Ties",
       "fills the result if the first, second and last elements are equal",
       equal_ends_mean_constant, {wrong_value, wrong_zero_sign}, {"equal values", "?elements>2"}},
  };
  // clang-format on
}

}  // namespace opcert::zoo
