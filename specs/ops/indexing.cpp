// Ops that read or write where a tensor of indices says: index_select, index_add, gather, the
// scatters and embedding.
#include <opcert/specs/ops/constant.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/rules.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

constexpr const char* no_index_dtype = "the index is neither i32 nor i64";
constexpr const char* nothing_to_index = "an empty dim has no element to point at";

bool is_index_dtype(DType dtype) { return dtype == i32 || dtype == i64; }

// These ops see a 0-dim tensor as a vector of one element.
Dims with_a_dim(const Dims& shape) { return shape.empty() ? Dims{1} : shape; }

std::int64_t extent_along_dim(const Case& test) {
  const Dims shape = with_a_dim(test.inputs[0].shape());
  const std::optional<int> axis = wrap_axis(test.attrs.integers("dim").at(0), shape.size());
  return axis ? shape[*axis] : 1;
}

Inference index_select_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& index = test.inputs[1];
  const std::optional<int> axis = wrap_axis(attrs.integer("dim"), input.layout.rank());
  if (!axis) return axis_out_of_range(attrs.integer("dim"), input.layout.rank());
  if (index.layout.rank() > 1) return Inference::invalid("the index is no vector");
  if (!is_index_dtype(index.dtype)) return Inference::invalid(no_index_dtype);
  Dims shape = input.shape();
  const std::int64_t count = index.layout.numel();
  if (shape.empty()) {
    return count == 1 ? Inference::of(input.dtype, shape)
                      : Inference::invalid("a 0-dim input takes exactly one index");
  }
  if (shape[*axis] == 0 && count > 0) return Inference::invalid(nothing_to_index);
  shape[*axis] = count;
  return Inference::of(input.dtype, shape);
}

// Why the index of a gather or scatter does not suit the other tensors; null if it does.
const char* index_fault(const Case& test, int axis) {
  const Dims input = with_a_dim(test.inputs[0].shape());
  const Dims index = with_a_dim(test.inputs[1].shape());
  const bool has_source = test.inputs.size() > 2 && test.inputs[2].is_tensor();
  const Dims source = has_source ? with_a_dim(test.inputs[2].shape()) : index;
  if (!is_index_dtype(test.inputs[1].dtype)) return no_index_dtype;
  if (index.size() != input.size() || index.size() != source.size()) return "ranks differ";
  for (int dim = 0; dim < index.size(); ++dim) {
    if (dim != axis && index[dim] > input[dim]) return "the index is larger than the input";
    if (index[dim] > source[dim]) return "the index is larger than src";
  }
  return input[axis] == 0 && index.product() > 0 ? nothing_to_index : nullptr;
}

Inference with_index(const Case& test, const Attrs& attrs, const Dims& shape) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& index = test.inputs[1];
  const std::optional<int> axis = wrap_axis(attrs.integer("dim"), input.layout.rank());
  if (!axis) return axis_out_of_range(attrs.integer("dim"), input.layout.rank());
  if (const char* fault = index_fault(test, *axis)) {
    if (index.layout.numel() > 0) return Inference::invalid(fault);
    return {Validity::optional, {{input.dtype, shape}}, "PyTorch does not check an empty index"};
  }
  if (index.dtype == i64) return Inference::of(input.dtype, shape);
  return {Validity::optional, {{input.dtype, shape}}, "only recent PyTorch takes an i32 index"};
}

Inference gather_rule(const Case& test, const Attrs& attrs) {
  return with_index(test, attrs, test.inputs[1].shape());
}

// The result may take the place of the input, but of no other tensor, not even an empty one.
Inference apart_from_target(const Case& test, Inference inference) {
  if (inference.validity == Validity::invalid || test.call == CallForm::fresh) return inference;
  if (test.call == CallForm::out && test.outs.empty()) return inference;
  const InputSpec& target = test.call == CallForm::out ? test.outs[0] : test.inputs[0];
  const InputSpec& source = test.inputs[2];
  if (overlap(target, test.inputs[1]) || overlap(target, source) || same_view(target, source)) {
    return {Validity::unspecified, inference.results, "the result overlaps the index or src"};
  }
  return inference;
}

