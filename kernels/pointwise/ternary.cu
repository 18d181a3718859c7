// Pointwise ops of three operands.
#include <opcert/kernels/pointwise/shared.h>

#include <array>
#include <string>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

struct Where {
  static constexpr Signature signature{
      .arity = 3, .dtypes = real_dtypes, .bool_inputs = 0b001, .out = OutDType::same};

  template <class T>
  __device__ T operator()(T condition, T x, T y) const {
    return condition != 0 ? x : y;
  }
};

enum class Fn : std::uint8_t { clamp, clamp_min, clamp_max, lerp, addcmul };

struct Ternary {
  static constexpr Signature signature{.arity = 3, .dtypes = real_dtypes};
  using Common = Choices<Fn::clamp, Fn::clamp_min, Fn::clamp_max, Fn::lerp, Fn::addcmul>;

  template <class T>
  OPCERT_OUT_OF_LINE T operator()(T x, T y, T z) const {
    return as(fn, x, y, z);
  }

  template <class T>
  __device__ __forceinline__ T as(Fn which, T x, T y, T z) const {
    switch (which) {
      case Fn::clamp: return minimum_of(maximum_of(x, y), z);
      case Fn::clamp_min: return maximum_of(x, y);
      case Fn::clamp_max: return minimum_of(x, z);
      // From the nearer end, so that the weights 0 and 1 give the ends themselves.
      case Fn::lerp: return 2 * z < 1 ? x + z * (y - x) : y - (1 - z) * (y - x);
      case Fn::addcmul: break;
    }
    return x + wrapping(value.as<T>()) * y * z;
  }

  Fn fn;
  Constant value;
};

void refuse_overflow(const opcert_value& value, DType dtype) {
  if (value.kind != OPCERT_VALUE_INTEGER && value.kind != OPCERT_VALUE_REAL) return;
  const bool whole = value.kind == OPCERT_VALUE_INTEGER;
  const double number = whole ? static_cast<double>(value.integer) : value.real;
  if (dtype == boolean || (whole && dtype == i64)) return;
  if (is_inexact(dtype) && !std::isfinite(number)) return;
  const double most = largest(dtype);
  const double least = is_inexact(dtype) ? -most : -most - 1;
  if (number >= (dtype == u8 ? 0 : least) && number <= most) return;
  throw Refused("a number overflows " + std::string(name(dtype)));
}

void clamp(const Call& call) {
  constexpr Signature signature{.arity = 3, .dtypes = real_dtypes, .optional_inputs = true};
  const bool has_min = call.input(1).kind != OPCERT_VALUE_NONE;
  const bool has_max = call.input(2).kind != OPCERT_VALUE_NONE;
  if (!has_min && !has_max) throw Refused("min or max must be given");
  for (const int i : {1, 2}) refuse_overflow(call.input(i), promoted_dtype(call, signature));
  const Fn one_sided = has_min ? Fn::clamp_min : Fn::clamp_max;
  apply(call, plan_map(call, signature), Ternary{has_min && has_max ? Fn::clamp : one_sided});
}

void interpolate(const Call& call) {
  const DType dtype = call.tensor(0).dtype;
  const bool has_weights = call.input(2).kind == OPCERT_VALUE_TENSOR && call.tensor(2).rank() > 0;
  if (!is_floating(dtype) || call.tensor(1).dtype != dtype ||
      (has_weights && call.tensor(2).dtype != dtype)) {
    throw Refused("the tensors must have one floating dtype");
  }
  apply(call, plan_map(call, {.arity = 3}), Ternary{Fn::lerp});
}

void addcmul(const Call& call) {
  apply(call, plan_map(call, {.arity = 3, .dtypes = numeric_dtypes}),
        Ternary{Fn::addcmul, Constant::of(call, "value", 1)});
}

// It is where(mask, value, input), in the input's dtype.
void masked_fill(const Call& call) {
  const DType dtype = call.tensor(0).dtype;
  opcert_value value = call.input(2);
  if (value.kind == OPCERT_VALUE_TENSOR) {
    const View view = call.tensor(2);
    if (view.rank() != 0) throw Refused("value must be a number or a 0-dim tensor");
    if (category(view.dtype) > category(dtype)) throw Refused("value is of a higher category");
  }
  refuse_overflow(value, dtype);
  if (dtype == boolean && value.kind == OPCERT_VALUE_REAL) {
    value = {.kind = OPCERT_VALUE_BOOL, .integer = value.real != 0 ? 1 : 0};
  }
  const std::array inputs{call.input(1), value, call.input(0)};
  apply(call, plan_map(call.with_inputs(inputs), Where::signature, dtype), Where{});
}

}  // namespace

Family ternary_family() {
  return pointwise_family({
      {"where", pointwise<Where>},
      {"clamp", clamp},
      {"lerp", interpolate},
      {"addcmul", addcmul},
      {"masked_fill", masked_fill},
  });
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
