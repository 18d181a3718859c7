// Pointwise ops of two operands.
#include <opcert/kernels/pointwise/shared.h>

#include <string_view>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// x * y, or x + alpha * y. These are the commonest ops, so they stay inline.
struct Arithmetic {
  static constexpr Signature signature{.arity = 2, .dtypes = all_dtypes};

  template <class T>
  __device__ T operator()(T x, T y) const {
    return multiplies ? wrapping(x) * y : x + wrapping(alpha.as<T>()) * y;
  }

  template <class T>
  __device__ Complex<T> operator()(Complex<T> x, Complex<T> y) const {
    if (multiplies) return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
    return {x.re + alpha.as<T>() * y.re, x.im + alpha.as<T>() * y.im};
  }

  bool multiplies;
  Constant alpha;
};

Constant checked_alpha(const Call& call) {
  const DType dtype = promoted_dtype(call, Arithmetic::signature);
  const auto kind = call.attr("alpha").kind;
  if (kind == OPCERT_VALUE_REAL && !is_inexact(dtype)) throw Refused("alpha must be an integer");
  if (kind == OPCERT_VALUE_BOOL && dtype != boolean) throw Refused("alpha must not be a bool");
  const Constant alpha = Constant::of(call, "alpha", 1);
  return dtype == boolean ? Constant::of(alpha.whole != 0 ? 1 : 0) : alpha;
}

void add(const Call& call) { apply(call, Arithmetic{false, checked_alpha(call)}); }

void sub(const Call& call) {
  for (const int i : {0, 1}) {
    const auto kind = call.input(i).kind;
    if (kind == OPCERT_VALUE_TENSOR ? call.tensor(i).dtype == boolean : kind == OPCERT_VALUE_BOOL) {
      throw Refused("not defined for bool");
    }
  }
  const Constant alpha = checked_alpha(call);
  const auto whole = static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(alpha.whole));
  apply(call, Arithmetic{false, {whole, -alpha.wide, -alpha.single}});
}

void mul(const Call& call) { apply(call, Arithmetic{true}); }

// clang-format off
enum class Fn : std::uint8_t {
  div, div_trunc, div_floor, remainder, fmod, pow, atan2, maximum, minimum, copysign,
  bitwise_and, bitwise_or, bitwise_xor,
};
// clang-format on

// Whether rounding a quotient down, not towards zero, changes it.
template <class T>
__device__ bool rounds_down(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0);
}

// Taking the remainder away first keeps a quotient just below an integer from rounding up to it.
template <class T>
__device__ T floor_divide(T x, T y, T rest) {
  if (y == 0) return x / y;
  const T quotient = rint((x - rest) / y) - (rounds_down(rest, y) ? 1 : 0);
  return quotient == 0 ? copysign(T(0), x / y) : quotient;
}

__device__ std::int64_t whole_power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  std::uint64_t factor = base;
  for (std::uint64_t bits = exponent; bits != 0; bits >>= 1U, factor *= factor) {
    if ((bits & 1U) != 0) result *= factor;
  }
  return result;
}

struct Binary {
  static constexpr Signature signature{.arity = 2, .dtypes = real_dtypes};
  using Common = Choices<Fn::div, Fn::maximum, Fn::minimum, Fn::copysign>;

  template <class T>
  OPCERT_OUT_OF_LINE T operator()(T x, T y) const {
    return as(fn, x, y);
  }

  template <class T>
  __device__ __forceinline__ static T as(Fn which, T x, T y) {
    switch (which) {
      case Fn::div: return x / y;
      case Fn::div_trunc: return trunc(x / y);
      // The host's pow lets a signalling NaN through in these two cases.
      case Fn::pow: return x == 1 || y == 0 ? T(1) : pow(x, y);
      case Fn::atan2: return atan2(x, y);
      case Fn::maximum: return maximum_of(x, y);
      case Fn::minimum: return minimum_of(x, y);
      case Fn::copysign: return copysign(x, y);
      default: break;
    }
    const T rest = fmod(x, y);
    if (which == Fn::div_floor) return floor_divide(x, y, rest);
    return which == Fn::remainder && rounds_down(rest, y) ? rest + y : rest;
  }