Inference scatter_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& index = test.inputs[1];
  const InputSpec& source = test.inputs[2];
  if (source.is_tensor() && source.dtype != input.dtype) {
    return Inference::invalid("src has another dtype than the input");
  }
  Inference inference = with_index(test, attrs, input.shape());
  if (!source.is_tensor()) {
    inference = with_constant(std::move(inference), source.scalar, index.layout.numel() > 0);
  }
  return apart_from_target(test, std::move(inference));
}

Inference scatter_reduce_rule(const Case& test, const Attrs& attrs) {
  const DType dtype = test.inputs[0].dtype;
  if (is_complex(dtype) || dtype == boolean) require_floating(test);
  return unspecified_if(is_integer(dtype) && attrs.text("reduce") == "mean",
                        scatter_rule(test, attrs), "opcert has no rule for a mean of integers");
}

Inference index_add_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& source = test.inputs[2];
  Inference inference = index_select_rule(test, attrs);
  if (inference.validity == Validity::invalid) return inference;
  if (source.shape() != std::exchange(inference.results[0].shape, input.shape())) {
    return Inference::invalid("source has not a slice for each index");
  }
  if (source.dtype != input.dtype) return Inference::invalid("source has another dtype");
  const double alpha = attrs.number("alpha");
  const bool is_held = input.dtype == boolean ? alpha == 1 : holds(input.dtype, alpha);
  return unspecified_if(!is_inexact(input.dtype) && !is_held, apart_from_target(test, inference),
                        "the dtype does not hold alpha");
}

Inference embedding_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& index = test.inputs[0];
  const InputSpec& weight = test.inputs[1];
  if (weight.layout.rank() != 2) return Inference::invalid("weight is no matrix");
  if (!is_index_dtype(index.dtype)) return Inference::invalid(no_index_dtype);
  const std::int64_t rows = weight.shape()[0];
  if (rows == 0 && index.layout.numel() > 0) return Inference::invalid(nothing_to_index);
  const std::int64_t padding = attrs.has("padding_idx") ? attrs.integer("padding_idx") : 0;
  if (padding != 0 && (padding >= rows || padding < -rows)) {
    return Inference::invalid("padding_idx is no row of weight");
  }
  Dims shape = index.shape();
  shape.push_back(weight.shape()[1]);
  return Inference::of(weight.dtype, shape);
}

enum class Pattern : std::uint8_t { random, permutation, same, last, ascending };

// How a variant's tensors differ from the drawn shape, or what makes its call invalid.
enum class Twist : std::uint8_t {
  plain,
  any_length,   // of the index, along the axis
  short_input,  // along the axis, so that many indices meet
  small_index,  // in every dim
  empty_index,
  narrow_index,  // i32
  number,        // in place of src
  padding,       // with padding_idx
  scaled,        // by alpha
  // Invalid:
  bad_dim,
  index_dtype,
  index_rank,
  large_index,
  small_source,
  source_dtype,
  overflow,
  weight_rank,
};

// Past this size the references stay quick only with few indices.
constexpr std::int64_t most_indices = std::int64_t{1} << 22;

void add_index(Draw& draw, const Dims& shape, int axis, std::int64_t limit, Pattern pattern,
               Twist twist) {
  Random& random = draw.random();
  const std::int64_t count = std::max<std::int64_t>(limit, 1);
  const auto last = static_cast<double>(count - 1);
  const std::uint64_t seed = random.bits() >> 40U;
  DataSpec data = DataSpec::of(DataKind::integers, 0, last, seed);
  if (pattern == Pattern::same) data.a = data.b = static_cast<double>(random.between(0, count - 1));
  if (pattern == Pattern::last) data.a = std::max(last - 1, 0.0);
  if (pattern == Pattern::ascending) data = DataSpec::of(DataKind::linspace, 0, last);
  if (pattern == Pattern::permutation) {
    data = DataSpec::of(DataKind::permutation, last + 1, 0, seed);
    data.axis = std::clamp(axis, 0, std::max(shape.size() - 1, 0));
  }
  // A period makes long data cheap; see make_periodic.
  if (data.kind == DataKind::integers && shape.product() > 100000) data.period = 50021;
  DType dtype = twist == Twist::narrow_index && limit <= INT32_MAX ? i32 : i64;
  if (twist == Twist::index_dtype) dtype = random.pick({f32, i16, u8});
  draw.tensor(shape, dtype, std::move(data));
}

