// Pointwise ops of one tensor, the activations among them.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/pointwise.h>

#include <bit>
#include <limits>
#include <numbers>
#include <utility>

namespace opcert {
namespace {

using namespace pointwise;
using Points = std::vector<double>;
using enum CallForm;

constexpr double pi = std::numbers::pi;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr Typing any_dtype{.out = OutDType::same};
constexpr Typing numbers{.dtypes = numeric_dtypes, .out = OutDType::same};
constexpr Typing floats{.dtypes = floating_dtypes, .out = OutDType::same};

// Where exp overflows, turns subnormal and vanishes, in f16, f32 and f64, and a little beyond.
Points exp_edges() {
  return {0,          11.089866,   -9.704061, -17.32868,   44.5,        -44.5,      88,
          88.722839,  -88.722839,  89,        -89,         89.415985,   -87.336545, -103.972077,
          709.782713, -709.782713, 710.4,     -708.396419, -745.133219, 88.6,       709.7};
}
// Zeros and poles, and arguments that only a full reduction gets right.
Points turns() {
  return {0,   pi / 4,   pi / 2, -pi / 2, pi,  1.5 * pi, 2 * pi,
          355, 100 * pi, 52174,  105615,  1e9, 1e22};
}
// Where a fraction no longer fits each type, and where a cast to an integer would overflow.
Points whole_edges() {
  return {0, 1, -1, 0x1p10, 0x1p23, -0x1p23, 0x1p31, -0x1p31, 0x1p52, 0x1p63, -0x1p63};
}
// Where a square overflows or underflows.
Points square_edges() { return {0, 1, 256, 0x1p64, -0x1p64, 0x1p-63, 0x1p-75, 0x1p512, 0x1p-511}; }

OpSpec unary(const char* name, const Typing& typing, Points points = {}, double low = -8,
             double high = 8) {
  return spec(name, {values_param("input", low, high, std::move(points))}, typing);
}

OpSpec of_positives(const char* name) { return unary(name, to_floating, {0, 1, 2, 10}, 0.01, 16); }
OpSpec of_fractions(const char* name) { return unary(name, to_floating, {-1, 0, 0.5, 1}, -1, 1); }

// The upper word of this NaN is an infinity's. It signals, so other ops may treat it apart.
void draw_low_nan(Draw& draw) {
  if (draw.dtype() != f64 || draw.shape().product() == 0) return draw.tensor(draw.shape());
  DataSpec data;
  data.patches = {{0, 1, 1, std::bit_cast<double>(std::bit_cast<std::uint64_t>(infinity) + 1)}};
  draw.tensor(draw.shape(), f64, std::move(data));
}

OpSpec test_of(const char* name) {
  return with_variants(with_forms(unary(name, to_truth), {fresh}),
                       {{"a low payload", draw_low_nan}});
}

OpSpec with_attr(OpSpec op, const char* name, Attr fallback) {
  op.params.push_back(attr_param(name, ParamType::number, std::move(fallback)));
  return op;
}

// A call in which each of these attributes has one of its values.
using Choices = std::vector<std::pair<const char*, std::vector<Attr>>>;
Variant giving(const char* name, Choices choices) {
  return {name, [choices = std::move(choices)](Draw& draw) {
            draw.tensor(draw.shape());
            for (const auto& [attr, values] : choices) draw.attr(attr, draw.random().pick(values));
          }};
}

OpSpec abs_spec() {
  OpSpec op =
      with_check(unary("abs", any_dtype), [](const Case& test, const Attrs&, Inference& is) {
        if (test.inputs[0].dtype != boolean) return;
        lower(is, Validity::optional, "PyTorch takes bool on CUDA, and not on the CPU");
      });
  op.dtypes = numeric_dtypes;
  return op;
}

// It is pow(x, 2), so the integer 2 promotes a bool.
OpSpec square_spec() {
  return with_check(unary("square", {}, square_edges()),
                    [](const Case&, const Attrs&, Inference& is) {
                      if (is.results[0].dtype == boolean) is.results[0].dtype = i64;
                    });
}

OpSpec nan_to_num_spec() {
  OpSpec op = with_attr(unary("nan_to_num", any_dtype), "nan", 0.0);
  op = with_attr(with_attr(std::move(op), "posinf", none), "neginf", none);
  const std::vector<Attr> values{1.5, -2.0, 0.1, 0.0, 1000.0};
  return with_variants(
      std::move(op),
      {giving("all given", {{"nan", values}, {"posinf", values}, {"neginf", values}}),
       giving("infinity for NaN", {{"nan", {infinity, -infinity}}}),
       giving("only posinf", {{"posinf", values}}), giving("only neginf", {{"neginf", values}})});
}

OpSpec activation(const char* name, const Typing& typing, CallForm form, Points points = {0}) {
  OpSpec op = with_forms(unary(name, typing, std::move(points)), {fresh, form});
  op.torch_path = "torch.nn.functional." + op.name;
  return op;
}

OpSpec scaled_activation(const char* name, const char* attr, double fallback) {
  return with_variants(with_attr(activation(name, floats, inplace, exp_edges()), attr, fallback),
                       {giving(attr, {{attr, {0.2, 0.5, 1.7, 3.0, -0.3, 0.0}}})});
}

OpSpec gelu_spec() {
  OpSpec op = activation("gelu", floats, out, {0, -0.7518, 2.7, -2.7, -5.5, 10, -10, 41, 7e12});
  op.params.push_back(keyword_param("approximate", ParamType::text, std::string("none")));
  op.params.back().choices = {"none", "tanh"};
  const auto form = [](const char* name) {
    return giving(name, {{"approximate", {std::string(name)}}});
  };
  return with_variants(std::move(op), {form("none"), form("tanh")}, {form("sigmoid")});
}

OpSpec softplus_spec() {
  Points points = exp_edges();
  points.insert(points.end(), {0.5, 1, 2, 2.5, 5, 10, 15, 20, 40, -20});
  OpSpec op = with_attr(activation("softplus", floats, out, std::move(points)), "beta", 1.0);
  return with_variants(with_attr(std::move(op), "threshold", 20.0),
                       {giving("beta", {{"beta", {2.0, 0.5, 0.1, 10.0, -1.0}}}),
                        giving("threshold", {{"beta", {1.0, 2.0, 0.5}},
                                             {"threshold", {1.0, 5.0, 0.0, -2.0, 50.0}}})});
}

void check_limits(const Case& test, const Attrs& attrs, Inference& inference) {
  const DType dtype = test.inputs[0].dtype;
  const double low = attrs.number("min_val");
  if (low > attrs.number("max_val")) lower(inference, Validity::invalid, "min_val > max_val");
  const bool below_u8 = dtype == u8 && low < 0;
  if (below_u8) lower(inference, Validity::optional, "some versions of PyTorch refuse this limit");
  if ((overflows(dtype, low) && !below_u8) || overflows(dtype, attrs.number("max_val"))) {
    lower(inference, Validity::unspecified, "a limit overflows the dtype");
  }
}

OpSpec hardtanh_spec() {
  OpSpec op = activation("hardtanh", numbers, inplace, {-1, 1, 0, 6, 0.1, 2.5, -0.3});
  op = with_attr(with_attr(std::move(op), "min_val", -1.0), "max_val", 1.0);
  return with_variants(
      with_check(std::move(op), check_limits),
      {giving("limits", {{"min_val", {-2.0, -0.3, -5.5}}, {"max_val", {0.1, 2.5, 6.0}}}),
       giving("positive limits", {{"min_val", {0.0, 0.1, 2.5}}, {"max_val", {2.5, 6.0}}}),
       giving("wide limits",
              {{"min_val", {0.0, -1e4, -0x1p30}}, {"max_val", {1e4, 0x1p24 + 1, 0x1p30}}})},
      {giving("limits crossed", {{"min_val", {3.0}}, {"max_val", {2.0}}})});
}

}  // namespace

std::vector<OpSpec> unary_specs() {
  std::vector<OpSpec> ops;
  const auto add = [&](OpSpec op) { ops.push_back(std::move(op)); };
  add(abs_spec());
  add(unary("neg", numbers));
  add(unary("sign", any_dtype));
  for (const char* name : {"floor", "ceil", "trunc"}) add(unary(name, numbers, whole_edges()));
  add(unary("frac", floats, whole_edges()));
  add(unary("reciprocal", to_floating, {0, 0x1p-16, 0x1p-128, 0x1p126, 0x1p127, 0x1p1022}));
  add(square_spec());
  for (const char* name : {"sqrt", "rsqrt", "log", "log2", "log10"}) add(of_positives(name));
  for (const char* name : {"exp", "expm1", "sinh", "cosh", "tanh"}) {
    add(unary(name, to_floating, exp_edges()));
  }
  add(unary("exp2", to_floating, {0, 16, -24, 127, 128, -126, -149, -150, 1024, -1022, -1074}));
  add(unary("log1p", to_floating, {-1, 0, 0x1p-24, 0x1p-53}, -0.99, 8));
  for (const char* name : {"sin", "cos", "tan"}) add(unary(name, to_floating, turns()));
  for (const char* name : {"asin", "acos", "atanh"}) add(of_fractions(name));
  for (const char* name : {"atan", "asinh"}) add(unary(name, to_floating, square_edges()));
  add(unary("acosh", to_floating, square_edges(), 1, 16));
  for (const char* name : {"erf", "erfc"}) {
    add(unary(name, to_floating, {0, 1, 3.9, 5.9, 9.19, 10.05, 26.5, 27.2}, -4, 4));
  }
  for (const char* name : {"isnan", "isinf", "isfinite"}) add(test_of(name));
  add(unary("logical_not", to_truth));
  add(unary("bitwise_not", {.dtypes = bit_dtypes, .out = OutDType::same}));
  add(nan_to_num_spec());

  add(activation("relu", numbers, inplace));
  add(scaled_activation("leaky_relu", "negative_slope", 0.01));
  add(scaled_activation("elu", "alpha", 1));
  add(unary("sigmoid", to_floating, exp_edges()));
  add(activation("silu", floats, inplace, exp_edges()));
  add(gelu_spec());
  add(softplus_spec());
  add(hardtanh_spec());
  add(activation("hardsigmoid", floats, inplace, {-3, 0, 3}));
  add(activation("hardswish", floats, inplace, {-3, -1.5, 0, 3}));
  for (const char* name : {"mish", "selu"}) add(activation(name, floats, inplace, exp_edges()));
  return ops;
}

}  // namespace opcert
