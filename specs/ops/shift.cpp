// Circular shifts: roll, fft_fftshift and fft_ifftshift.
#include <opcert/specs/draw.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/rules.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

Inference shifted_like(const InputSpec& input, const Integers& dims) {
  for (const std::int64_t dim : dims) {
    if (!wrap_axis(dim, input.layout.rank())) return axis_out_of_range(dim, input.layout.rank());
  }
  return Inference::of(input.dtype, input.shape());
}

Inference optional_like(const InputSpec& input, std::string reason) {
  return {Validity::optional, {{input.dtype, input.shape()}}, std::move(reason)};
}

Inference roll_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const Integers dims = attrs.integers("dims");
  if (attrs.integers("shifts").size() != std::max<std::size_t>(dims.size(), 1)) {
    return Inference::invalid("there must be one shift for each dim, or one without dims");
  }
  Inference inference = shifted_like(input, dims);
  if (inference.validity == Validity::invalid) {
    if (input.layout.numel() > 0) return inference;
    return optional_like(input, "PyTorch does not check the dims of an empty tensor");
  }
  if (input.shape().empty() && !dims.empty()) {
    return optional_like(input, "PyTorch's roll finds no dim 0 in a 0-dim tensor, as other ops do");
  }
  return inference;
}

Inference fftshift_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const Integers dims = attrs.integers("dim");
  Inference inference = shifted_like(input, dims);
  if (inference.validity == Validity::invalid) return inference;
  if (input.shape().empty() || (attrs.has("dim") && dims.empty())) {
    return optional_like(input, "PyTorch refuses to shift no dims, and NumPy copies");
  }
  return inference;
}

// How far to roll a dim of that length.
using Distance = std::int64_t (*)(Random& random, std::int64_t length);

std::int64_t forward(Random& random, std::int64_t length) {
  return random.between(1, std::max<std::int64_t>(length - 1, 1));
}
std::int64_t backward(Random& random, std::int64_t length) { return -forward(random, length); }
std::int64_t whole_turns(Random& random, std::int64_t length) {
  return length * random.between(-2, 2);
}
std::int64_t past_the_end(Random& random, std::int64_t length) {
  const std::int64_t turns = random.pick({-3, -2, 1, 2, 5});
  return forward(random, length) + length * turns;
}
std::int64_t past_32_bits(Random& random, std::int64_t length) {
  const std::int64_t far = random.pick({1, -1, 2, -2, 512}) * (std::int64_t{1} << 31);
  return far + forward(random, length);
}
std::int64_t any_distance(Random& random, std::int64_t length) {
  return random.pick({forward, forward, backward, backward, whole_turns, past_the_end})(random,
                                                                                        length);
}

// PyTorch takes a list of one as a plain number too.
Attr one_or_list(Draw& draw, Integers values) {
  if (values.size() == 1 && draw.random().chance(0.5)) return values[0];
  return values;
}

using Axes = Integers (*)(Draw& draw);

Integers no_axes(Draw& /*draw*/) { return {}; }
Integers one_axis(Draw& draw) { return draw.some_axes(1); }
Integers several_axes(Draw& draw) { return draw.some_axes(); }
Integers repeated_axis(Draw& draw) {
  Integers axes = draw.some_axes(2);
  // Two shifts add up to less than two turns, which one subtraction wraps; three need not.
  for (int more = draw.random().pick({1, 1, 2, 3}); more > 0; --more) {
    const bool from_front = draw.random().chance(0.5);
    axes.push_back(from_front ? draw.axis() : draw.axis() - std::max(draw.rank(), 1));
  }
  return axes;
}
Integers with_bad_axis(Draw& draw) {
  Integers axes = draw.some_axes(2);
  axes.back() = draw.bad_axis(draw.rank());
  return axes;
}

Variant roll_variant(std::string name, Axes draw_axes, Distance distance, int extra_shifts = 0) {
  return {std::move(name), [=](Draw& draw) {
            draw.tensor(draw.shape());
            const Integers axes = draw_axes(draw);
            Integers shifts;
            for (const std::int64_t axis : axes) {
              const int dim = wrap_axis(axis, draw.rank()).value_or(0);
              shifts.push_back(distance(draw.random(), draw.rank() > 0 ? draw.shape()[dim] : 1));
            }
            if (axes.empty()) shifts.push_back(distance(draw.random(), draw.shape().product()));
            shifts.resize(shifts.size() + extra_shifts, 1);
            draw.attr("shifts", one_or_list(draw, shifts));
            if (!axes.empty()) draw.attr("dims", one_or_list(draw, axes));
          }};
}

Variant fftshift_variant(std::string name, Axes draw_axes) {
  return {std::move(name), [=](Draw& draw) {
            draw.tensor(draw.shape());
            const Integers axes = draw_axes(draw);
            if (!axes.empty()) draw.attr("dim", one_or_list(draw, axes));
          }};
}

OpSpec fftshift_spec(const std::string& function) {
  return {.name = "fft_" + function,
          .family = "shift",
          .torch_path = "torch.fft." + function,
          .params = {tensor_param("input"), attr_param("dim", ParamType::dims, none)},
          .dtypes = all_dtypes,
          .rule = fftshift_rule,
          .has_axis = true,
          .variants = {fftshift_variant("all dims", no_axes), fftshift_variant("one dim", one_axis),
                       fftshift_variant("several dims", several_axes),
                       fftshift_variant("a repeated dim", repeated_axis)},
          .invalid_variants = {fftshift_variant("dim out of range", with_bad_axis)}};
}

OpSpec roll_spec() {
  return {.name = "roll",
          .family = "shift",
          .torch_path = "torch.roll",
          .params = {tensor_param("input"), attr_param("shifts", ParamType::integers),
                     attr_param("dims", ParamType::dims, none)},
          .dtypes = all_dtypes,
          .rule = roll_rule,
          .has_axis = true,
          .variants = {roll_variant("forward", one_axis, forward),
                       roll_variant("backward", one_axis, backward),
                       roll_variant("whole turns", one_axis, whole_turns),
                       roll_variant("past the end", one_axis, past_the_end),
                       roll_variant("past 32 bits", one_axis, past_32_bits),
                       roll_variant("flattened", no_axes, any_distance),
                       roll_variant("several dims", several_axes, any_distance),
                       roll_variant("a repeated dim", repeated_axis, any_distance)},
          .invalid_variants = {roll_variant("dim out of range", with_bad_axis, forward),
                               roll_variant("more shifts than dims", several_axes, forward, 1),
                               roll_variant("fewer shifts than dims", several_axes, forward, -1),
                               roll_variant("two shifts without dims", no_axes, forward, 1)}};
}

}  // namespace

std::vector<OpSpec> shift_specs() {
  return {roll_spec(), fftshift_spec("fftshift"), fftshift_spec("ifftshift")};
}

}  // namespace opcert