void set_dim(Draw& draw, Twist twist) {
  draw.attr("dim", twist == Twist::bad_dim ? draw.bad_axis(draw.rank())
                                           : draw.spell(draw.axis(), draw.rank()));
}

Dims input_shape(Draw& draw, Twist twist) {
  Dims shape = draw.shape();
  if (twist == Twist::short_input && !shape.empty())
    shape[draw.axis()] = draw.random().between(1, 3);
  return shape;
}

// Of the index, along the axis. No index may point into an empty dim: on a GPU that ends the
// process's use of it.
std::int64_t index_length(Draw& draw, const Dims& input, Twist twist) {
  const std::int64_t extent = with_a_dim(draw.shape())[draw.axis()];
  if (twist == Twist::empty_index || with_a_dim(input)[draw.axis()] == 0) return 0;
  if (twist != Twist::any_length) return extent;
  return draw.random().chance(0.3)
             ? 1
             : draw.random().between(1, extent + std::min<std::int64_t>(extent, 64) + 2);
}

void draw_index_select(Draw& draw, Pattern pattern, Twist twist) {
  const Dims input = input_shape(draw, twist);
  Dims index{std::min(index_length(draw, input, twist), most_indices)};
  if (index[0] == 1 && draw.random().chance(0.5)) index = {};
  if (twist == Twist::index_rank) index = {2, 2};
  draw.tensor(input);
  add_index(draw, index, 0, with_a_dim(input)[draw.axis()], pattern, twist);
  set_dim(draw, twist);
}

void draw_index_add(Draw& draw, Pattern pattern, Twist twist) {
  if (draw.shape().product() > most_indices) return draw.reject();
  draw_index_select(draw, pattern, twist);
  Dims source = draw.inputs()[0].shape();
  const std::int64_t more = twist == Twist::small_source ? 1 : 0;
  if (!source.empty()) source[draw.axis()] = draw.inputs()[1].layout.numel() + more;
  draw.tensor(source, twist == Twist::source_dtype ? mismatched_dtype(draw) : draw.dtype());
  if (twist != Twist::scaled || draw.dtype() == boolean) return;
  const bool fraction = is_inexact(draw.dtype()) && draw.random().chance(0.5);
  draw.attr("alpha", fraction ? Attr(-0.75) : Attr(draw.random().between(2, 3)));
}

// For a huge input: few indices, which still reach its far end. A gather visits every row. A
// scatter's reference goes through all indices for each range of the result, so it gets fewer.
void thin_out(const Draw& draw, Dims& index, Pattern& pattern, bool scatters) {
  for (int dim = 0; dim < index.size(); ++dim) {
    const bool along = dim == draw.axis();
    if (along || (scatters && dim > 0)) index[dim] = std::min<std::int64_t>(index[dim], 2);
  }
  if (index.size() == 1 && pattern == Pattern::random) pattern = Pattern::last;
}

// Adds the input, the index and the dim of a gather or scatter, and returns the index's shape.
Dims draw_input_and_index(Draw& draw, Pattern pattern, Twist twist, bool scatters) {
  Random& random = draw.random();
  const Dims input = input_shape(draw, twist);
  Dims index = with_a_dim(draw.shape());
  index[draw.axis()] = index_length(draw, input, twist);
  for (std::int64_t& extent : index) {
    if (twist != Twist::small_index || extent <= 1) continue;
    // Whole vectors stay whole.
    extent = extent % 16 == 0 ? extent / 2 : random.between(extent / 2, extent - 1);
  }
  if (input.product() > most_indices) thin_out(draw, index, pattern, scatters);
  if (twist == Twist::large_index) {
    if (draw.rank() < 2) draw.reject();
    index[(draw.axis() + 1) % index.size()] += 1;
  }
  if (twist == Twist::index_rank) {
    if (index.size() == max_rank) index.erase(0);
    index.push_back(1);
  }
  if (index == Dims{1} && random.chance(draw.rank() == 0 ? 0.8 : 0.3)) index = {};
  draw.tensor(input);
  add_index(draw, index, draw.axis(), with_a_dim(input)[draw.axis()], pattern, twist);
  set_dim(draw, twist);
  return index;
}

