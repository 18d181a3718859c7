// Ops that put an input's elements, or a constant, in new places: flip, tril, triu, tile, pad,
// fill.
#include <opcert/specs/ops/constant.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/rules.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace opcert {
namespace {

// Of a result. Below it no extent or count can overflow.
constexpr double most_elements = 0x1p56;

Inference needing_list(const Attrs& attrs, const char* attr, Inference inference) {
  return optional_if(!std::holds_alternative<Integers>(*attrs.find(attr)), std::move(inference),
                     "PyTorch wants a list, even of one number");
}

// Whether a result drawn for this input stays of about its size.
bool is_modest(const Draw& draw, const Dims& result) {
  std::int64_t count = 1;
  for (const std::int64_t extent : result) count *= std::max<std::int64_t>(extent, 1);
  return count <= 2 * draw.shape().product() + 2048;
}

OpSpec movement_spec(const std::string& name, std::vector<Param> params) {
  params.insert(params.begin(), tensor_param("input"));
  return {.name = name,
          .family = "movement",
          .torch_path = "torch." + name,
          .params = std::move(params),
          .dtypes = all_dtypes};
}

Inference flip_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  Dims times = Dims::filled(max_rank, 0);
  for (const std::int64_t dim : attrs.integers("dims")) {
    const std::optional<int> axis = wrap_axis(dim, input.layout.rank());
    if (!axis) return axis_out_of_range(dim, input.layout.rank());
    if (++times[*axis] > 1) return Inference::invalid(strfmt("dim {} is given twice", *axis));
  }
  return needing_list(attrs, "dims", Inference::of(input.dtype, input.shape()));
}

// `extra` gives one more dim, after up to `most` right ones.
Variant flip_variant(std::string name, int most, std::int64_t (*extra)(Draw&) = nullptr) {
  return {std::move(name), [=](Draw& draw) {
            draw.tensor(draw.shape());
            Integers dims = most > 0 ? draw.some_axes(most) : Integers{};
            if (extra != nullptr) dims.push_back(extra(draw));
            draw.attr("dims", dims);
          }};
}

OpSpec flip_spec() {
  OpSpec op = movement_spec("flip", {attr_param("dims", ParamType::dims)});
  op.rule = flip_rule;
  op.has_axis = true;
  op.variants = {flip_variant("one dim", 1), flip_variant("several dims", max_rank),
                 flip_variant("no dims", 0)};
  op.invalid_variants = {
      flip_variant("dim out of range", 0, [](Draw& draw) { return draw.bad_axis(draw.rank()); }),
      flip_variant("a repeated dim", 2, [](Draw& draw) { return std::int64_t{draw.axis()}; })};
  return op;
}

Inference triangle_rule(const Case& test, const Attrs& /*attrs*/) {
  const InputSpec& input = test.inputs[0];
  if (input.layout.rank() < 2) return Inference::invalid("the input has fewer than 2 dims");
  return Inference::of(input.dtype, input.shape());
}

// `distance` gets the extent that the diagonal moves along: columns upward, rows downward.
Variant diagonal_variant(std::string name, int sign,
                         std::int64_t (*distance)(Random&, std::int64_t)) {
  return {std::move(name), [=](Draw& draw) {
            draw.tensor(draw.shape());
            const int way = sign != 0 ? sign : draw.random().pick({-1, 1});
            const std::int64_t extent = draw.shape()[draw.rank() - (way > 0 ? 1 : 2)];
            draw.attr("diagonal", way * distance(draw.random(), extent));
          }};
}

OpSpec triangle_spec(const std::string& name) {
  const auto inside = [](Random& random, std::int64_t extent) {
    if (random.chance(0.5)) return random.pick<std::int64_t>({1, 1, 2});
    // Next to the edge of a tile, where a kernel decides whether to look at its elements at all.
    if (extent > 60 && random.chance(0.5)) return random.pick({32, 64}) + random.between(-2, 2);
    return random.between(0, std::max<std::int64_t>(extent - 1, 1));
  };
  const auto corner = [](Random& random, std::int64_t extent) {
    return extent + random.between(-1, 2);
  };
  const auto far = [](Random& random, std::int64_t /*extent*/) {
    return random.pick<std::int64_t>({1LL << 31, 1LL << 32, (1LL << 32) + 1, 1LL << 40});
  };
  OpSpec op = movement_spec(name, {attr_param("diagonal", ParamType::integer, std::int64_t{0})});
  op.forms = {CallForm::fresh, CallForm::out, CallForm::inplace};
  op.out_aliasing = OutAliasing::valid;
  op.rule = triangle_rule;
  op.least_rank = 2;
  op.variants = {{"main diagonal", [](Draw& draw) { draw.tensor(draw.shape()); }},
                 diagonal_variant("above", 1, inside),
                 diagonal_variant("below", -1, inside),
                 diagonal_variant("at a corner", 0, corner),
                 diagonal_variant("past 32 bits", 0, far)};
  op.invalid_variants = {{"a vector", [](Draw& draw) { draw.tensor({draw.shape().back()}); }},
                         {"a 0-dim input", [](Draw& draw) { draw.tensor({}); }}};
  return op;
}

