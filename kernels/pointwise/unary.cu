// Pointwise ops of one tensor, the activations among them.
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/pointwise/cheap.h>
#include <opcert/kernels/pointwise/shared.h>

#include <string_view>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// clang-format off
enum class Fn : std::uint8_t {
  abs, neg, sign, floor, ceil, trunc, frac, reciprocal, square, sqrt, rsqrt,
  exp, exp2, expm1, log, log2, log10, log1p,
  sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, erf, erfc,
  bitwise_not, bool_not, nan_to_num,
  relu, leaky_relu, elu, sigmoid, silu, gelu, gelu_tanh, softplus, hardtanh,
  hardsigmoid, hardswish, mish, selu,
};
// clang-format on

struct Unary {
  static constexpr Signature signature{.dtypes = real_dtypes};
  using Common =
      Choices<Fn::abs, Fn::neg, Fn::floor, Fn::ceil, Fn::trunc, Fn::reciprocal, Fn::square,
              Fn::sqrt, Fn::rsqrt, Fn::exp, Fn::log, Fn::sin, Fn::cos, Fn::tanh, Fn::relu,
              Fn::leaky_relu, Fn::sigmoid, Fn::silu, Fn::gelu, Fn::gelu_tanh, Fn::hardtanh>;

  template <class T>
  OPCERT_OUT_OF_LINE T operator()(T x) const {
    return as(fn, x);
  }

  template <class T>
  __device__ __forceinline__ T as(Fn which, T x) const {
    const T one = 1;
    switch (which) {
      case Fn::abs: return fabs(x);
      case Fn::neg: return -x;
      case Fn::sign: return (x > 0) - (x < 0);
      case Fn::floor: return floor(x);
      case Fn::ceil: return ceil(x);
      case Fn::trunc: return trunc(x);
      case Fn::frac: return x - trunc(x);
      case Fn::reciprocal: return one / x;
      case Fn::square: return x * x;
      case Fn::sqrt: return sqrt(x);
      case Fn::rsqrt: return rsqrt(x);
      case Fn::exp: return exp(x);
      case Fn::exp2: return exp2(x);
      case Fn::expm1: return expm1(x);
      case Fn::log: return log(x);
      case Fn::log2: return log2(x);
      case Fn::log10: return log10(x);
      case Fn::log1p: return log1p(x);
      case Fn::sin: return sin(x);
      case Fn::cos: return cos(x);
      case Fn::tan: return tan(x);
      case Fn::asin: return asin(x);
      case Fn::acos: return acos(x);
      case Fn::atan: return atan(x);
      case Fn::sinh: return sinh(x);
      case Fn::cosh: return cosh(x);
      case Fn::tanh: return tanh(x);
      case Fn::asinh: return asinh(x);
      case Fn::acosh: return acosh(x);
      case Fn::atanh: return atanh(x);
      case Fn::erf: return erf(x);
      case Fn::erfc: return erfc(x);
      case Fn::nan_to_num:
        if (isinf(x)) return x > 0 ? b.as<T>() : c.as<T>();
        return isnan(x) ? a.as<T>() : x;
      case Fn::relu: return maximum_of<T>(x, 0);
      case Fn::leaky_relu: return x > 0 ? x : x * a.as<T>();
      case Fn::elu: return x > 0 ? x : expm1(x) * a.as<T>();
      case Fn::sigmoid: return one / (one + exp(-x));
      case Fn::silu: return x / (one + exp(-x));
      case Fn::gelu: return x / 2 * (one + erf(x * T(0.70710678118654752)));
      case Fn::gelu_tanh:
        return x / 2 * (one + tanh(T(0.79788456080286536) * (x + T(0.044715) * x * x * x)));
      case Fn::softplus: {
        const T scaled = x * a.as<T>();
        if (scaled > b.as<T>()) return x;
        return (maximum_of<T>(scaled, 0) + log1p(exp(-fabs(scaled)))) / a.as<T>();
      }
      case Fn::hardtanh: return minimum_of(maximum_of(x, a.as<T>()), b.as<T>());
      case Fn::hardsigmoid: return minimum_of<T>(maximum_of<T>(x + 3, 0), 6) / 6;
      case Fn::hardswish: return x * (minimum_of<T>(maximum_of<T>(x + 3, 0), 6) / 6);
      case Fn::mish: return x * tanh(log1p(exp(x)));
      case Fn::selu: return x > 0 ? x * T(1.0507009873554805) : expm1(x) * T(1.7580993408473769);
      default: return x;
    }
  }

