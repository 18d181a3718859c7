// conv1d, conv2d, conv3d and their transposes.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/window.h>
#include <opcert/specs/strfmt.h>

#include <utility>

namespace opcert {
namespace {

// The extent of the result along each dim; or why there is none.
std::variant<Dims, const char*> convolved_extents(const std::vector<Slide>& slides,
                                                  const Attrs& attrs) {
  const auto rank = static_cast<int>(slides.size());
  const bool transposed = attrs.has("output_padding");
  const Dims extra = transposed ? per_dim(attrs, "output_padding", rank, 0) : Dims::filled(rank, 0);
  if (extra.empty()) return "output_padding is out of range";
  const auto* const word = std::get_if<std::string>(attrs.find("padding"));
  Dims extents;
  for (const Slide& slide : slides) {
    const std::int64_t more = extra[extents.size()];
    if (slide.taps == 0) return "the weight has no taps";
    if (word != nullptr && *word == "same") {
      if (slide.stride != 1) return "the same padding needs a stride of 1";
      extents.push_back(slide.extent);
    } else if (transposed) {
      if (more >= std::max(slide.stride, slide.dilation)) return "output_padding is too large";
      extents.push_back((slide.extent - 1) * slide.stride - 2 * slide.padding + slide.reach() +
                        more);
      if (extents.back() < 0) return "the padding leaves no result";
    } else {
      const std::int64_t room = slide.extent + 2 * slide.padding - slide.reach();
      if (room < 0) return "the window is larger than the padded input";
      extents.push_back(room / slide.stride + 1);
    }
  }
  return extents;
}

Inference convolution_rule(const Case& test, const Attrs& attrs, int rank) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& weight = test.inputs[1];
  const InputSpec& bias = test.inputs[2];
  const int batched = input.layout.rank() - rank - 1;
  if ((batched != 0 && batched != 1) || weight.layout.rank() != rank + 2) {
    return Inference::invalid("the input or the weight has another rank");
  }
  const bool transposed = attrs.has("output_padding");
  const std::int64_t groups = attrs.integer("groups");
  const Dims& filters = weight.shape();
  if (groups < 1 || groups > INT32_MAX || filters[0] % groups != 0) {
    return Inference::invalid("groups does not divide the weight's first dim");
  }
  const std::int64_t channels = transposed ? filters[1] * groups : filters[0];
  if (input.shape()[batched] != (transposed ? filters[0] : filters[1] * groups)) {
    return Inference::invalid("the input's channels do not fit the weight");
  }
  if (bias.is_tensor() && bias.shape() != Dims{channels}) {
    return Inference::invalid("the bias has not one value for each channel");
  }
  if (weight.dtype != input.dtype || (bias.is_tensor() && bias.dtype != input.dtype)) {
    return Inference::invalid("the inputs differ in dtype");
  }
  require_floating(test);
  const auto slides = slides_of(input.shape(), Dims(std::span(filters.begin() + 2, rank)), attrs);
  if (!slides) return Inference::invalid("stride, padding or dilation is out of range");
  const auto extents = convolved_extents(*slides, attrs);
  if (const auto* const fault = std::get_if<const char*>(&extents))
    return Inference::invalid(*fault);

