// The rules of the pointwise ops: against MPFR, and on right and wrong formulas computed here.
#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/judge/judge.h>

#include <gtest/gtest.h>
#include <mpfr.h>

#include <cmath>
#include <limits>

namespace opcert {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr Accuracy fast = Accuracy::fast;

const Op& op_of(const Case& test) {
  static const Catalogue catalogue = Catalogue::builtin();
  return catalogue.at(test.op);
}

Validity validity(const Case& test) { return infer(op_of(test).spec, test).validity; }

// `result` gives element i of what a kernel returned.
std::string verdict(const Case& test, const std::function<Scalar(std::int64_t i)>& result,
                    Accuracy accuracy = Accuracy::strict) {
  const Op& op = op_of(test);
  const Inference inference = infer(op.spec, test);
  const std::vector<Values> inputs = materialise(test);
  const DType stored = test.outs.empty() ? inference.results.at(0).dtype : test.outs[0].dtype;
  const Call call{inputs, resolve_attrs(op.spec, test), inference.results, {stored}, accuracy};
  Array got(stored, inference.results.at(0).shape.product());
  for (std::int64_t i = 0; i < got.size(); ++i) got.set(i, result(i));
  const Observed observed{[&](auto begin, auto count) { return got.slice(begin, count); }};
  const Outcome outcome = judge(op.reference, call, {&observed, 1});
  return std::string(outcome.passed() ? "passed" : name(outcome.kind));
}

InputSpec tensor(const Array& values) {
  return InputSpec::tensor(values.dtype(), Layout::row_major({values.size()}),
                           DataSpec::custom(values));
}
InputSpec one(DType dtype, const Scalar& value) { return tensor(Array::of(dtype, {&value, 1})); }
InputSpec whole(DType dtype, std::int64_t value) { return one(dtype, value); }
InputSpec number(const Scalar& value) { return InputSpec::number(value); }
Case call(const char* op, std::vector<InputSpec> inputs, Attrs attrs = {}) {
  return {.op = op, .attrs = std::move(attrs), .inputs = std::move(inputs)};
}

// Whether the call's only element may be `got`.
bool admits(const Case& test, const Scalar& got, Accuracy accuracy = Accuracy::strict) {
  return verdict(test, [&](std::int64_t) { return got; }, accuracy) == "passed";
}

constexpr std::int64_t samples = 400;

// Everyday values, and then some of every magnitude.
Array sample(DType dtype, std::uint64_t seed = 0, int most_exponent = 9) {
  const auto of = [&](DataKind kind, double a, double b) {
    return generate(DataSpec::of(kind, a, b, seed), dtype, {samples}, 0, samples);
  };
  Array values = of(DataKind::uniform, -4, 4);
  const Array wide = of(DataKind::wide, -30, most_exponent);
  for (std::int64_t i = samples / 2; i < samples; ++i) values.set(i, wide.get(i));
  return values;
}

double at(const Array& values, std::int64_t i) { return to_double(values.get(i)); }

// A real number of 200 bits.
class Exact {
 public:
  Exact(double value) {  // NOLINT(google-explicit-constructor): as in 1 + x
    mpfr_init2(value_, 200);
    mpfr_set_d(value_, value, MPFR_RNDN);
  }
  Exact(const Exact& other) : Exact(0) { mpfr_set(value_, other.value_, MPFR_RNDN); }
  Exact& operator=(const Exact&) = delete;
  ~Exact() { mpfr_clear(value_); }

  using Unary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
  using Binary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
  Exact then(Unary function) const {
    Exact result(0);
    function(result.value_, value_, MPFR_RNDN);
    return result;
  }
  Exact then(Binary function, const Exact& other) const {
    Exact result(0);
    function(result.value_, value_, other.value_, MPFR_RNDN);
    return result;
  }
  friend Exact operator+(const Exact& a, const Exact& b) { return a.then(mpfr_add, b); }
  friend Exact operator*(const Exact& a, const Exact& b) { return a.then(mpfr_mul, b); }
  friend Exact operator/(const Exact& a, const Exact& b) { return a.then(mpfr_div, b); }

  double as(DType dtype) const {
    return dtype == f32 ? mpfr_get_flt(value_, MPFR_RNDN) : mpfr_get_d(value_, MPFR_RNDN);
  }