Inference tile_rule(const Case& test, const Attrs& attrs) {
  const Integers counts = attrs.integers("dims");
  Dims shape = test.inputs[0].shape();
  while (shape.size() < std::ssize(counts)) shape.insert(0, 1);
  double size = std::max(static_cast<double>(shape.product()), 1.0);
  int dim = shape.size() - static_cast<int>(counts.size());
  for (const std::int64_t count : counts) {
    if (count < 0 && shape[dim] > 0) return Inference::invalid("a count is negative");
    size *= std::max(static_cast<double>(count), 1.0);
    if (size > most_elements) return Inference::invalid("the result is too large");
    shape[dim++] *= count;
  }
  return optional_if(std::ranges::any_of(counts, [](std::int64_t count) { return count < 0; }),
                     needing_list(attrs, "dims", Inference::of(test.inputs[0].dtype, shape)),
                     "PyTorch takes a negative count for an empty dim");
}

// The list is `more` longer than the rank. One of its counts is in [least, most], and the others
// are small.
Variant tile_variant(std::string name, int more, int least, int most) {
  return {std::move(name), [=](Draw& draw) {
            const int length = std::clamp(draw.rank() + more, 0, max_rank);
            Dims result = draw.shape();
            while (result.size() < length) result.insert(0, 1);
            Integers counts(length, 1);
            const int chosen = length > 0 ? draw.random().below(length) : 0;
            for (int step = 0; step < length; ++step) {
              const int i = (chosen + step) % length;
              counts[i] =
                  step == 0 ? draw.random().between(least, most) : 1 + draw.random().below(3);
              Dims longer = result;
              longer[result.size() - length + i] *= counts[i];
              if (!is_modest(draw, longer)) counts[i] = std::min(step == 0 ? 2 : 1, most);
              result[result.size() - length + i] *= counts[i];
            }
            draw.tensor(draw.shape());
            draw.attr("dims", counts);
          }};
}

OpSpec tile_spec() {
  OpSpec op = movement_spec("tile", {attr_param("dims", ParamType::integers)});
  op.rule = tile_rule;
  op.variants = {tile_variant("a count for each dim", 0, 2, 3),
                 tile_variant("fewer counts", -1, 2, 3),
                 tile_variant("more counts", 2, 1, 3),
                 tile_variant("many copies", 0, 5, 70),
                 tile_variant("no copies", 0, 0, 0),
                 {"one copy", [](Draw& draw) {
                    draw.tensor(draw.shape());
                    draw.attr("dims", Integers(draw.random().below(draw.rank() + 1), 1));
                  }}};
  op.invalid_variants = {tile_variant("a negative count", 0, -2, -1)};
  return op;
}

// Why a dim cannot be padded so; null if it can. Negative widths crop.
const char* pad_fault(const std::string& mode, std::int64_t extent, std::int64_t before,
                      std::int64_t after) {
  if (mode == "constant") {
    const std::int64_t kept =
        extent + std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0);
    return kept < 0 ? "more is cropped than there is" : nullptr;
  }
  if (extent + before + after < 0) return "more is cropped than there is";
  if (extent == 0) return "an empty dim has no edge to continue";
  if (mode == "reflect" && std::max(before, after) >= extent) return "a reflection is too wide";
  return nullptr;
}

Inference edge_pad_rule(const InputSpec& input, const Dims& shape, const Attrs& attrs) {
  if (attrs.has("value") && attrs.number("value") != 0) {
    return Inference::invalid("only constant padding takes a value");
  }
  Inference inference = Inference::of(input.dtype, shape);
  if (attrs.text("mode") == "circular") throw Error("attrs: circular padding has no reference");
  const int padded = static_cast<int>(attrs.integers("pad").size() / 2);
  const int leading = shape.size() - padded;
  const bool usual = padded >= 1 && padded <= 3 && leading >= 1 && leading <= 2 &&
                     shape.product(leading - 1, shape.size()) > 0 && input.dtype != boolean;
  return optional_if(!usual, std::move(inference),
                     "PyTorch continues the edges only of 1 to 3 dims of numbers, after channels "
                     "and a batch, and only the batch may be empty");
}