  __device__ std::int64_t operator()(std::int64_t x, std::int64_t y) const {
    switch (fn) {
      case Fn::pow: return whole_power(x, y);
      case Fn::maximum: return maximum_of(x, y);
      case Fn::minimum: return minimum_of(x, y);
      case Fn::bitwise_and: return x & y;
      case Fn::bitwise_or: return x | y;
      case Fn::bitwise_xor: return x ^ y;
      default: break;
    }
    // A CPU traps on these two.
    const bool divides = fn == Fn::div_trunc || fn == Fn::div_floor;
    if (y == 0 || y == -1) return divides ? wrapping(x) * y : 0;
    const std::int64_t rest = x % y;
    const bool down = (fn == Fn::div_floor || fn == Fn::remainder) && rounds_down(rest, y);
    return divides ? x / y - (down ? 1 : 0) : rest + (down ? y : 0);
  }

  Fn fn;
};

constexpr Signature numbers{.arity = 2, .dtypes = numeric_dtypes};
constexpr Signature bits{.arity = 2, .dtypes = bit_dtypes};
constexpr Signature to_floating{.arity = 2, .integers_to_float = true};

template <Fn fn, const Signature& signature = Binary::signature>
void binary(const Call& call) {
  apply(call, plan_map(call, signature), Binary{fn});
}

void divide(const Call& call) {
  const opcert_value& given = call.attr("rounding_mode");
  if (given.kind == OPCERT_VALUE_NONE) return binary<Fn::div, to_floating>(call);
  const std::string_view mode = given.kind == OPCERT_VALUE_TEXT ? given.text : "";
  if (mode == "trunc") return binary<Fn::div_trunc, numbers>(call);
  if (mode == "floor") return binary<Fn::div_floor, numbers>(call);
  throw Refused("rounding_mode must be None, trunc or floor");
}

void power(const Call& call) {
  const opcert_value& exponent = call.input(1);
  if (exponent.kind == OPCERT_VALUE_INTEGER && exponent.integer < 0 &&
      !is_inexact(promoted_dtype(call, Binary::signature))) {
    throw Refused("an integer has no negative powers");
  }
  binary<Fn::pow>(call);
}

// A truth table, with a bit for each of four cases. For a comparison those are how x relates to y;
// for a logical op, which of the two are not zero.
struct Relation {
  static constexpr Signature signature{.arity = 2, .dtypes = real_dtypes, .predicate = true};

  template <class T>
  __device__ bool operator()(T x, T y) const {
    const unsigned low = logical ? x != 0 : x <= y;
    const unsigned high = logical ? y != 0 : x >= y;
    return ((table >> (low + 2 * high)) & 1U) != 0;
  }

  unsigned table;
  bool logical;
};

constexpr unsigned unordered = 1;
constexpr unsigned less = 2;
constexpr unsigned greater = 4;
constexpr unsigned equal = 8;
constexpr unsigned only_one = less | greater;
constexpr unsigned both = equal;

template <unsigned table, bool logical = false>
void relation(const Call& call) {
  apply(call, Relation{table, logical});
}

}  // namespace

Family binary_family() {
  return pointwise_family({
      {"add", add},
      {"sub", sub},
      {"mul", mul},
      {"div", divide},
      {"remainder", binary<Fn::remainder, numbers>},
      {"fmod", binary<Fn::fmod, numbers>},
      {"pow", power},
      {"atan2", binary<Fn::atan2, to_floating>},
      {"maximum", binary<Fn::maximum>},
      {"minimum", binary<Fn::minimum>},
      {"copysign", binary<Fn::copysign, to_floating>},
      {"eq", relation<equal>},
      {"ne", relation<less | greater | unordered>},
      {"lt", relation<less>},
      {"le", relation<less | equal>},
      {"gt", relation<greater>},
      {"ge", relation<greater | equal>},
      {"logical_and", relation<both, true>},
      {"logical_or", relation<both | only_one, true>},
      {"logical_xor", relation<only_one, true>},
      {"bitwise_and", binary<Fn::bitwise_and, bits>},
      {"bitwise_or", binary<Fn::bitwise_or, bits>},
      {"bitwise_xor", binary<Fn::bitwise_xor, bits>},
  });
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