void draw_gather(Draw& draw, Pattern pattern, Twist twist) {
  draw_input_and_index(draw, pattern, twist, false);
}

void draw_scatter(Draw& draw, Pattern pattern, Twist twist) {
  Dims source = draw_input_and_index(draw, pattern, twist, true);
  Random& random = draw.random();
  if (twist == Twist::overflow) return draw.scalar(draw_overflowing_constant(draw));
  if (twist == Twist::number) {
    return draw.scalar(draw_constant(draw, static_cast<Category>(random.below(4))));
  }
  if (twist == Twist::small_index && draw.shape().product() <= most_indices) source = draw.shape();
  if (twist == Twist::any_length && !source.empty()) source[random.below(source.size())] += 1;
  if (twist == Twist::small_source && !source.empty()) source[random.below(source.size())] -= 1;
  const DType other = draw.dtype() == f32 ? f64 : f32;
  draw.tensor(source, twist == Twist::source_dtype ? other : draw.dtype());
}

void draw_scatter_reduce(Draw& draw, Pattern pattern, Twist twist) {
  draw_scatter(draw, pattern, twist);
  const char* const mean = is_integer(draw.dtype()) ? "amax" : "mean";
  draw.attr("reduce", std::string(draw.random().pick({"sum", "prod", mean, "amax", "amin"})));
  if (draw.random().chance(0.5)) draw.attr("include_self", false);
}

// The drawn shape is mostly the result's, and now and then the index's.
void draw_embedding(Draw& draw, Pattern pattern, Twist twist) {
  Random& random = draw.random();
  Dims index = draw.shape();
  std::int64_t width = index.back();
  if (index.product() < 2000 && index.size() < max_rank && random.chance(0.25)) {
    width = draw.inner_extent(random.between(1, 5));
  } else {
    index.erase(index.size() - 1);
  }
  std::int64_t rows = index.product() + (width < 5000 ? random.below(4) : 1);
  if (twist == Twist::short_input) rows = random.between(1, 3);
  Dims weight{rows, width};
  if (twist == Twist::weight_rank) weight = random.chance(0.5) ? Dims{rows} : Dims{rows, width, 2};
  add_index(draw, index, index.size() - 1, rows, pattern, twist);
  draw.tensor(weight);
  if (twist == Twist::padding && rows > 0) {
    draw.attr("padding_idx", random.pick<std::int64_t>({0, -1, rows - 1, -rows, rows / 2}));
  }
  if (twist == Twist::bad_dim) draw.attr("padding_idx", random.pick({rows, -rows - 1}));
}

struct Recipe {
  const char* name;
  Twist twist;
  Pattern pattern = Pattern::random;
};

void add_variants(OpSpec& op, void (*draw_call)(Draw&, Pattern, Twist),
                  std::initializer_list<Recipe> recipes) {
  for (const Recipe& recipe : recipes) {
    (recipe.twist < Twist::bad_dim ? op.variants : op.invalid_variants)
        .push_back(
            {recipe.name, [=](Draw& draw) { draw_call(draw, recipe.pattern, recipe.twist); }});
  }
}

OpSpec indexing_spec(const std::string& name, void (*draw_call)(Draw&, Pattern, Twist)) {
  OpSpec op{
      .name = name, .family = "indexing", .torch_path = "torch." + name, .dtypes = all_dtypes};
  add_variants(op, draw_call,
               {{"any indices", Twist::plain},
                {"a permutation", Twist::plain, Pattern::permutation},
                {"one index throughout", Twist::plain, Pattern::same},
                {"the last indices", Twist::any_length, Pattern::last},
                {"few places", Twist::short_input},
                {"an i32 index", Twist::narrow_index},
                {"an index of another dtype", Twist::index_dtype}});
  return op;
}