  __device__ std::int64_t operator()(std::int64_t x) const {
    switch (fn) {
      case Fn::abs: return x < 0 ? 0 - wrapping(x) : wrapping(x);
      case Fn::neg: return 0 - wrapping(x);
      case Fn::sign: return (x > 0) - (x < 0);
      case Fn::square: return wrapping(x) * wrapping(x);
      case Fn::bitwise_not: return ~x;
      case Fn::bool_not: return x == 0;
      case Fn::relu: return x > 0 ? x : 0;
      case Fn::hardtanh: return minimum_of(maximum_of(x, a.whole), b.whole);
      default: return x;  // rounding and nan_to_num leave integers as they are
    }
  }

  Fn fn;
  Constant a;  // the attributes, in PyTorch's order
  Constant b;
  Constant c;
};

constexpr Signature any_dtype{.dtypes = real_dtypes, .out = OutDType::same};
constexpr Signature numbers{.dtypes = numeric_dtypes, .out = OutDType::same};
constexpr Signature floats{.out = OutDType::same};
constexpr Signature to_floating{.integers_to_float = true};

// One case of Unary, for results that are stored as `Stored`.
template <Fn fn, class Stored>
struct Inlined {
  static constexpr Signature signature = Unary::signature;

  __device__ __forceinline__ float operator()(float x) const {
    if constexpr (!is_16_bit_float<Stored>)
      return Unary{}.as(fn, x);
    else
      return fn == Fn::silu ? cheap_silu(x) : fn == Fn::gelu ? cheap_gelu(x) : cheap_sin(x);
  }
};

// These ops take as long to compute as to move, so along rows each has kernels of its own.
constexpr const char* inlined_path = "inlined.rows";

template <Fn fn>
void run_inlined(const Call& call, const Map& map) {
  call.note_path(inlined_path);
  const Tiling tiling = Tiling::rows_of(map.loop);
  visit_fast_float(map.common, [&]<class T>(Tag<T>) {
    using Runs = MapRuns<Inlined<fn, T>, T>;
    enqueue(call, walk_rows<Runs>, threads_for(tiling.total), tiling, Runs{});
  });
}

void run(const Call& call, const Signature& signature, const Unary& op) {
  const Map map = plan_map(call, signature);
  if (map.path == Path::rows) {
    if (op.fn == Fn::silu) return run_inlined<Fn::silu>(call, map);
    if (op.fn == Fn::gelu) return run_inlined<Fn::gelu>(call, map);
    if (op.fn == Fn::sin) return run_inlined<Fn::sin>(call, map);
  }
  apply(call, map, op);
}

template <Fn fn, const Signature& signature = to_floating>
void unary(const Call& call) {
  run(call, signature, {fn});
}

void square(const Call& call) {
  const DType dtype = call.tensor(0).dtype;
  apply(call, plan_map(call, Unary::signature, dtype == boolean ? i64 : dtype), Unary{Fn::square});
}

void bitwise_not(const Call& call) {
  run(call, {.dtypes = bit_dtypes, .out = OutDType::same},
      {call.tensor(0).dtype == boolean ? Fn::bool_not : Fn::bitwise_not});
}

void nan_to_num(const Call& call) {
  const double most = largest(call.tensor(0).dtype);
  run(call, any_dtype,
      {Fn::nan_to_num, Constant::of(call, "nan", 0), Constant::of(call, "posinf", most),
       Constant::of(call, "neginf", -most)});
}

void leaky_relu(const Call& call) {
  run(call, floats, {Fn::leaky_relu, Constant::of(call, "negative_slope", 0.01)});
}

void elu(const Call& call) { run(call, floats, {Fn::elu, Constant::of(call, "alpha", 1)}); }

void gelu(const Call& call) {
  const opcert_value& given = call.attr("approximate");
  const std::string_view form = given.kind == OPCERT_VALUE_TEXT ? given.text : "none";
  if (form != "none" && form != "tanh") throw Refused("approximate must be none or tanh");
  run(call, floats, {form == "tanh" ? Fn::gelu_tanh : Fn::gelu});
}

void softplus(const Call& call) {
  run(call, floats,
      {Fn::softplus, Constant::of(call, "beta", 1), Constant::of(call, "threshold", 20)});
}

void hardtanh(const Call& call) {
  const Unary op{Fn::hardtanh, Constant::of(call, "min_val", -1), Constant::of(call, "max_val", 1)};
  if (op.a.wide > op.b.wide) throw Refused("min_val is greater than max_val");
  run(call, numbers, op);
}

