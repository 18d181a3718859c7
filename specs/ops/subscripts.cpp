// Ops that stand for a subscript: index, index_put and masked_scatter.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

// The indices come after the input, and before the values if there are any.
std::span<const InputSpec> subscripts_of(const Case& test, bool puts) {
  return std::span(test.inputs).subspan(1, test.inputs.size() - (puts ? 2 : 1));
}

Inference subscripted(const Case& test, bool puts) {
  const Dims& input = test.inputs[0].shape();
  const std::span<const InputSpec> indices = subscripts_of(test, puts);
  if (indices.empty()) throw Error(strfmt("inputs: {} needs an index", test.op));
  if (std::ssize(indices) > input.size()) return Inference::invalid("there are too many indices");
  std::optional<Dims> shape = Dims{};
  for (const InputSpec& index : indices) {
    if (index.dtype == boolean || index.dtype == u8) {
      throw Error(strfmt("opcert has no reference for {} with a mask", test.op));
    }
    if (index.dtype != i32 && index.dtype != i64) {
      return Inference::invalid("an index is neither i32 nor i64");
    }
    shape = broadcast_shapes(*shape, index.shape());
    if (!shape) return Inference::invalid("the indices do not broadcast");
  }
  const auto indexed = static_cast<int>(indices.size());
  if (shape->size() + input.size() - indexed > max_rank)
    throw Error("the result has too many dims");
  for (int dim = indexed; dim < input.size(); ++dim) shape->push_back(input[dim]);
  return optional_if(input.product(0, indexed) == 0, Inference::of(test.inputs[0].dtype, *shape),
                     "some versions of PyTorch index no empty dim");
}

void check_subscripts(const Case& test, bool puts) {
  if (subscripted(test, puts).validity == Validity::invalid) return;
  for (int dim = 0; const InputSpec& index : subscripts_of(test, puts)) {
    const std::int64_t extent = test.inputs[0].shape()[dim++];
    const Array places = Values(index).all().converted(i64);
    for (const std::int64_t place : places.as<std::int64_t>()) {
      if (place >= -extent && place < extent) continue;
      throw Error(strfmt("inputs[{}]: index {} is outside a dim of {}", dim, place, extent));
    }
  }
}

// The result may take the place of the input, but of no other tensor.
Inference updating(const Case& test, Inference inference) {
  const auto is_overwritten = [&](const InputSpec& other) {
    return overlap(test.inputs[0], other) || same_view(test.inputs[0], other);
  };
  const bool overwrites = test.call == CallForm::inplace &&
                          std::any_of(test.inputs.begin() + 1, test.inputs.end(), is_overwritten);
  return unspecified_if(overwrites, std::move(inference), "the result overlaps another input");
}

Inference index_put_rule(const Case& test, const Attrs& /*attrs*/) {
  Inference inference = subscripted(test, true);
  if (inference.validity == Validity::invalid) return inference;
  const InputSpec& input = test.inputs[0];
  const InputSpec& values = test.inputs.back();
  if (values.dtype != input.dtype) return Inference::invalid("the values have another dtype");
  Dims& shape = inference.results[0].shape;
  if (broadcast_shapes(values.shape(), shape) != shape) {
    return Inference::invalid("the values do not broadcast to the indexed part");
  }
  shape = input.shape();
  return updating(test, std::move(inference));
}

Inference masked_scatter_rule(const Case& test, const Attrs& /*attrs*/) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& mask = test.inputs[1];
  const InputSpec& source = test.inputs[2];
  const std::optional<Dims> shape = broadcast_shapes(input.shape(), mask.shape());
  if (!shape) return Inference::invalid("the mask does not broadcast");
  if (mask.dtype != boolean) return Inference::invalid("the mask is not bool");
  if (source.dtype != input.dtype) return Inference::invalid("source has another dtype");
  return updating(test, Inference::of(input.dtype, *shape));
}

// On a GPU, too short a source ends the process's use of it.
void check_source_length(const Case& test) {
  const Inference inference = masked_scatter_rule(test, {});
  if (inference.validity == Validity::invalid) return;
  const std::int64_t size = inference.results[0].shape.product();
  const std::int64_t length = test.inputs[2].layout.numel();
  if (length >= size) return;
  const Array mask = Values(test.inputs[1]).all().converted(u8);
  const std::int64_t wanted = std::ranges::count(mask.as<std::uint8_t>(), 1) * (size / mask.size());
  if (length < wanted) throw Error(strfmt("inputs[2]: the mask wants {} elements", wanted));
}

// How a variant's tensors differ from the drawn shape; then what makes its call invalid.
enum class Subscript : std::uint8_t {
  plain,
  negative,
  narrow,
  crossed,  // each index has a dim of its own
  few_places,
  broadcast,  // the values, or the mask
  sums,
  // Invalid:
  too_many,
  other_index_dtype,
  other_shape,
  other_dtype,
};