OpSpec spec_along_dim(const std::string& name, Inference (*rule)(const Case&, const Attrs&),
                      void (*draw_call)(Draw&, Pattern, Twist)) {
  OpSpec op = indexing_spec(name, draw_call);
  op.params = {tensor_param("input"),
               attr_param("dim", ParamType::dim),
               {.name = "index", .role = Role::index, .index_limit = extent_along_dim}};
  op.forms = {CallForm::fresh, CallForm::out};
  op.out_aliasing = OutAliasing::invalid;
  op.rule = rule;
  op.has_axis = true;
  add_variants(op, draw_call,
               {{"another length", Twist::any_length},
                {"ascending indices", Twist::plain, Pattern::ascending},
                {"no indices", Twist::empty_index},
                {"dim out of range", Twist::bad_dim},
                {"an index of another rank", Twist::index_rank}});
  if (draw_call != draw_index_select && draw_call != draw_index_add) {
    add_variants(op, draw_call,
                 {{"a smaller index", Twist::small_index, Pattern::permutation},
                  {"a larger index", Twist::large_index}});
  }
  return op;
}

OpSpec scatter_spec(const std::string& name, Param source,
                    Inference (*rule)(const Case&, const Attrs&) = scatter_rule,
                    void (*draw_call)(Draw&, Pattern, Twist) = draw_scatter) {
  OpSpec op = spec_along_dim(name, rule, draw_call);
  op.accumulates = source.type == ParamType::tensor;
  op.params.push_back(std::move(source));
  op.forms.push_back(CallForm::inplace);
  op.out_aliasing = OutAliasing::valid;
  add_variants(op, draw_call,
               {{"a smaller src", Twist::small_source}, {"dtypes differ", Twist::source_dtype}});
  return op;
}

OpSpec embedding_spec() {
  const auto rows = [](const Case& test) { return with_a_dim(test.inputs[1].shape())[0]; };
  OpSpec op = indexing_spec("embedding", draw_embedding);
  op.torch_path = "torch.nn.functional.embedding";
  op.params = {{.name = "input", .role = Role::index, .index_limit = rows},
               tensor_param("weight"),
               attr_param("padding_idx", ParamType::integer, none)};
  op.rule = embedding_rule;
  op.least_rank = 1;
  add_variants(op, draw_embedding,
               {{"a padding row", Twist::padding},
                {"padding_idx out of range", Twist::bad_dim},
                {"weight is no matrix", Twist::weight_rank}});
  return op;
}

}  // namespace

std::vector<OpSpec> indexing_specs() {
  OpSpec scatter = scatter_spec("scatter", {.name = "src", .type = ParamType::tensor_or_scalar});
  add_variants(scatter, draw_scatter,
               {{"a number", Twist::number}, {"the number overflows", Twist::overflow}});
  OpSpec reduce =
      scatter_spec("scatter_reduce", tensor_param("src"), scatter_reduce_rule, draw_scatter_reduce);
  reduce.dtypes = integer_dtypes | floating_dtypes;
  reduce.params.push_back(attr_param("reduce", ParamType::text));
  reduce.params.back().choices = {"sum", "prod", "mean", "amax", "amin"};
  reduce.params.push_back(keyword_param("include_self", ParamType::flag, true));
  OpSpec index_add =
      scatter_spec("index_add", tensor_param("source"), index_add_rule, draw_index_add);
  index_add.params.push_back(keyword_param("alpha", ParamType::number, std::int64_t{1}));
  add_variants(index_add, draw_index_add, {{"alpha", Twist::scaled}});
  return {spec_along_dim("index_select", index_select_rule, draw_index_select),
          spec_along_dim("gather", gather_rule, draw_gather),
          scatter,
          scatter_spec("scatter_add", tensor_param("src")),
          reduce,
          index_add,
          embedding_spec()};
}

}  // namespace opcert
