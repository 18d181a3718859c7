// Pointwise kernels with a wrong formula, a wrong type on the way, or a wrong broadcast.
#include <algorithm>
#include <cmath>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;
using Value = std::optional<Scalar>;

// Whether the inputs and the result have one dtype, from among these, and one shape.
bool is_plain(Job& job, DTypeSet dtypes) {
  const Tensor& result = job.result();
  for (int i = 0; i < std::ssize(job.inputs); ++i) {
    const Tensor& input = job.inputs[i];
    if (job.call().inputs[i].kind != OPCERT_VALUE_TENSOR) return false;
    if (input.dtype != result.dtype || input.shape() != result.shape()) return false;
  }
  return dtypes.contains(result.dtype);
}

// `formula` gives element i in such a call.
void compute(Job& job, DTypeSet dtypes, const std::function<Value(std::int64_t i)>& formula) {
  if (!is_plain(job, dtypes)) return void(job.run());
  job.write_values(formula);
}

template <float (*formula)(float)>
void in_f32(Job& job) {
  compute(job, {f32}, [&](std::int64_t i) -> Value {
    const auto x = static_cast<float>(job.x().real(i));
    return std::isfinite(x) && x != 0 ? Value(static_cast<double>(formula(x))) : Value();
  });
}

float exp_minus_one(float x) { return std::exp(x) - 1; }
float log_of_sum(float x) { return std::log(1 + x); }
float exp_over_sum(float x) { return std::exp(x) / (1 + std::exp(x)); }
float tanh_of_exps(float x) { return std::expm1(2 * x) / (std::exp(2 * x) + 1); }
float sin_reduced(float x) {
  return std::abs(x) < 1e6F ? std::sin(x)
                            : static_cast<float>(std::sin(std::fmod(x, 6.283185307179586)));
}

void relu_drops_nan(Job& job) {
  compute(job, floating_dtypes,
          [&](std::int64_t i) { return std::isnan(job.x().real(i)) ? Value(0.0) : Value(); });
}

void gelu_always_tanh(Job& job) {
  compute(job, {f32}, [&](std::int64_t i) {
    const double x = job.x().real(i);
    const double inner = 0.7978845608028654 * (x + 0.044715 * x * x * x);
    return std::isfinite(x) ? Value(x / 2 * (1 + std::tanh(inner))) : Value();
  });
}

void softplus_has_no_threshold(Job& job) {
  const opcert_value* beta = opcert_find_attr(&job.call(), "beta");
  const double scale = beta->kind == OPCERT_VALUE_NONE ? 1 : beta->real;
  compute(job, floating_dtypes, [&](std::int64_t i) {
    const double scaled = job.x().real(i) * scale;
    return std::abs(scaled) < 20 ? Value(std::log1p(std::exp(scaled)) / scale) : Value();
  });
}

void log_through_f32(Job& job) {
  compute(job, {f64}, [&](std::int64_t i) { return round_to(f32, job.right().real(i)); });
}

void floor_through_i32(Job& job) {
  compute(job, floating_dtypes, [&](std::int64_t i) {
    const double x = job.x().real(i);
    return std::isfinite(x) && std::abs(x) > 0x1p31 ? Value(std::copysign(0x1p31, x)) : Value();
  });
}

void maximum_through_double(Job& job) {
  compute(job, {i64}, [&](std::int64_t i) { return job.right().real(i); });
}

void maximum_is_fmax(Job& job) {
  compute(job, floating_dtypes,
          [&](std::int64_t i) { return std::fmax(job.x().real(i), job.inputs[1].real(i)); });
}

void remainder_of_c(Job& job) {
  compute(job, {i8, i16, i32},
          [&](std::int64_t i) { return std::fmod(job.x().real(i), job.inputs[1].real(i)); });
}

void floor_of_rounded_quotient(Job& job) {
  const opcert_value* mode = opcert_find_attr(&job.call(), "rounding_mode");
  const bool floors = mode->kind == OPCERT_VALUE_TEXT && std::string_view(mode->text) == "floor";
  compute(job, floors ? DTypeSet{f32} : DTypeSet{}, [&](std::int64_t i) {
    const double quotient = round_to(f32, job.x().real(i) / job.inputs[1].real(i));
    return std::abs(quotient) >= 1 ? Value(std::floor(quotient)) : Value();
  });
}

void number_as_f16(Job& job) {
  const bool by_number = job.call().inputs[1].kind == OPCERT_VALUE_REAL;
  if (!by_number || job.x().dtype != f16 || job.result().dtype != f16) return void(job.run());
  const double factor = round_to(f16, job.inputs[1].real(0));
  job.write_values([&](std::int64_t i) { return job.x().real(i) * factor; });
}

void copysign_by_comparison(Job& job) {
  compute(job, floating_dtypes, [&](std::int64_t i) {
    return job.inputs[1].real(i) == 0 ? Value(std::abs(job.x().real(i))) : Value();
  });
}

// Right for a trailing part of the shape, as in a bias.
void broadcast_by_modulo(Job& job) {
  const Tensor& result = job.result();
  const Tensor other = job.inputs[1];
  if (other.numel() > 1 && result.numel() > other.numel()) {
    const Tensor tiled = Tensor::temporary(other.dtype, result.shape());
    for (std::int64_t i = 0; i < tiled.numel(); ++i)
      tiled.set_bytes(i, other.at(i % other.numel()));
    job.misread(1, tiled);
  }
  job.run();
}

