// arange, which has no input: its attributes make the result, whose length is the drawn extent.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace opcert {
namespace {

constexpr auto range_names = std::to_array<const char*>({"start", "end", "step"});

// In f64, whatever the result's dtype.
double steps_between(double start, double end, double step) {
  return std::ceil((end - start) / step);
}

// The three numbers, if all are whole.
std::optional<std::array<std::int64_t, 3>> whole_range(const Attrs& attrs) {
  std::array<std::int64_t, 3> numbers{};
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto* whole = std::get_if<std::int64_t>(attrs.find(range_names[i]));
    const double real = attrs.number(range_names[i]);
    if (whole == nullptr && (real != std::trunc(real) || std::abs(real) > 0x1p53)) return {};
    numbers[i] = whole != nullptr ? *whole : static_cast<std::int64_t>(real);
  }
  return numbers;
}

Inference integer_range(DType dtype, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (start == end) return Inference::of(dtype, {0});
  const auto word = [](std::int64_t number) { return static_cast<std::uint64_t>(number); };
  const std::uint64_t distance = word(std::max(start, end)) - word(std::min(start, end));
  const std::uint64_t steps = (distance - 1) / (step > 0 ? word(step) : -word(step));
  const auto last = static_cast<std::int64_t>(word(start) + steps * word(step));
  Inference inference = Inference::of(dtype, {static_cast<std::int64_t>(steps + 1)});
  inference = optional_if(!holds(dtype, start) || !holds(dtype, last), std::move(inference),
                          "the values wrap around the dtype's range");
  return unspecified_if(distance >= 1ULL << 62U || (end > start) != (step > 0),
                        std::move(inference), "PyTorch overflows, or rounds the bounds");
}

Inference arange_rule(const Case& test, const Attrs& attrs) {
  const DType dtype = attrs.has("dtype") ? parse_dtype(attrs.text("dtype")) : main_dtype(test);
  if (!test.outs.empty() && test.outs[0].dtype != dtype) {
    return Inference::invalid("out has another dtype than is asked for");
  }
  if (dtype == boolean) return Inference::invalid("there is no range of bool");
  if (!real_dtypes.contains(dtype)) {
    throw Error(strfmt("opcert has no reference for {} of {}", test.op, name(dtype)));
  }
  const double start = attrs.number("start");
  const double end = attrs.number("end");
  const double step = attrs.number("step");
  if (!(std::abs(step) > 0)) return Inference::invalid("the step is neither positive nor negative");
  if (!std::isfinite(start) || !std::isfinite(end)) return Inference::invalid("it has no end");
  if (step > 0 ? end < start : end > start) return Inference::invalid("the step leads away");
  const double length = steps_between(start, end, step);
  if (!(length < 0x1p62)) return Inference::invalid("there are too many steps");

  Inference inference = Inference::of(dtype, {static_cast<std::int64_t>(length)});
  if (is_integer(dtype)) {
    const auto whole = whole_range(attrs);
    inference = whole ? integer_range(dtype, (*whole)[0], (*whole)[1], (*whole)[2])
                      : unspecified_if(true, std::move(inference),
                                       "PyTorch's versions differ on fractions for integers");
  }
  return optional_if(test.attrs.has("step") && !test.attrs.has("start"), std::move(inference),
                     "PyTorch takes a step only with a start");
}

void ask_for_dtype(Draw& draw) { draw.attr("dtype", std::string(name(draw.dtype()))); }

// The end lies anywhere within the last step.
void draw_whole_range(Draw& draw, std::int64_t start, std::int64_t step) {
  const std::int64_t length = draw.shape()[0];
  const std::int64_t slack = draw.random().between(0, length > 0 ? std::abs(step) - 1 : 0);
  draw.attr("start", start);
  draw.attr("end", start + length * step - (step > 0 ? slack : -slack));
  if (step != 1 || draw.random().chance(0.3)) draw.attr("step", step);
}

// The end lies on a step, where that gives the length that is wanted, or else between two.
void draw_real_range(Draw& draw, double start, double step) {
  if (!is_floating(draw.dtype())) return draw.reject();
  const auto length = static_cast<double>(draw.shape()[0]);
  double end = start + length * step;
  if (length > 0 && (steps_between(start, end, step) != length || draw.random().chance(0.5))) {
    end -= step / 2;
  }
  draw.attr("start", start);
  draw.attr("end", end);
  draw.attr("step", step);
}

