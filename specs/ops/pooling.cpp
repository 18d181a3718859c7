// max_pool, avg_pool and adaptive_avg_pool, in one to three dims.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/window.h>
#include <opcert/specs/strfmt.h>

#include <utility>

namespace opcert {
namespace {

Inference pooled(const InputSpec& input, const Dims& extents) {
  Dims shape = input.shape();
  std::ranges::copy(extents, shape.end() - extents.size());
  return Inference::of(input.dtype, shape);
}

Inference pool_rule(const Case& test, const Attrs& attrs, int rank) {
  const InputSpec& input = test.inputs[0];
  const int batched = input.layout.rank() - rank - 1;
  if (batched != 0 && batched != 1) return Inference::invalid("the input has another rank");
  if (input.shape().product(batched, input.layout.rank()) == 0) {
    return Inference::invalid("an image has no elements");
  }
  require_floating(test);
  const auto slides = slides_of(input.shape(), per_dim(attrs, "kernel_size", rank, 1), attrs);
  if (!slides)
    return Inference::invalid("kernel_size, stride, padding or dilation is out of range");
  if (attrs.has("divisor_override") && attrs.integer("divisor_override") == 0) {
    return Inference::invalid("the divisor is 0");
  }
  const bool ceils = attrs.flag("ceil_mode");
  bool overhangs = false;
  Dims extents;
  for (const Slide& slide : *slides) {
    if (2 * slide.padding > slide.taps)
      return Inference::invalid("padding is over half the window");
    const std::int64_t room =
        slide.extent + 2 * slide.padding - slide.reach() + (ceils ? slide.stride - 1 : 0);
    if (room < 0) return Inference::invalid("the window is larger than the padded input");
    const std::int64_t last = room / slide.stride;
    // The last window must start inside the input, or in the padding before it.
    extents.push_back(ceils && last * slide.stride >= slide.extent + slide.padding ? last
                                                                                   : last + 1);
    overhangs = overhangs || slide.taps > slide.extent;
  }
  Inference inference = pooled(input, extents);
  if (!attrs.has("return_indices")) {
    return optional_if(rank == 3 && overhangs, std::move(inference),
                       "PyTorch wants the window to fit the input without its padding");
  }
  if (attrs.flag("return_indices")) inference.results.push_back({i64, inference.results[0].shape});
  return inference;
}

Inference adaptive_pool_rule(const Case& test, const Attrs& attrs, int rank) {
  const InputSpec& input = test.inputs[0];
  const int batched = input.layout.rank() - rank - 1;
  const Dims extents = per_dim(attrs, "output_size", rank, 0);
  const bool is_list = std::holds_alternative<Integers>(*attrs.find("output_size"));
  if (batched < 0 || extents.empty() ||
      (is_list && std::ssize(attrs.integers("output_size")) != rank)) {
    return Inference::invalid("output_size does not fit the input");
  }
  require_floating(test);
  const bool unusual = batched > 1 || input.shape().product(batched, input.layout.rank()) == 0;
  if (batched > 1 && extents.product() != 1)
    return Inference::invalid("the input has another rank");
  return unspecified_if(unusual, pooled(input, extents), "PyTorch takes this input for some sizes");
}

Signature pool_signature(int rank, const std::string& result, const std::string& terms) {
  return {.dims = {{"batch", DimRole::batch}, {.name = "channels", .least = 1, .typical = {3, 64}}},
          .inputs = {{"input", "batch?, channels, " + all_dims(rank, "@")}},
          .results = {{"result", "batch, channels, " + all_dims(rank, result)}},
          .work = "max(batch, 1)*channels*" + all_dims(rank, terms, "*")};
}

Signature sliding_pool_signature(int rank, bool dilates) {
  const std::string span = dilates ? "dilation_#*(kernel_# - 1)" : "(kernel_# - 1)";
  const std::string result = "((@ + 2*padding_# - " + span + " - 1)/stride_# + 1)";
  Signature signature = pool_signature(rank, result, "kernel_#*" + result);
  add_window_dims(signature, rank, dilates);
  signature.attrs.push_back({.name = "kernel_size", .follows = all_dims(rank, "kernel_#")});
  for (const std::string& pattern :
       {std::string("2*padding_# <= kernel_#"), "@ + 2*padding_# > " + span}) {
    for (const std::string& text : each_dim(rank, pattern))
      signature.constraints.emplace_back(text);
  }
  return signature;
}

// What a variant does with the drawn extents; then what makes its call invalid.
enum class Pooling : std::uint8_t {
  any,
  ceil,
  tiles,     // windows that touch
  stem,      // of three, with a stride of 2 and padding
  whole,     // one window for each plane
  dividing,  // an adaptive pool's windows are all alike
  indices,
  no_padding_counted,
  divisor,
  // Invalid:
  other_rank,
  negative_size,
  large_window,
  large_padding,
  no_stride,
  no_divisor,
};

void specialise(Pooling pooling, int rank, Binding& binding, Random& random) {
  Extents& extents = binding.extents;
  if (pooling == Pooling::tiles || pooling == Pooling::stem || pooling == Pooling::whole) {
    const bool stem = pooling == Pooling::stem;
    const std::int64_t taps = stem ? 3 : random.pick({2, 2, 3, 4});
    set_each(binding, rank, "kernel_#", taps);
    set_each(binding, rank, "stride_#", stem ? 2 : taps);
    set_each(binding, rank, "padding_#", stem ? 1 : 0);
    set_each(binding, rank, "dilation_#", 1);
    set_each(binding, rank, "output_#", 1);
  }
  for (const std::string& dim : spatial_dims(rank)) {
    const auto taps = extents.find(strfmt("kernel_{}", dim[0]));
    if (pooling == Pooling::whole && taps != extents.end()) {
      taps->second = extents[strfmt("stride_{}", dim[0])] = extents[dim];
    }
    if (pooling != Pooling::dividing) continue;
    std::int64_t& output = extents[strfmt("output_{}", dim[0])];
    const std::int64_t factor = random.between(1, 3);
    output = std::max<std::int64_t>(extents[dim] / factor, 1);
    extents[dim] = output * factor;
  }
}

void draw_pool(const OpSpec& op, int rank, Pooling pooling, Draw& draw) {
  Random& random = draw.random();
  Binding binding = binding_of(draw);
  specialise(pooling, rank, binding, random);
  refit_window(*op.signature, rank, binding, draw);
  Dims input = shape_at(op.signature->inputs[0].shape, binding).value_or(Dims{});
  if (pooling == Pooling::other_rank) input.insert(0, 2);
  draw_images(draw, input);
  draw_window_attrs(op, binding, draw);

  const bool adaptive = op.find_param("output_size") != nullptr;
  const bool has_option = pooling >= Pooling::indices && pooling <= Pooling::divisor;
  if (pooling == Pooling::ceil || (has_option && random.chance(0.5))) draw.attr("ceil_mode", true);
  if (pooling == Pooling::indices) draw.attr("return_indices", true);
  if (pooling == Pooling::no_padding_counted) draw.attr("count_include_pad", false);
  if (pooling == Pooling::divisor)
    draw.attr("divisor_override", random.pick<std::int64_t>({1, 2, 3, 7, -2}));
  if (pooling == Pooling::negative_size)
    draw.attr(adaptive ? "output_size" : "kernel_size", std::int64_t{-1});
  if (pooling == Pooling::large_window) draw.attr("kernel_size", input.back() + 20);
  if (pooling == Pooling::large_padding) draw.attr("padding", binding.extents["kernel_w"] / 2 + 1);
  if (pooling == Pooling::no_stride) draw.attr("stride", std::int64_t{0});
  if (pooling == Pooling::no_divisor) draw.attr("divisor_override", std::int64_t{0});
}

void add_poolings(OpSpec& op, int rank,
                  std::initializer_list<std::pair<const char*, Pooling>> list) {
  const auto bare =
      std::make_shared<const OpSpec>(OpSpec{.params = op.params, .signature = op.signature});
  for (const auto& named : list) {
    const Pooling pooling = named.second;
    (pooling < Pooling::other_rank ? op.variants : op.invalid_variants)
        .push_back({named.first, [=](Draw& draw) { draw_pool(*bare, rank, pooling, draw); }});
  }
}

OpSpec sliding_pool_spec(int rank, bool largest) {
  OpSpec op = layer_spec(strfmt("{}_pool{}d", largest ? "max" : "avg", rank), "pooling");
  op.params = {{.name = "input",
                .revealing = largest ? RevealingData::peak : RevealingData::cofactor,
                .row_axis = -1},
               attr_param("kernel_size", ParamType::integers),
               attr_param("stride", ParamType::integers, none),
               attr_param("padding", ParamType::integers, std::int64_t{0})};
  if (largest) op.params.push_back(attr_param("dilation", ParamType::integers, std::int64_t{1}));
  op.params.push_back(attr_param("ceil_mode", ParamType::flag, false));
  op.params.push_back(
      attr_param(largest ? "return_indices" : "count_include_pad", ParamType::flag, !largest));
  const bool divides = !largest && rank > 1;
  if (divides) op.params.push_back(attr_param("divisor_override", ParamType::integer, none));
  op.rule = [rank](const Case& test, const Attrs& attrs) { return pool_rule(test, attrs, rank); };
  op.accumulates = !largest;
  op.orders = largest;
  attach(op, sliding_pool_signature(rank, largest));
  add_poolings(op, rank,
               {{"any window", Pooling::any},
                {"ceil_mode", Pooling::ceil},
                {"windows that touch", Pooling::tiles},
                {"three taps and a stride of 2", Pooling::stem},
                {"whole planes", Pooling::whole},
                largest ? std::pair("indices", Pooling::indices)
                        : std::pair("padding is not counted", Pooling::no_padding_counted),
                {"another rank", Pooling::other_rank},
                {"a negative size", Pooling::negative_size},
                {"the window does not fit", Pooling::large_window},
                {"too much padding", Pooling::large_padding},
                {"a stride of 0", Pooling::no_stride}});
  if (divides) {
    add_poolings(op, rank,
                 {{"a divisor", Pooling::divisor}, {"a divisor of 0", Pooling::no_divisor}});
  }
  return op;
}

OpSpec adaptive_pool_spec(int rank) {
  OpSpec op = layer_spec(strfmt("adaptive_avg_pool{}d", rank), "pooling");
  op.params = {{.name = "input", .revealing = RevealingData::cofactor, .row_axis = -1},
               attr_param("output_size", ParamType::integers)};
  op.rule = [rank](const Case& test, const Attrs& attrs) {
    return adaptive_pool_rule(test, attrs, rank);
  };
  op.accumulates = true;
  Signature signature = pool_signature(rank, "output_#", "(@ + output_#)");
  for (const std::string& name : spatial_dims(rank)) {
    signature.dims.push_back(
        {.name = name, .role = DimRole::summed, .least = 1, .typical = {7, 14}});
    signature.dims.push_back({.name = strfmt("output_{}", name[0]), .least = 1, .typical = {1, 7}});
  }
  signature.attrs = {{.name = "output_size", .follows = all_dims(rank, "output_#")}};
  attach(op, std::move(signature));
  add_poolings(op, rank,
               {{"any size", Pooling::any},
                {"whole planes", Pooling::whole},
                {"a size that divides", Pooling::dividing},
                {"another rank", Pooling::other_rank},
                {"a negative size", Pooling::negative_size}});
  return op;
}

}  // namespace

std::vector<OpSpec> pooling_specs() {
  std::vector<OpSpec> ops;
  // The first of a family stands for it in the largest cases.
  for (const int rank : {2, 1, 3}) {
    ops.push_back(sliding_pool_spec(rank, true));
    ops.push_back(sliding_pool_spec(rank, false));
    ops.push_back(adaptive_pool_spec(rank));
  }
  return ops;
}

}  // namespace opcert