Inference pad_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const Integers widths = attrs.integers("pad");
  Dims shape = input.shape();
  if (widths.size() % 2 != 0 || std::ssize(widths) / 2 > shape.size()) {
    return Inference::invalid("pad must have two widths for each of the last dims");
  }
  double size = std::max(static_cast<double>(shape.product()), 1.0);
  for (int i = 0; i < std::ssize(widths); i += 2) {
    std::int64_t& extent = shape[shape.size() - 1 - i / 2];
    const double reach =
        std::abs(static_cast<double>(widths[i])) + std::abs(static_cast<double>(widths[i + 1]));
    size *= 1 + reach / std::max(static_cast<double>(extent), 1.0);
    if (size > most_elements) return Inference::invalid("the widths are too large");
    if (const char* fault = pad_fault(attrs.text("mode"), extent, widths[i], widths[i + 1])) {
      return Inference::invalid(fault);
    }
    extent += widths[i] + widths[i + 1];
  }
  if (attrs.text("mode") != "constant") return edge_pad_rule(input, shape, attrs);
  if (!attrs.has("value")) return Inference::of(input.dtype, shape);
  const bool written =
      shape.product() > 0 && std::ranges::any_of(widths, [](std::int64_t by) { return by > 0; });
  const Inference inference = Inference::of(input.dtype, shape);
  const auto* whole = std::get_if<std::int64_t>(attrs.find("value"));
  if (whole == nullptr) return with_constant(inference, attrs.number("value"), written);
  const double rounded = attrs.number("value");
  if (input.dtype == i64 && (rounded >= 0x1p63 || static_cast<std::int64_t>(rounded) != *whole)) {
    return {Validity::unspecified, inference.results, "PyTorch passes the value as a double"};
  }
  return with_constant(inference, *whole, written);
}

enum class Widths : std::uint8_t { narrow, wide, cropping, zero };

Integers draw_widths(Draw& draw, std::string_view mode, Widths kind) {
  Random& random = draw.random();
  const bool constant = mode == "constant";
  const int least = std::max(constant ? std::min(draw.rank(), 1) : draw.rank() - 2, 0);
  const int most = constant ? draw.rank() : std::min(draw.rank() - 1, 3);
  if (!constant && (most < 1 || least > most)) draw.reject();
  const auto count = most < 1 || least > most ? 0 : random.between(std::max(least, 1), most);
  Integers widths(2 * count, 0);
  Dims result = draw.shape();
  for (int i = 0; i < count && kind != Widths::zero; ++i) {
    const int dim = draw.rank() - 1 - i;
    const std::int64_t extent = result[dim];
    const std::int64_t cropped =
        kind == Widths::cropping && extent > 1 ? random.between(i == 0 ? 1 : 0, extent - 1) : 0;
    const std::int64_t room = std::max<std::int64_t>(extent - cropped - 1, 0);
    const std::int64_t wanted = kind == Widths::wide ? extent + 33 : 3;
    // A reflection may reach what the other end crops.
    const std::int64_t widest =
        mode == "reflect" ? std::clamp<std::int64_t>(extent - 1, 0, wanted) : wanted;
    std::int64_t one = kind == Widths::wide ? widest : random.between(widest > 0 ? 1 : 0, widest);
    std::int64_t other = cropped > 0 ? -cropped : random.between(0, widest);
    if (cropped > 0 && random.chance(0.4)) one = -random.between(0, room);
    result[dim] += one + other;
    if (!is_modest(draw, result)) {
      one = std::min<std::int64_t>(one, i == 0 ? 1 : 0);
      other = std::min<std::int64_t>(other, 0);
      result[dim] = extent + one + other;
    }
    if (random.chance(0.5)) std::swap(one, other);
    widths[2 * std::size_t(i)] = one;
    widths[2 * std::size_t(i) + 1] = other;
  }
  return widths;
}

Attr as_attr(const Scalar& value) {
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return *whole;
  return to_double(value);
}

Attr no_value(Draw& /*draw*/) { return none; }
Attr any_value(Draw& draw) {
  const Category kind = draw.random().pick({Category::integer, Category::floating});
  const Scalar value = draw_constant(draw, kind);
  return std::abs(to_double(value)) >= 0x1p53 ? Attr(to_double(value)) : as_attr(value);
}

// `spoil` makes the widths wrong for the shape.
Variant pad_variant(std::string name, const std::string& mode, Widths kind,
                    Attr (*draw_value)(Draw&) = no_value,
                    void (*spoil)(Integers&, const Dims&) = nullptr) {
  return {std::move(name), [=](Draw& draw) {
            Integers widths = draw_widths(draw, mode, kind);
            if (spoil != nullptr && widths.empty()) return draw.reject();
            if (spoil != nullptr) spoil(widths, draw.shape());
            draw.tensor(draw.shape());
            draw.attr("pad", widths);
            if (mode != "constant" || draw.random().chance(0.3)) draw.attr("mode", mode);
            if (const Attr value = draw_value(draw); value != none) draw.attr("value", value);
          }};
}