void draw_counting(Draw& draw) {
  const std::int64_t start = draw.random().between(draw.dtype() == u8 ? 0 : -5, 5);
  // Past its range every f16 would be infinite.
  const auto length = static_cast<double>(draw.shape()[0]);
  if (draw.dtype() != f16 || length < 0x1p15) return draw_whole_range(draw, start, 1);
  draw_real_range(draw, static_cast<double>(start), std::ldexp(1.0, 14 - std::ilogb(length)));
}

void draw_end_alone(Draw& draw) { draw.attr("end", draw.shape()[0]); }

void draw_strides(Draw& draw) {
  const std::int64_t start = draw.random().between(0, 9);
  draw_whole_range(draw, start, draw.random().between(2, 7));
}

void draw_falling(Draw& draw) {
  const std::int64_t step = draw.random().pick({1, 1, 2, 3});
  draw_whole_range(draw, draw.shape()[0] * step / (draw.dtype() == u8 ? 1 : 2), -step);
}

void draw_fractions(Draw& draw) {
  const double start = draw.random().pick({0.0, 0.0, 1.0, -1.0, 0.1, -2.5, 100.3});
  draw_real_range(draw, start,
                  draw.random().pick({0.1, 0.25, 1.0 / 3, 1e-3, 1.0, 2.5, -0.3, -0.5}));
}

// Where a narrower type, or a floating one, no longer tells neighbours apart.
void draw_far_start(Draw& draw) {
  Random& random = draw.random();
  const DType dtype = draw.dtype();
  const int most = dtype == f64 ? 50 : std::min(info(dtype).digits, 60);
  const int exponent = std::min(random.pick({24, 31, 32, 53, 60}), most);
  const std::int64_t edge = std::int64_t{1} << exponent;
  const bool at_limit = is_integer(dtype) && exponent == info(dtype).digits;
  const std::int64_t start = edge - (at_limit ? draw.shape()[0] : random.between(-3, 3));
  const bool mirrored = dtype != u8 && random.chance(0.3);
  draw_whole_range(draw, mirrored ? -start : start, mirrored ? -1 : 1);
}

// Integers give i64 and any real number f32, unless there is an `out`.
void draw_default_dtype(Draw& draw) {
  if (draw.dtype() == i64)
    return draw.random().chance(0.5) ? draw_end_alone(draw) : draw_strides(draw);
  if (draw.dtype() != f32) return draw.reject();
  if (draw.random().chance(0.5)) return draw_fractions(draw);
  draw_whole_range(draw, 0, 1);
  const char* const real = draw.random().pick(range_names);
  const std::int64_t value = real == range_names[0]   ? 0
                             : real == range_names[1] ? draw.shape()[0]
                                                      : 1;
  draw.attr(real, static_cast<double>(value));
}

Variant typed_range(std::string name, std::function<void(Draw&)> draw_numbers) {
  return {std::move(name), [draw_numbers = std::move(draw_numbers)](Draw& draw) {
            ask_for_dtype(draw);
            draw_numbers(draw);
          }};
}

// A range that would be valid, but for one attribute.
Variant spoilt_range(std::string name, const char* attr, Attr value) {
  return typed_range(std::move(name), [attr, value = std::move(value)](Draw& draw) {
    draw_strides(draw);
    draw.attr(attr, value);
  });
}

}  // namespace

std::vector<OpSpec> arange_specs() {
  return {{.name = "arange",
           .family = "movement",
           .torch_path = "torch.arange",
           .params = {attr_param("start", ParamType::number, std::int64_t{0}),
                      attr_param("end", ParamType::number),
                      attr_param("step", ParamType::number, std::int64_t{1}),
                      keyword_param("dtype", ParamType::dtype, none)},
           .dtypes = integer_dtypes | floating_dtypes,
           .forms = {CallForm::fresh, CallForm::out},
           .out_dtype = OutDType::any,
           .rule = arange_rule,
           .least_rank = 1,
           .most_rank = 1,
           .variants = {typed_range("counting", draw_counting),
                        typed_range("an end alone", draw_end_alone),
                        typed_range("a longer step", draw_strides),
                        typed_range("falling", draw_falling),
                        typed_range("fractions", draw_fractions),
                        typed_range("a far start", draw_far_start),
                        {"the default dtype", draw_default_dtype}},
           .invalid_variants = {spoilt_range("a step of zero", "step", std::int64_t{0}),
                                spoilt_range("a step that leads away", "step", std::int64_t{-1}),
                                spoilt_range("an end before the start", "end", std::int64_t{-3}),
                                spoilt_range("an infinite end", "end", HUGE_VAL),
                                spoilt_range("bool", "dtype", std::string(name(boolean)))}}};
}

}  // namespace opcert