void draw_subscripts(Draw& draw, Subscript kind, bool puts) {
  constexpr std::int64_t most_indexed = std::int64_t{1} << 22;
  Random& random = draw.random();
  Dims input = draw.shape();
  const int count = kind == Subscript::too_many ? input.size() + 1
                    : kind == Subscript::crossed
                        ? std::min(input.size(), 3)
                        : std::min({draw.count(), input.size(), random.pick({1, 1, 2, 3})});
  if (draw.count() > 8 || input.product() > most_indexed) return draw.reject();
  const int indexed = std::min(count, input.size());
  Dims part{input.product(0, indexed)};
  if (kind == Subscript::crossed) part = Dims(std::span(input.data(), indexed));
  if (kind != Subscript::crossed && part[0] > 0 && part[0] < 256) part[0] += random.below(3);
  for (int dim = 0; dim < indexed; ++dim) {
    const bool meet =
        kind == Subscript::few_places || (kind == Subscript::sums && random.chance(0.5));
    if (meet) input[dim] = std::min<std::int64_t>(input[dim], random.between(1, 3));
  }
  draw.tensor(input);
  for (int dim = 0; dim < count; ++dim) {
    Dims shape = part;
    for (int other = 0; other < part.size() && kind == Subscript::crossed; ++other) {
      if (other != dim) shape[other] = 1;
    }
    const auto extent =
        static_cast<double>(std::max<std::int64_t>(dim < indexed ? input[dim] : 1, 1));
    DataSpec data = DataSpec::of(DataKind::integers, kind == Subscript::negative ? -extent : 0,
                                 extent - 1, data_seed(draw));
    if (shape.product() > 100000) data.period = 50021;
    const DType dtype = kind == Subscript::narrow              ? i32
                        : kind == Subscript::other_index_dtype ? f32
                                                               : i64;
    draw.tensor(shape, dtype, std::move(data));
  }
  if (!puts) return;
  for (int dim = indexed; dim < input.size(); ++dim) part.push_back(input[dim]);
  if (kind == Subscript::broadcast) part.erase(0);
  if (kind == Subscript::broadcast && !part.empty() && random.chance(0.3)) part.back() = 1;
  if (kind == Subscript::other_shape) part.back() += 2;
  draw.tensor(part, kind == Subscript::other_dtype ? mismatched_dtype(draw) : draw.dtype());
  if (kind == Subscript::sums) draw.attr("accumulate", true);
}

void draw_masked_scatter(Draw& draw, Subscript kind) {
  Dims mask = kind == Subscript::broadcast ? draw.broadcastable() : draw.shape();
  if (kind == Subscript::other_shape) {
    if (mask.empty() || mask.back() == 1) return draw.reject();
    mask.back() += 2;
  }
  if (draw.shape().product() > 1 << 24) return draw.reject();
  draw.tensor(draw.shape());
  const double share = kind == Subscript::few_places ? 0.02 : draw.random().pick({0.5, 0.5, 1.0});
  DataSpec data = DataSpec::of(DataKind::bernoulli, share, 0, data_seed(draw));
  if (mask.product() > 16384) data.period = 5003;
  draw.tensor(mask, kind == Subscript::other_index_dtype ? i32 : boolean, std::move(data));
  draw.tensor(draw.random().chance(0.5) ? draw.shape() : Dims{draw.shape().product() + 1},
              kind == Subscript::other_dtype ? mismatched_dtype(draw) : draw.dtype());
}

void add_subscripts(OpSpec& op, const std::function<void(Draw&, Subscript)>& draw_call,
                    std::initializer_list<std::pair<const char*, Subscript>> list) {
  for (const auto& named : list) {
    (named.second < Subscript::too_many ? op.variants : op.invalid_variants)
        .push_back({named.first, [=, kind = named.second](Draw& draw) { draw_call(draw, kind); }});
  }
}

OpSpec subscript_spec(bool puts) {
  OpSpec op{.name = puts ? "index_put" : "index",
            .family = "indexing",
            .torch_path = puts ? "torch.index_put" : "torch.ops.aten.index",
            .params = {tensor_param("input"),
                       {.name = "indices", .type = ParamType::tensor_list, .role = Role::index}},
            .dtypes = all_dtypes,
            .rule = [](const Case& test, const Attrs&) { return subscripted(test, false); },
            .check_contents = [puts](const Case& test) { check_subscripts(test, puts); },
            .least_rank = 1};
  const auto draw_call = [puts](Draw& draw, Subscript kind) { draw_subscripts(draw, kind, puts); };
  add_subscripts(op, draw_call,
                 {{"any indices", Subscript::plain},
                  {"negative indices", Subscript::negative},
                  {"i32 indices", Subscript::narrow},
                  {"indices that broadcast", Subscript::crossed},
                  {"few places", Subscript::few_places},
                  {"too many indices", Subscript::too_many},
                  {"an index of another dtype", Subscript::other_index_dtype}});
  if (!puts) return op;
  op.params.push_back(tensor_param("values"));
  op.params.push_back(attr_param("accumulate", ParamType::flag, false));
  op.forms.push_back(CallForm::inplace);
  op.rule = index_put_rule;
  add_subscripts(op, draw_call,
                 {{"broadcast values", Subscript::broadcast},
                  {"accumulate", Subscript::sums},
                  {"values of another shape", Subscript::other_shape},
                  {"dtypes differ", Subscript::other_dtype}});
  return op;
}

OpSpec masked_scatter_spec() {
  OpSpec op{.name = "masked_scatter",
            .family = "indexing",
            .torch_path = "torch.masked_scatter",
            .params = {tensor_param("input"),
                       {.name = "mask", .role = Role::mask},
                       tensor_param("source")},
            .dtypes = all_dtypes,
            .forms = {CallForm::fresh, CallForm::inplace},
            .rule = masked_scatter_rule,
            .check_contents = check_source_length};
  add_subscripts(op, draw_masked_scatter,
                 {{"any mask", Subscript::plain},
                  {"few places", Subscript::few_places},
                  {"a broadcast mask", Subscript::broadcast},
                  {"a mask of another dtype", Subscript::other_index_dtype},
                  {"a mask of another shape", Subscript::other_shape},
                  {"dtypes differ", Subscript::other_dtype}});
  return op;
}

}  // namespace

std::vector<OpSpec> subscript_specs() {
  return {subscript_spec(false), subscript_spec(true), masked_scatter_spec()};
}

}  // namespace opcert