 private:
  mpfr_t value_;
};

// The bound is `ulps` times the largest relative ulp, so between that many steps and twice as many.
void expect_bound(const Case& test, int ulps, const std::function<Exact(std::int64_t)>& exact) {
  const DType dtype = test.inputs[0].dtype;
  SCOPED_TRACE(test.op + " " + std::string(name(dtype)));
  const auto off_by = [&](int steps) {
    return verdict(test, [&](std::int64_t i) {
      const double right = exact(i).as(dtype);
      // A step across a power of two changes its size.
      const double moved = next_after(dtype, right, steps);
      const bool plain =
          std::isfinite(right) && right != 0 && std::ilogb(moved) == std::ilogb(right);
      return plain ? moved : right;
    });
  };
  for (const int side : {-1, 1}) {
    EXPECT_EQ(off_by(side * std::max(ulps - 1, 0)), "passed");
    EXPECT_NE(off_by(side * (ulps + 1)), "passed");
  }
}

TEST(PointwiseMpfr, LibraryFunctionsHaveTheirBounds) {
  struct Row {
    const char* op;
    Exact::Unary function;
    int ulps;
  };
  const std::initializer_list<Row> rows{
      {"sqrt", mpfr_sqrt, 1},   {"rsqrt", mpfr_rec_sqrt, 2}, {"square", mpfr_sqr, 0},
      {"exp", mpfr_exp, 3},     {"exp2", mpfr_exp2, 3},      {"expm1", mpfr_expm1, 3},
      {"log", mpfr_log, 3},     {"log2", mpfr_log2, 3},      {"log10", mpfr_log10, 3},
      {"log1p", mpfr_log1p, 2}, {"sin", mpfr_sin, 4},        {"cos", mpfr_cos, 4},
      {"tan", mpfr_tan, 5},     {"asin", mpfr_asin, 4},      {"acos", mpfr_acos, 4},
      {"atan", mpfr_atan, 5},   {"sinh", mpfr_sinh, 4},      {"cosh", mpfr_cosh, 4},
      {"tanh", mpfr_tanh, 5},   {"asinh", mpfr_asinh, 4},    {"acosh", mpfr_acosh, 4},
      {"atanh", mpfr_atanh, 5}, {"erf", mpfr_erf, 16},       {"erfc", mpfr_erfc, 16},
      {"frac", mpfr_frac, 0}};
  for (const DType dtype : {f32, f64}) {
    for (const Row& row : rows) {
      const bool periodic = row.function == mpfr_sin || row.function == mpfr_cos;
      const Array x = sample(dtype, 0, periodic || row.function == mpfr_tan ? 120 : 4);
      expect_bound(call(row.op, {tensor(x)}), row.ulps,
                   [&](std::int64_t i) { return Exact(at(x, i)).then(row.function); });
    }
  }
}

TEST(PointwiseMpfr, BinaryOpsHaveTheirBounds) {
  struct Row {
    const char* op;
    Exact::Binary function;
    int ulps;
  };
  for (const DType dtype : {f32, f64}) {
    const Array x = sample(dtype, 1);
    const Array y = sample(dtype, 2, 1);
    for (const Row& row :
         {Row{"add", mpfr_add, 0}, Row{"sub", mpfr_sub, 0}, Row{"mul", mpfr_mul, 0},
          Row{"div", mpfr_div, 0}, Row{"fmod", mpfr_fmod, 0}, Row{"pow", mpfr_pow, 16},
          Row{"atan2", mpfr_atan2, 6}}) {
      expect_bound(call(row.op, {tensor(x), tensor(y)}), row.ulps,
                   [&](std::int64_t i) { return Exact(at(x, i)).then(row.function, at(y, i)); });
    }
  }
}

TEST(PointwiseMpfr, ActivationsAdmitTheTrueValueAndNotOneThroughF32) {
  using Formula = Exact (*)(const Exact&);
  const std::initializer_list<std::pair<const char*, Formula>> formulas{
      {"sigmoid", [](const Exact& x) { return 1 / (1 + (-1 * x).then(mpfr_exp)); }},
      {"silu", [](const Exact& x) { return x / (1 + (-1 * x).then(mpfr_exp)); }},
      {"gelu",
       [](const Exact& x) { return x * (1 + (x / Exact(2).then(mpfr_sqrt)).then(mpfr_erf)) / 2; }},
      {"softplus", [](const Exact& x) { return x.then(mpfr_exp).then(mpfr_log1p); }},
      {"elu", [](const Exact& x) { return x.as(f64) > 0 ? x : x.then(mpfr_expm1); }}};
  const Array x = sample(f64, 0, 3);
  for (const auto& row : formulas) {
    const auto in = [&](DType dtype) {
      return verdict(call(row.first, {tensor(x)}),
                     [&](std::int64_t i) { return row.second(at(x, i)).as(dtype); });
    };
    EXPECT_EQ(in(f64), "passed") << row.first;
    EXPECT_EQ(in(f32), "wrong_value") << row.first;
  }
}

std::string formula(const char* op, float (*kernel)(float), const Attrs& attrs = {},
                    DType dtype = f32) {
  const Array x = sample(dtype);
  return verdict(call(op, {tensor(x)}, attrs), [&](std::int64_t i) {
    return static_cast<double>(kernel(static_cast<float>(at(x, i))));
  });
}

float gelu_by_erf(float x) { return 0.5F * x * (1 + std::erf(x * 0.70710678F)); }
float gelu_by_tanh(float x) {
  return 0.5F * x * (1 + std::tanh(0.79788456F * x * (1 + 0.044715F * x * x)));
}
float exp_by_exp2(float x) { return std::exp2(x * 1.44269504F); }

TEST(Unary, AdmitsTheUsualFormulas) {
  for (const DType dtype : {f16, bf16, f32}) {
    EXPECT_EQ(formula("rsqrt", [](float x) { return 1 / std::sqrt(x); }, {}, dtype), "passed");
    EXPECT_EQ(
        formula("sigmoid", [](float x) { return 1 / (1 + exp_by_exp2(-x)); }, {}, dtype), "passed");
    EXPECT_EQ(formula(
                  "silu", [](float x) { return x * (1 / (1 + exp_by_exp2(-x))); }, {}, dtype),
              "passed");
    EXPECT_EQ(formula("gelu", gelu_by_erf, {}, dtype), "passed");
    EXPECT_EQ(formula("gelu", gelu_by_tanh, {{"approximate", "tanh"}}, dtype), "passed");
    EXPECT_EQ(
        formula(
            "softplus", [](float x) { return x > 20 ? x : std::log1p(exp_by_exp2(x)); }, {}, dtype),
        "passed");
  }
}

TEST(Unary, RejectsFormulasThatLoseBits) {
  EXPECT_EQ(formula("expm1", [](float x) { return std::exp(x) - 1; }), "wrong_value");
  EXPECT_EQ(formula("log1p", [](float x) { return std::log(1 + x); }), "wrong_value");
  EXPECT_EQ(formula("gelu", gelu_by_tanh), "wrong_value");
  EXPECT_NE(formula("gelu", gelu_by_erf, {{"approximate", "tanh"}}), "passed");
  EXPECT_EQ(formula("sigmoid", [](float x) { return std::exp(x) / (1 + std::exp(x)); }),
            "wrong_value");
  EXPECT_EQ(formula("tanh", [](float x) { return std::sinh(x) / std::cosh(x); }), "wrong_value");
}

TEST(Unary, LeavesApproximationsToFast) {
  EXPECT_EQ(formula("exp", exp_by_exp2), "inaccurate");
  EXPECT_EQ(formula("tanh", [](float x) { return 1 - 2 / (std::exp(2 * x) + 1); }), "inaccurate");
  EXPECT_EQ(formula("elu", [](float x) { return x > 0 ? x : std::exp(x) - 1; }), "inaccurate");
  EXPECT_EQ(formula("softplus", [](float x) { return x > 20 ? x : std::log(1 + std::exp(x)); }),
            "inaccurate");
  const Case subnormal = call("sqrt", {one(f32, 0x1p-140)});
  EXPECT_FALSE(admits(subnormal, 0.0));
  EXPECT_TRUE(admits(subnormal, 0.0, fast));
}

TEST(Unary, Corners) {
  EXPECT_FALSE(admits(call("neg", {one(f32, 0.0)}), 0.0));
  EXPECT_FALSE(admits(call("relu", {one(f32, nan)}), 0.0));
  EXPECT_TRUE(admits(call("sign", {one(f32, nan)}), 0.0));
  EXPECT_TRUE(admits(call("nan_to_num", {one(f16, -inf)}), -65504.0));
  for (const char* op : {"silu", "gelu"}) {
    for (const double got : {nan, 0.0, -0.0}) EXPECT_TRUE(admits(call(op, {one(f32, -inf)}), got));
    EXPECT_FALSE(admits(call(op, {one(f32, inf)}), nan));
  }
  // The threshold is part of the definition.
  const Case above = call("softplus", {one(f32, 2.0)}, {{"threshold", 1.0}});
  EXPECT_TRUE(admits(above, 2.0));
  EXPECT_FALSE(admits(above, std::log1p(std::exp(2.0))));
  EXPECT_FALSE(admits(above, std::nextafter(2.0F, 3.0F)));
  const float x = 3.6801176F;
  const Case scaled = call("softplus", {one(f32, x)}, {{"beta", 10.0}});
  EXPECT_TRUE(admits(scaled, x * 10 / 10));
  EXPECT_TRUE(admits(scaled, x * 10 * 0.1F));
  EXPECT_FALSE(admits(scaled, x * 1.000001F));
}

TEST(Binary, IntegersAreExactAndWrap) {
  constexpr std::int64_t big = (std::int64_t{1} << 53) + 1;
  EXPECT_TRUE(admits(call("add", {whole(i64, big), whole(i64, 2)}), big + 2));
  EXPECT_FALSE(admits(call("add", {whole(i64, big), whole(i64, 2)}), big + 1));
  EXPECT_FALSE(admits(call("eq", {whole(i64, big), whole(i64, big - 1)}), true));
  EXPECT_TRUE(admits(call("eq", {whole(i8, 44), number(std::int64_t{300})}), true));
  EXPECT_TRUE(
      admits(call("pow", {whole(i64, 3), whole(i64, 39)}), std::int64_t{4052555153018976267}));

  Case widened = call("add", {whole(i8, 100), whole(i8, 100)});
  widened.call = CallForm::out;
  widened.outs = {whole(i32, 0)};
  EXPECT_TRUE(admits(widened, -56.0));
  EXPECT_FALSE(admits(widened, 200.0));
}

TEST(Binary, DivisionRoundsAsPythonDoes) {
  const Attrs floor{{"rounding_mode", "floor"}};
  const Attrs trunc{{"rounding_mode", "trunc"}};
  for (const DType dtype : {i32, f32, f64}) {
    const std::vector operands{whole(dtype, -7), whole(dtype, 2)};
    EXPECT_TRUE(admits(call("remainder", operands), 1.0));
    EXPECT_FALSE(admits(call("remainder", operands), -1.0));
    EXPECT_TRUE(admits(call("fmod", operands), -1.0));
    EXPECT_TRUE(admits(call("div", operands, floor), -4.0));
    EXPECT_FALSE(admits(call("div", operands, floor), -3.0));
    EXPECT_FALSE(admits(call("div", operands, trunc), -4.0));
  }
  const std::vector tenths{one(f64, 1.0), one(f64, 0.1)};
  EXPECT_TRUE(admits(call("div", tenths, floor), 9.0));
  EXPECT_FALSE(admits(call("div", tenths, floor), 10.0));
  EXPECT_TRUE(admits(call("div", tenths, trunc), 10.0));
  EXPECT_TRUE(admits(call("remainder", {one(f32, -1e-10), one(f32, 1.0)}), 1.0));
  EXPECT_TRUE(admits(call("remainder", {whole(i32, 5), whole(i32, 0)}), 123.0));
}

TEST(Binary, OnlyOneDivisorForAllMayBeInverted) {
  const Array x = sample(f32);
  const auto by_inverse = [&](std::int64_t i) -> double {
    return static_cast<float>(at(x, i)) * (1 / 3.0F);
  };
  const InputSpec threes =
      InputSpec::tensor(f32, Layout::row_major({samples}), DataSpec::constant(3.0));
  EXPECT_EQ(verdict(call("div", {tensor(x), number(3.0)}), by_inverse), "passed");
  EXPECT_EQ(verdict(call("div", {tensor(x), threes}), by_inverse), "inaccurate");
}

TEST(Binary, PlainNumbersRoundWherePyTorchRoundsThem) {
  const Case sum = call("add", {one(f16, -60000.0), number(65536.0)});
  EXPECT_TRUE(admits(sum, 5536.0));
  EXPECT_TRUE(admits(sum, inf));
  EXPECT_FALSE(admits(sum, 6000.0));
  const Case product = call("mul", {one(f16, 0.5), number(65536.0)});
  EXPECT_TRUE(admits(product, 32768.0));
  EXPECT_FALSE(admits(product, inf));
  EXPECT_FALSE(admits(call("eq", {one(f16, 0.1), number(0.1)}), false));
}

TEST(Binary, NanAndComplex) {
  EXPECT_FALSE(admits(call("maximum", {one(f32, 1.0), one(f32, nan)}), 1.0));
  EXPECT_FALSE(admits(call("minimum", {one(f32, nan), one(f32, 1.0)}), 1.0));
  EXPECT_FALSE(admits(call("ge", {one(f32, nan), one(f32, 1.0)}), true));
  for (const double got : {inf, nan}) {
    EXPECT_TRUE(admits(call("pow", {one(f32, -inf), number(0.5)}), got));
  }
  EXPECT_TRUE(admits(call("pow", {one(f64, -inf), one(f64, -0x1p63)}), 0.0));
  using Z = std::complex<double>;
  const Case product = call("mul", {one(c64, Z(1, 2)), one(c64, Z(3, 4))});
  EXPECT_TRUE(admits(product, Z(-5, 10)));
  EXPECT_FALSE(admits(product, Z(3, 8)));
}

TEST(Ternary, AnyOrderFusedOrNot) {
  const std::array operands{sample(f32, 1), sample(f32, 2), sample(f32, 3)};
  const auto of = [&](const char* op, const Attrs& attrs, float (*kernel)(float, float, float)) {
    Case test = call(op, {tensor(operands[0]), tensor(operands[1]), tensor(operands[2])}, attrs);
    if (test.op == "add") test.inputs.pop_back();
    return verdict(test, [&](std::int64_t i) -> double {
      return kernel(at(operands[0], i), at(operands[1], i), at(operands[2], i));
    });
  };
  const Attrs alpha{{"alpha", 0.1}};
  const Attrs value{{"value", 0.1}};
  using F = float;
  EXPECT_EQ(of("add", alpha, [](F x, F y, F) { return x + 0.1F * y; }), "passed");
  EXPECT_EQ(of("add", alpha, [](F x, F y, F) { return std::fma(0.1F, y, x); }), "passed");
  EXPECT_EQ(of("add", alpha, [](F x, F y, F) { return (10 * x + y) * 0.1F; }), "wrong_value");
  EXPECT_EQ(of("addcmul", value, [](F x, F y, F z) { return x + 0.1F * y * z; }), "passed");
  EXPECT_EQ(of("addcmul", value, [](F x, F y, F z) { return std::fma(y * z, 0.1F, x); }), "passed");
  EXPECT_EQ(
      of("addcmul", value, [](F x, F y, F z) -> F { return x + 0.1F * round_to(f16, y * z); }),
      "wrong_value");
  EXPECT_EQ(of("lerp", {}, [](F x, F y, F w) { return x + w * (y - x); }), "passed");
  EXPECT_EQ(of("lerp", {}, [](F x, F y, F w) { return (1 - w) * x + w * y; }), "passed");
  EXPECT_EQ(of("lerp", {}, [](F x, F y, F w) { return w * x + (1 - w) * y; }), "wrong_value");
  EXPECT_EQ(of("clamp", {}, [](F x, F a, F b) { return std::min(std::max(x, a), b); }), "passed");
  EXPECT_EQ(of("clamp", {}, [](F x, F a, F b) { return std::max(std::min(x, b), a); }),
            "wrong_value");
}

TEST(Ternary, NanCorners) {
  const InputSpec absent = InputSpec::absent();
  for (const double got : {nan, 1.0}) {
    EXPECT_TRUE(admits(call("clamp", {one(f32, 1.0), number(nan), absent}), got));
  }
  EXPECT_FALSE(admits(call("clamp", {one(f32, nan), number(0.0), absent}), 0.0));
  EXPECT_FALSE(admits(call("where", {one(boolean, true), one(f32, 1.0), one(f32, nan)}), nan));
  const std::vector operands{one(f32, 1.0), one(f32, nan), one(f32, 1.0)};
  EXPECT_FALSE(admits(call("addcmul", operands, {{"value", 0.0}}), 1.0));
}

TEST(PointwiseSpecs, KnowWhatPyTorchRefuses) {
  const InputSpec truth = one(boolean, true);
  const InputSpec absent = InputSpec::absent();
  const InputSpec too_large = number(std::int64_t{300});
  for (const Case& test :
       {call("neg", {truth}), call("gelu", {whole(i32, 1)}), call("sub", {whole(i32, 1), truth}),
        call("add", {whole(i32, 1), whole(i32, 1)}, {{"alpha", 2.0}}),
        call("bitwise_and", {whole(i32, 1), number(1.0)}),
        call("pow", {whole(i32, 2), number(std::int64_t{-1})}),
        call("clamp", {whole(i8, 1), absent, absent}),
        call("clamp", {whole(i8, 1), too_large, absent}),
        call("masked_fill", {whole(i8, 1), truth, too_large}),
        call("lerp", {one(f32, 1.0), one(f16, 1.0), number(0.5)})}) {
    EXPECT_EQ(validity(test), Validity::invalid) << test.op;
  }
  EXPECT_EQ(validity(call("pow", {whole(i32, 2), whole(i32, -1)})), Validity::valid);
  EXPECT_EQ(validity(call("fmod", {whole(i8, 2), number(std::int64_t{256})})), Validity::optional);
}

}  // namespace
}  // namespace opcert