  Dims shape = std::get<Dims>(extents);
  shape.insert(0, channels);
  const bool hollow =
      shape.product() == 0 || input.shape().product(batched, batched + rank + 1) == 0;
  if (batched == 1) shape.insert(0, input.shape()[0]);
  return unspecified_if(hollow, Inference::of(input.dtype, shape),
                        "PyTorch's devices differ on an image without elements");
}

Signature convolution_signature(int rank, bool transposed) {
  Signature signature{
      .dims = {{"batch", DimRole::batch},
               {"groups", DimRole::batch, 1},
               {.name = "channels", .role = DimRole::summed, .least = 1, .typical = {3, 16, 64}},
               {.name = "filters", .least = 1, .typical = {16, 64}}},
      .attrs = {{.name = "groups", .follows = "groups"}}};
  add_window_dims(signature, rank, true);
  std::string result = "((@ + 2*padding_# - dilation_#*(kernel_# - 1) - 1)/stride_# + 1)";
  if (transposed) {
    result = "((@ - 1)*stride_# - 2*padding_# + dilation_#*(kernel_# - 1) + output_padding_# + 1)";
    for (const std::string& name : each_dim(rank, "output_padding_#")) {
      signature.dims.push_back({.name = name, .role = DimRole::small, .typical = {0, 1}});
    }
    signature.attrs.push_back(
        {.name = "output_padding", .follows = all_dims(rank, "output_padding_#")});
    for (const std::string& text : each_dim(rank, "output_padding_# < max(stride_#, dilation_#)")) {
      signature.constraints.emplace_back(text);
    }
  }
  for (const std::string& text : each_dim(
           rank, transposed ? result + " > 0" : "@ + 2*padding_# > dilation_#*(kernel_# - 1)")) {
    signature.constraints.emplace_back(text);
  }
  const std::string weight =
      transposed ? "groups*channels, filters, " : "groups*filters, channels, ";
  signature.inputs = {{"input", "batch?, groups*channels, " + all_dims(rank, "@")},
                      {"weight", weight + all_dims(rank, "kernel_#")},
                      {.name = "bias", .shape = "groups*filters", .optional = true}};
  signature.results = {{"result", "batch, groups*filters, " + all_dims(rank, result)}};
  signature.work =
      "max(batch, 1)*groups*filters*channels*" + all_dims(rank, "kernel_#*" + result, "*");
  return signature;
}

// The windows that kernels have paths of their own for; then what makes a call invalid.
enum class Filter : std::uint8_t {
  any,
  unbiased,
  square,
  three,
  pointwise,
  depthwise,
  padding_word,
  // Invalid:
  other_channels,
  other_bias,
  other_dtype,
  other_rank,
  uneven_groups,
  no_stride,
  negative_padding,
  misfit,  // the window is too large, or output_padding
};

// Changes the drawn extents to those of that kind of filter.
void specialise(Filter filter, int rank, Binding& binding, Random& random) {
  Extents& extents = binding.extents;
  const auto set_window = [&](std::int64_t taps, std::int64_t stride, std::int64_t padding) {
    set_each(binding, rank, "kernel_#", taps);
    set_each(binding, rank, "stride_#", stride);
    set_each(binding, rank, "padding_#", padding);
    set_each(binding, rank, "dilation_#", 1);
    set_each(binding, rank, "output_padding_#", random.below(stride));
  };
  if (filter == Filter::square)
    set_window(extents["kernel_w"], extents["stride_w"], extents["padding_w"]);
  if (filter == Filter::three) set_window(3, random.pick({1, 1, 2}), 1);
  if (filter == Filter::pointwise) set_window(1, random.pick({1, 1, 1, 2}), 0);
  if (filter >= Filter::square && filter <= Filter::pointwise) {
    extents["batch"] *= std::exchange(extents["groups"], 1);
  }
  if (filter == Filter::depthwise) {
    extents["groups"] *= std::max(std::exchange(extents["channels"], 1), extents["filters"]);
    extents["filters"] = random.pick({1, 1, 2});
    if (random.chance(0.5)) set_window(3, random.pick({1, 2}), 1);
  }
  if (filter == Filter::padding_word) {
    set_each(binding, rank, "stride_#", 1);
    set_each(binding, rank, "padding_#", 0);
  }
}

void draw_convolution(const OpSpec& op, int rank, Filter filter, Draw& draw) {
  const Signature& signature = *op.signature;
  Random& random = draw.random();
  Binding binding = binding_of(draw);
  specialise(filter, rank, binding, random);
  refit_window(signature, rank, binding, draw);
  const auto shape_of = [&](int input) {
    return shape_at(signature.inputs[input].shape, binding).value_or(Dims{});
  };
  Dims input = shape_of(0);
  if (filter == Filter::other_channels) ++input[1];
  if (filter == Filter::other_rank) input.insert(0, 2);
  draw_images(draw, input);
  draw.tensor(shape_of(1), filter == Filter::other_dtype ? mismatched_dtype(draw) : draw.dtype());
  const bool biased = filter == Filter::any || filter == Filter::other_bias ||
                      (filter != Filter::unbiased && random.chance(0.5));
  biased ? draw.tensor({shape_of(2)[0] + (filter == Filter::other_bias ? 1 : 0)}) : draw.absent();
  draw_window_attrs(op, binding, draw);

  if (filter == Filter::padding_word) {
    draw.attr("padding", std::string(random.chance(0.8) ? "same" : "valid"));
  }
  if (filter == Filter::uneven_groups) draw.attr("groups", shape_of(1)[0] + 1);
  if (filter == Filter::no_stride) draw.attr("stride", std::int64_t{0});
  if (filter == Filter::negative_padding) draw.attr("padding", std::int64_t{-1});
  if (filter == Filter::misfit) {
    const bool transposed = op.find_param("output_padding") != nullptr;
    draw.attr(transposed ? "output_padding" : "dilation", input.back() + 40);
  }
}

OpSpec convolution_spec(int rank, bool transposed) {
  OpSpec op = layer_spec(strfmt("conv{}{}d", transposed ? "_transpose" : "", rank), "convolution");
  const auto integers = [](std::string name, std::int64_t fallback) {
    return attr_param(std::move(name), ParamType::integers, fallback);
  };
  const Param groups = attr_param("groups", ParamType::integer, std::int64_t{1});
  op.params = {{.name = "input", .low = -2, .high = 2, .row_axis = -1 - rank},
               {.name = "weight",
                .low = -2,
                .high = 2,
                .revealing = RevealingData::cofactor,
                .row_axis = -1},
               {.name = "bias", .optional = true, .row_axis = -1},
               integers("stride", 1),
               integers("padding", 0)};
  if (transposed) {
    op.params.insert(op.params.end(),
                     {integers("output_padding", 0), groups, integers("dilation", 1)});
  } else {
    op.params.back().choices = {"valid", "same"};
    op.params.insert(op.params.end(), {integers("dilation", 1), groups});
  }
  op.rule = [rank](const Case& test, const Attrs& attrs) {
    return convolution_rule(test, attrs, rank);
  };
  op.accumulates = true;
  op.operations = [transposed](const Case& test, const Dims& result, const Attrs& /*attrs*/) {
    const Dims& weight = test.inputs[1].shape();
    return 2.0 * static_cast<double>((transposed ? test.inputs[0].shape() : result).product()) *
           static_cast<double>(weight.product(1, weight.size()));
  };
  attach(op, convolution_signature(rank, transposed));

  const auto bare = std::make_shared<const OpSpec>(op);
  for (const auto& named : std::initializer_list<std::pair<const char*, Filter>>{
           {"any window", Filter::any},
           {"no bias", Filter::unbiased},
           {"one window in all dims", Filter::square},
           {"three taps and padding", Filter::three},
           {"one tap", Filter::pointwise},
           {"depthwise", Filter::depthwise},
           {"padding as a word", Filter::padding_word},
           {"channels differ", Filter::other_channels},
           {"a bias of another length", Filter::other_bias},
           {"dtypes differ", Filter::other_dtype},
           {"another rank", Filter::other_rank},
           {"uneven groups", Filter::uneven_groups},
           {"a stride of 0", Filter::no_stride},
           {"negative padding", Filter::negative_padding},
           {"the window does not fit", Filter::misfit}}) {
    const Filter filter = named.second;
    if (transposed && filter == Filter::padding_word) continue;
    (filter < Filter::other_channels ? op.variants : op.invalid_variants)
        .push_back({named.first, [=](Draw& draw) { draw_convolution(*bare, rank, filter, draw); }});
  }
  return op;
}

}  // namespace

std::vector<OpSpec> convolution_specs() {
  std::vector<OpSpec> ops;
  for (const bool transposed : {false, true}) {
    // The first of a family stands for it in the largest cases.
    for (const int rank : {2, 1, 3}) ops.push_back(convolution_spec(rank, transposed));
  }
  return ops;
}

}  // namespace opcert
