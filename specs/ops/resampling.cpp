// interpolate and grid_sample, which read images of one to three dims between their elements.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/window.h>

#include <cmath>
#include <utility>

namespace opcert {
namespace {

// The number of spatial dims that a mode of interpolate is for; 0 for any.
int rank_of_mode(const std::string& mode) {
  if (mode.starts_with("nearest")) return 0;
  return mode == "linear" ? 1 : mode == "trilinear" ? 3 : 2;
}

Inference interpolate_rule(const Case& test, const Attrs& attrs) {
  Dims shape = test.inputs[0].shape();
  const int rank = shape.size() - 2;
  if (attrs.text("mode") == "area") throw Error("opcert has no reference for the mode \"area\"");
  const int wanted = rank_of_mode(attrs.text("mode"));
  if (rank < 1 || rank > 3 || (wanted != 0 && wanted != rank)) {
    return Inference::invalid("the mode is not for an input of this rank");
  }
  if (wanted == 0 && attrs.has("align_corners")) {
    return Inference::invalid("the nearest modes have no align_corners");
  }
  if (attrs.has("size") == attrs.has("scale_factor")) {
    return Inference::invalid("it takes one of size and scale_factor");
  }
  if (shape.product(1, shape.size()) == 0) return Inference::invalid("an image has no elements");
  require_floating(test);
  const Dims sizes = attrs.has("size") ? per_dim(attrs, "size", rank, 1) : Dims::filled(rank, 1);
  const auto* const list = std::get_if<Integers>(attrs.find("size"));
  if (sizes.empty() || (list != nullptr && std::ssize(*list) != rank)) {
    return Inference::invalid("size does not fit the input");
  }
  for (int dim = 0; dim < rank; ++dim) {
    std::int64_t& extent = shape[2 + dim];
    const double size =
        attrs.has("size") ? sizes[dim] : std::floor(extent * attrs.number("scale_factor"));
    if (!(size >= 1 && size < 0x1p40)) return Inference::invalid("the result has no elements");
    extent = static_cast<std::int64_t>(size);
  }
  return Inference::of(test.inputs[0].dtype, shape);
}

Inference grid_sample_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& grid = test.inputs[1];
  const int rank = input.layout.rank() - 2;
  if (rank < 2 || rank > 3 || grid.layout.rank() != rank + 2 || grid.shape().back() != rank ||
      grid.shape()[0] != input.shape()[0]) {
    return Inference::invalid("the grid does not fit the input");
  }
  if (input.shape().product(2, rank + 2) == 0)
    return Inference::invalid("an image has no elements");
  if (grid.dtype != input.dtype) return Inference::invalid("the inputs differ in dtype");
  require_floating(test);
  Dims shape = grid.shape();
  shape.erase(rank + 1);
  shape.insert(1, input.shape()[1]);
  return optional_if(rank == 3 && attrs.text("mode") == "bicubic",
                     Inference::of(input.dtype, shape),
                     "few versions of PyTorch have bicubic in three dims");
}

// An image has two dims here. Variants drop the first, or add a short one.
Signature resampling_signature(bool has_grid) {
  Signature signature{
      .dims = {{"batch", DimRole::batch}, {.name = "channels", .least = 1, .typical = {3, 64}}},
      .inputs = {{"input", "batch, channels, height, width"}},
      .results = {{"result", "batch, channels, output_h, output_w"}},
      .work = "max(batch, 1)*(8*channels + 24)*output_h*output_w"};
  for (const char* name : {"height", "width", "output_h", "output_w"}) {
    signature.dims.push_back({.name = name, .least = 1, .typical = {14, 32}});
  }
  if (has_grid) {
    signature.inputs.push_back({"grid", "batch, output_h, output_w, 2"});
  } else {
    signature.attrs.push_back({.name = "size", .follows = "output_h, output_w"});
  }
  return signature;
}

// What a variant gives, and what it gets wrong.
struct Resampling {
  const char* mode = nullptr;
  int rank = 2;  // 0 for any
  bool scales = false;
  const char* padding = nullptr;
  bool misfit = false;  // of the sizes, or of the grid
  bool other_dtype = false;
};

// The drawn extents of a plane at another rank.
Dims at_rank(std::int64_t height, std::int64_t width, int rank, Random& random) {
  if (rank == 1) return {std::max(height, width)};
  if (rank == 2) return {height, width};
  const std::int64_t depth = random.between(1, 3);
  return {depth, (height + depth - 1) / depth, width};
}

// Adds the input, and returns the extents of a plane of the result.
Dims draw_sampled(Draw& draw, int rank, bool as_large_as_result) {
  Random& random = draw.random();
  Dims shape = at_rank(draw.extent("height"), draw.extent("width"), rank, random);
  const Dims result = at_rank(draw.extent("output_h"), draw.extent("output_w"), rank, random);
  if (as_large_as_result) shape = result;
  shape.insert(0, draw.extent("channels"));
  shape.insert(0, draw.extent("batch"));
  draw.tensor(shape);
  return result;
}

void draw_interpolate(Draw& draw, const Resampling& call) {
  Random& random = draw.random();
  const int rank = call.rank > 0 ? call.rank : random.pick({1, 2, 2, 2, 3});
  const Dims sizes = draw_sampled(draw, rank, call.scales);
  if (call.scales) draw.attr("scale_factor", random.pick({2.0, 2.0, 0.5, 1.5, 1.7, 0.6, 3.0, 1.0}));
  if (!call.scales || call.misfit) draw.attr("size", Integers(sizes.begin(), sizes.end()));
  if (call.mode == nullptr) return;
  draw.attr("mode", std::string(call.mode));
  if (rank_of_mode(call.mode) > 0 && random.chance(0.6))
    draw.attr("align_corners", random.chance(0.7));
}

void draw_grid_sample(Draw& draw, const Resampling& call) {
  Random& random = draw.random();
  Dims grid = draw_sampled(draw, call.rank, false);
  grid.insert(0, draw.extent("batch"));
  grid.push_back(call.rank + (call.misfit ? 1 : 0));
  const double reach = random.pick({1.0, 1.3, 1.3, 5.0});
  DataSpec data = DataSpec::of(DataKind::uniform, -reach, reach, data_seed(draw));
  if (grid.product() > 16384) data.period = 5003;
  if (grid.product() > 3) data.patches = {{0, 2, 1, -1.0}, {grid.product() - 2, 2, 1, 1.0}};
  draw.tensor(grid, call.other_dtype ? mismatched_dtype(draw) : draw.dtype(), std::move(data));
  if (call.mode != nullptr) draw.attr("mode", std::string(call.mode));
  const std::string padding =
      call.padding != nullptr ? call.padding : random.pick({"zeros", "border", "reflection"});
  if (padding != "zeros") draw.attr("padding_mode", padding);
  draw.attr("align_corners", random.chance(0.5));
}

using Resamplings = std::initializer_list<std::pair<const char*, Resampling>>;

void add_resamplings(std::vector<Variant>& variants, void (*draw_call)(Draw&, const Resampling&),
                     Resamplings list) {
  for (const auto& named : list) {
    variants.push_back(
        {named.first, [=, call = named.second](Draw& draw) { draw_call(draw, call); }});
  }
}

Param choice_param(std::string name, std::vector<std::string> choices) {
  Param param = attr_param(std::move(name), ParamType::text, choices[0]);
  param.choices = std::move(choices);
  return param;
}

Param corners_param() { return attr_param("align_corners", ParamType::flag, none); }

OpSpec interpolate_spec() {
  OpSpec op = layer_spec("interpolate", "resampling");
  op.params = {tensor_param("input"), attr_param("size", ParamType::integers, none),
               attr_param("scale_factor", ParamType::number, none),
               choice_param("mode", {"nearest", "nearest-exact", "linear", "bilinear", "trilinear",
                                     "bicubic", "area"}),
               corners_param()};
  op.rule = interpolate_rule;
  attach(op, resampling_signature(false));
  add_resamplings(op.variants, draw_interpolate,
                  {{"bilinear", {"bilinear"}},
                   {"nearest", {.rank = 0}},
                   {"nearest-exact", {"nearest-exact", 0}},
                   {"linear", {"linear", 1}},
                   {"trilinear", {"trilinear", 3}},
                   {"bicubic", {"bicubic"}},
                   {"nearest by a factor", {.rank = 0, .scales = true}},
                   {"bilinear by a factor", {"bilinear", 2, true}},
                   {"bicubic by a factor", {"bicubic", 2, true}}});
  add_resamplings(op.invalid_variants, draw_interpolate,
                  {{"a mode for another rank", {"linear"}},
                   {"an unknown mode", {"cubic"}},
                   {"a size and a factor", {.scales = true, .misfit = true}}});
  return op;
}

OpSpec grid_sample_spec() {
  OpSpec op = layer_spec("grid_sample", "resampling");
  op.params = {tensor_param("input"),
               {.name = "grid", .low = -1.25, .high = 1.25},
               choice_param("mode", {"bilinear", "nearest", "bicubic"}),
               choice_param("padding_mode", {"zeros", "border", "reflection"}),
               corners_param()};
  op.rule = grid_sample_rule;
  attach(op, resampling_signature(true));
  add_resamplings(op.variants, draw_grid_sample,
                  {{"bilinear", {.padding = "zeros"}},
                   {"border", {.padding = "border"}},
                   {"reflection", {.padding = "reflection"}},
                   {"nearest", {"nearest"}},
                   {"bicubic", {"bicubic"}},
                   {"three dims", {.rank = 3}},
                   {"nearest in three dims", {"nearest", 3}}});
  add_resamplings(op.invalid_variants, draw_grid_sample,
                  {{"a grid of another rank", {.misfit = true}},
                   {"dtypes differ", {.other_dtype = true}},
                   {"an unknown padding", {.padding = "wrap"}}});
  return op;
}

}  // namespace

std::vector<OpSpec> resampling_specs() { return {interpolate_spec(), grid_sample_spec()}; }

}  // namespace opcert