OpSpec pad_spec() {
  using enum Widths;
  Param mode = attr_param("mode", ParamType::text, std::string("constant"));
  mode.choices = {"constant", "reflect", "replicate", "circular"};
  OpSpec op = movement_spec("pad", {attr_param("pad", ParamType::integers), mode,
                                    attr_param("value", ParamType::number, none)});
  op.torch_path = "torch.nn.functional.pad";
  op.rule = pad_rule;
  op.variants = {pad_variant("zeros", "constant", narrow),
                 pad_variant("a value", "constant", narrow, any_value),
                 pad_variant("wide", "constant", wide, any_value),
                 pad_variant("cropping", "constant", cropping, any_value),
                 pad_variant("no widths", "constant", zero),
                 pad_variant("reflect", "reflect", narrow),
                 pad_variant("reflect all", "reflect", wide),
                 pad_variant("reflect and crop", "reflect", cropping),
                 pad_variant("replicate", "replicate", narrow),
                 pad_variant("replicate wide", "replicate", wide),
                 pad_variant("replicate and crop", "replicate", cropping)};
  op.invalid_variants = {
      pad_variant("an odd count of widths", "constant", narrow, no_value,
                  [](Integers& widths, const Dims& /*shape*/) { widths.pop_back(); }),
      pad_variant("more dims than there are", "constant", narrow, no_value,
                  [](Integers& widths, const Dims& shape) { widths.resize(2 * shape.size() + 2); }),
      pad_variant("cropping too much", "constant", zero, no_value,
                  [](Integers& widths, const Dims& shape) { widths[0] = -shape.back() - 1; }),
      pad_variant("too wide a reflection", "reflect", narrow, no_value,
                  [](Integers& widths, const Dims& shape) { widths[1] = shape.back(); }),
      pad_variant("a value with another mode", "replicate", narrow,
                  [](Draw& /*draw*/) { return Attr(1.5); }),
      pad_variant("an unknown mode", "mirror", narrow),
      pad_variant("the value overflows", "constant", narrow,
                  [](Draw& draw) { return as_attr(draw_overflowing_constant(draw)); })};
  return op;
}

Inference fill_rule(const Case& test, const Attrs& /*attrs*/) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& value = test.inputs[1];
  const Inference inference = Inference::of(input.dtype, input.shape());
  if (value.is_tensor()) {
    return value.shape().empty() ? inference : Inference::invalid("the value has dims");
  }
  // PyTorch's CPU code lets a single 16-bit float overflow to infinity.
  const bool lax = is_floating(input.dtype) && size_of(input.dtype) == 2;
  return with_constant(inference, value.scalar, input.layout.numel() > (lax ? 1 : 0));
}

Variant fill_variant(std::string name, std::function<void(Draw&)> add_value) {
  return {std::move(name), [add_value = std::move(add_value)](Draw& draw) {
            draw.tensor(draw.shape());
            add_value(draw);
          }};
}

OpSpec fill_spec() {
  OpSpec op = movement_spec("fill", {{.name = "value", .type = ParamType::tensor_or_scalar}});
  op.forms = {CallForm::fresh, CallForm::inplace};
  op.rule = fill_rule;
  op.promotes = true;
  op.variants = {
      fill_variant("a number of its kind",
                   [](Draw& draw) { draw.scalar(draw_constant(draw, category(draw.dtype()))); }),
      fill_variant("any number",
                   [](Draw& draw) {
                     const auto kind = static_cast<Category>(draw.random().below(3));
                     draw.scalar(draw_constant(draw, kind));
                   }),
      fill_variant("an end of the range",
                   [](Draw& draw) {
                     draw.scalar((draw.random().chance(0.5) ? lowest : highest)(draw.dtype()));
                   }),
      fill_variant("a tensor", [](Draw& draw) { draw.tensor({}, draw.other_dtype()); })};
  op.invalid_variants = {
      fill_variant("the value overflows",
                   [](Draw& draw) { draw.scalar(draw_overflowing_constant(draw)); }),
      fill_variant("a complex value", [](Draw& draw) { draw.scalar(std::complex(1.0, 2.0)); }),
      fill_variant("a value with dims", [](Draw& draw) { draw.tensor({2}); })};
  return op;
}

}  // namespace

std::vector<OpSpec> movement_specs() {
  return {flip_spec(), triangle_spec("tril"), triangle_spec("triu"), tile_spec(), pad_spec(),
          fill_spec()};
}

}  // namespace opcert