struct Round {
  static constexpr Signature signature{.out = OutDType::same};

  template <class T>
  __device__ T operator()(T x) const {
    return rint(x);
  }
};

struct RoundDecimals {
  static constexpr Signature signature = Round::signature;

  template <class T>
  __device__ T operator()(T x) const {
    const auto scale = static_cast<T>(power);
    return negative ? rint(x / scale) * scale : rint(x * scale) / scale;
  }

  double power;  // 10 to the magnitude of decimals
  bool negative;
};

void round_op(const Call& call) {
  const View x = call.tensor(0);
  const auto decimals = static_cast<double>(call.integer("decimals", 0));
  if (is_integer(x.dtype)) {
    if (call.given("decimals")) throw Refused("decimals is for floating dtypes only");
    const View out = call.result(x.dtype, x.shape);
    check_aliasing(out, x);
    copy_views(call, std::array{Transfer{out, x}});
  } else if (decimals == 0) {
    apply(call, Round{});
  } else {
    apply(call, RoundDecimals{std::pow(10.0, std::abs(decimals)), decimals < 0});
  }
}

// Whether a value is in one of these classes.
struct Classify {
  static constexpr Signature signature{.dtypes = real_dtypes, .predicate = true};
  static constexpr unsigned zero = 1;
  static constexpr unsigned other_finite = 2;
  static constexpr unsigned infinite = 4;
  static constexpr unsigned not_a_number = 8;

  template <class T>
  __device__ bool operator()(T x) const {
    unsigned found = x == 0 ? zero : other_finite;
    if constexpr (std::is_floating_point_v<T>) {
      if (!isfinite(x)) found = isnan(x) ? not_a_number : infinite;
    }
    return (found & classes) != 0;
  }

  unsigned classes;
};

template <unsigned classes>
void classify(const Call& call) {
  apply(call, Classify{classes});
}

}  // namespace

Family unary_family() {
  Family family = pointwise_family({
      {"abs", unary<Fn::abs, any_dtype>},
      {"neg", unary<Fn::neg, numbers>},
      {"sign", unary<Fn::sign, any_dtype>},
      {"floor", unary<Fn::floor, numbers>},
      {"ceil", unary<Fn::ceil, numbers>},
      {"trunc", unary<Fn::trunc, numbers>},
      {"round", round_op},
      {"frac", unary<Fn::frac, floats>},
      {"reciprocal", unary<Fn::reciprocal>},
      {"square", square},
      {"sqrt", unary<Fn::sqrt>},
      {"rsqrt", unary<Fn::rsqrt>},
      {"exp", unary<Fn::exp>},
      {"exp2", unary<Fn::exp2>},
      {"expm1", unary<Fn::expm1>},
      {"log", unary<Fn::log>},
      {"log2", unary<Fn::log2>},
      {"log10", unary<Fn::log10>},
      {"log1p", unary<Fn::log1p>},
      {"sin", unary<Fn::sin>},
      {"cos", unary<Fn::cos>},
      {"tan", unary<Fn::tan>},
      {"asin", unary<Fn::asin>},
      {"acos", unary<Fn::acos>},
      {"atan", unary<Fn::atan>},
      {"sinh", unary<Fn::sinh>},
      {"cosh", unary<Fn::cosh>},
      {"tanh", unary<Fn::tanh>},
      {"asinh", unary<Fn::asinh>},
      {"acosh", unary<Fn::acosh>},
      {"atanh", unary<Fn::atanh>},
      {"erf", unary<Fn::erf>},
      {"erfc", unary<Fn::erfc>},
      {"isnan", classify<Classify::not_a_number>},
      {"isinf", classify<Classify::infinite>},
      {"isfinite", classify<Classify::zero | Classify::other_finite>},
      {"logical_not", classify<Classify::zero>},
      {"bitwise_not", bitwise_not},
      {"nan_to_num", nan_to_num},
      {"relu", unary<Fn::relu, numbers>},
      {"leaky_relu", leaky_relu},
      {"elu", elu},
      {"sigmoid", unary<Fn::sigmoid>},
      {"silu", unary<Fn::silu, floats>},
      {"gelu", gelu},
      {"softplus", softplus},
      {"hardtanh", hardtanh},
      {"hardsigmoid", unary<Fn::hardsigmoid, floats>},
      {"hardswish", unary<Fn::hardswish, floats>},
      {"mish", unary<Fn::mish, floats>},
      {"selu", unary<Fn::selu, floats>},
  });
  family.paths.emplace_back(inlined_path);
  return family;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