void clamp_min_wins(Job& job) {
  compute(job, real_dtypes, [&](std::int64_t i) {
    const bool crossed = job.inputs[1].real(i) > job.inputs[2].real(i);
    return crossed && !std::isnan(job.x().real(i)) ? Value(job.inputs[1].get(i)) : Value();
  });
}

void where_by_arithmetic(Job& job) {
  const Tensor& result = job.result();
  const auto is_full = [&](const Tensor& input) { return input.shape() == result.shape(); };
  if (!std::ranges::all_of(job.inputs, is_full) || !is_floating(result.dtype))
    return void(job.run());
  job.write_values([&](std::int64_t i) {
    const double unused = job.inputs[job.x().real(i) != 0 ? 2 : 1].real(i);
    return std::isfinite(unused) ? Value() : Value(unused * 0);
  });
}

}  // namespace

std::vector<Specimen> pointwise_faults() {
  constexpr std::string_view special = "NaN, infinity, -0, subnormal";
  constexpr std::string_view rounding = "Rounding, casts";
  constexpr std::string_view arguments = "Axes and arguments";
  // clang-format off
  return {
      {"exp_minus_one", "expm1", rounding,
       "computes exp(x) - 1",
       in_f32<exp_minus_one>, {wrong_value}, {"least-exponent<*", "dtypes=f32"}},
      {"log_of_sum", "log1p", rounding,
       "computes log(1 + x)",
       in_f32<log_of_sum>, {wrong_value}, {"least-exponent<*", "dtypes=f32"}},
      {"exp_over_sum", "sigmoid", special,
       "computes exp(x) / (1 + exp(x)): NaN from 89 on",
       in_f32<exp_over_sum>, {wrong_value}, {"greatest-value>88", "dtypes=f32"}},
      {"tanh_of_exps", "tanh", special,
       "divides two exponentials: NaN from 45 on",
       in_f32<tanh_of_exps>, {wrong_value}, {"greatest-value>44", "dtypes=f32"}},
      {"sin_reduced", "sin", rounding,
       "reduces a large argument by the double nearest to 2 pi",
       in_f32<sin_reduced>, {inaccurate}, {"magnitude>*", "dtypes=f32"}},
      {"relu_drops_nan", "relu", special,
       "computes x > 0 ? x : 0, which turns NaN into 0",
       relu_drops_nan, {wrong_value}, {"values:nan"}},
      {"gelu_always_tanh", "gelu", arguments,
       "ignores `approximate`, and takes the tanh form",
       gelu_always_tanh, {wrong_value}, {"approximate:default", "dtypes=f32"}},
      {"softplus_has_no_threshold", "softplus", arguments,
       "takes `threshold` to be 20",
       softplus_has_no_threshold, {wrong_value, inaccurate}, {"threshold:given"}},
      {"log_through_f32", "log", rounding,
       "gives f64 results with the digits of f32",
       log_through_f32, {wrong_value}, {"dtypes=f64", "?greatest-value>0"}},
      {"floor_through_i32", "floor", rounding,
       "casts to i32 and back",
       floor_through_i32, {wrong_value}, {"magnitude>2147483648", "?dtypes=bf16,f32,f64"}},
      {"maximum_through_double", "maximum", "Integers through floats",
       "passes i64 through f64",
       maximum_through_double, {wrong_value}, {"magnitude>9007199254740992", "dtypes=i64"}},
      {"maximum_is_fmax", "maximum", special,
       "calls fmax, which drops a NaN",
       maximum_is_fmax, {wrong_value}, {"values:nan"}},
      {"remainder_of_c", "remainder", rounding,
       "takes C's % for integers: the sign of the dividend",
       remainder_of_c, {wrong_value}, {"values:negative", "dtypes=i8,i16,i32"}},
      {"floor_of_rounded_quotient", "div", rounding,
       "floors the rounded quotient: 1 by 0.1 gives 10",
       floor_of_rounded_quotient, {inaccurate},
       {"rounding_mode=floor", "dtypes=f32", "?certain values"}},
      {"number_as_f16", "mul", "Promotion, bool bytes",
       "rounds a plain number to f16",
       number_as_f16, {inaccurate}, {"other:number", "dtypes=f16", "?certain values"}},
      {"copysign_by_comparison", "copysign", special,
       "tests other < 0, and misses -0",
       copysign_by_comparison, {wrong_value, wrong_zero_sign},
       {"other:values:negative-zero", "?dtypes=f16,bf16,f32,f64"}},
      {"broadcast_by_modulo", "add", "Zero and negative strides",
       "broadcasts by the flat index modulo the size of `other`",
       broadcast_by_modulo, {wrong_value}, {"mixed-shapes", "?other:size-1-dim"}},
      {"clamp_min_wins", "clamp", arguments,
       "gives `min` where it is above `max`",
       clamp_min_wins, {wrong_value, unwritten_output},
       {"min:given", "max:given", "?certain values"}},
      {"where_by_arithmetic", "where", special,
       "computes c * x + (1 - c) * y, so that the unused side's NaN or infinity leaks",
       where_by_arithmetic, {wrong_value}, {"values:non-finite"}},
  };
  // clang-format on
}

}  // namespace opcert::zoo
