// scaled_dot_product_attention, whose inputs are [..., head, position, size].
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/signature/drawing.h>

#include <limits>
#include <utility>

namespace opcert {
namespace {

std::int64_t positions_of(const InputSpec& input) { return input.shape()[input.layout.rank() - 2]; }

// The dims before an input's matrices; with grouped heads, as if it had the query's.
std::optional<Dims> heads_of(const InputSpec& input, const InputSpec& query, bool grouped) {
  Dims heads(std::span(input.shape().data(), input.layout.rank() - 2));
  if (!grouped) return heads;
  if (heads.empty() || query.layout.rank() < 3) return std::nullopt;
  const std::int64_t wanted = query.shape()[query.layout.rank() - 3];
  if (heads.back() != wanted && (heads.back() == 0 || wanted % heads.back() != 0))
    return std::nullopt;
  heads.back() = wanted;
  return heads;
}

Inference attention_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& query = test.inputs[0];
  const InputSpec& key = test.inputs[1];
  const InputSpec& value = test.inputs[2];
  const InputSpec& mask = test.inputs[3];
  if (key.dtype != query.dtype || value.dtype != query.dtype) {
    return Inference::invalid("the inputs differ in dtype");
  }
  if (std::min({query.layout.rank(), key.layout.rank(), value.layout.rank()}) < 2) {
    return Inference::invalid("an input is no matrix");
  }
  if (key.shape().back() != query.shape().back())
    return Inference::invalid("query and key differ in size");
  if (positions_of(key) != positions_of(value))
    return Inference::invalid("keys and values differ in number");
  require_floating(test);

  std::optional<Dims> shape = Dims{};
  Dims scores;
  for (const InputSpec* input : {&query, &key, &value}) {
    scores = *shape;
    const std::optional<Dims> heads = heads_of(*input, query, attrs.flag("enable_gqa"));
    shape = heads ? broadcast_shapes(*shape, *heads) : std::nullopt;
    if (!shape) return Inference::invalid("the batches or heads do not fit together");
  }
  shape->push_back(positions_of(query));
  shape->push_back(value.shape().back());
  scores.push_back(positions_of(query));
  scores.push_back(positions_of(key));
  Inference inference = Inference::of(query.dtype, *shape);
  if (mask.is_tensor()) {
    if (mask.dtype != boolean && mask.dtype != f32 && mask.dtype != query.dtype) {
      return Inference::invalid("attn_mask is neither bool, f32 nor of the query's dtype");
    }
    if (broadcast_shapes(mask.shape(), scores) != scores) {
      return Inference::invalid("attn_mask does not broadcast to the scores");
    }
    const bool plain = mask.dtype == boolean || mask.dtype == query.dtype;
    inference = optional_if(!plain || mask.layout.rank() < 2 || attrs.flag("is_causal"),
                            std::move(inference), "only some of PyTorch's kernels take this mask");
  }
  return unspecified_if(attrs.number("dropout_p") != 0 || query.shape().back() == 0,
                        std::move(inference),
                        "opcert has no rule for dropout, nor for keys without elements");
}

// Those of the two products. Keys that is_causal hides do not count.
double attention_operations(const Case& test, const Dims& result, const Attrs& attrs) {
  const auto queries = static_cast<double>(positions_of(test.inputs[0]));
  const auto keys = static_cast<double>(positions_of(test.inputs[1]));
  const double side = std::min(queries, keys);
  const double scores =
      attrs.flag("is_causal") ? side * (side + 1) / 2 + (queries - side) * keys : queries * keys;
  return 2 * scores * static_cast<double>(result.product(0, result.size() - 2)) *
         static_cast<double>(test.inputs[0].shape().back() + result.back());
}

enum class Masking : std::uint8_t { none, causal, flags, empty_rows, added, padding };
enum class Misfit : std::uint8_t { none, size, count, heads, dtype, mask_shape, mask_dtype };

// What a variant gives, and what it gets wrong.
struct Attention {
  Masking masking = Masking::none;
  double grouped = 0.25;  // the chance that heads share their keys
  bool own_size = false;  // of the values
  bool scale = false;
  bool broadcast = false;
  bool other_rank = false;
  bool level = false;  // all scores are equal, and each key counts in one result alone
  Misfit misfit = Misfit::none;
};

Signature attention_signature() {
  const Dim size{.least = 1, .typical = {64, 128, 32, 80, 96, 256}};
  Signature signature{
      .dims = {{"batch", DimRole::batch},
               {"groups", DimRole::batch, 1},
               {.name = "ratio", .role = DimRole::small, .least = 1, .typical = {2, 4, 8}},
               {"queries"},
               {"keys", DimRole::summed},
               size,
               size},
      .inputs = {{"query", "batch?, groups*ratio, queries, size"},
                 {"key", "batch?, groups, keys, size"},
                 {"value", "batch?, groups, keys, value_size"},
                 {.name = "attn_mask",
                  .shape = "batch?, groups*ratio?, queries?, keys?",
                  .optional = true}},
      .results = {{"result", "batch, groups*ratio, queries, value_size"}},
      .work = "max(batch, 1)*groups*ratio*max(queries, 1)*max(keys, 1)*(size + value_size + 8)/2"};
  signature.dims[5].name = "size";
  signature.dims[5].role = DimRole::summed;
  signature.dims[6].name = "value_size";
  return signature;
}

// Where all keys of a query are masked, or the first half, or the last.
void mask_rows(DataSpec& data, const Dims& shape, const Scalar& hidden, bool whole,
               Random& random) {
  const std::int64_t keys = shape.back();
  if (shape.product() == 0) return;
  const std::int64_t rows = shape.product() / keys;
  for (int i = 0; i < std::min<std::int64_t>(rows, 4); ++i) {
    const std::int64_t row = random.between(0, rows - 1);
    const std::int64_t count = whole && i == 0 ? keys : random.between(keys / 2, keys - 1);
    if (count == 0) continue;
    data.patches.push_back(
        {row * keys + (random.chance(0.6) ? 0 : keys - count), count, 1, hidden});
  }
}

void draw_mask(Draw& draw, Dims shape, const Attention& call) {
  Random& random = draw.random();
  for (int dim = 0; dim < shape.size(); ++dim) {
    const double share = dim < shape.size() - 2 ? 0.5 : dim < shape.size() - 1 ? 0.2 : 0.05;
    if (random.chance(share)) shape[dim] = 1;
  }
  while (shape.size() > 2 && shape[0] == 1 && random.chance(0.5)) shape.erase(0);
  if (call.misfit == Misfit::mask_shape) shape.back() = draw.extent("keys") + 2;
  if (call.misfit == Misfit::mask_dtype) return draw.tensor(shape, i32);
  if (call.masking == Masking::added) return draw.tensor(shape);

  const bool flags = call.masking != Masking::padding;
  DataSpec data =
      flags ? DataSpec::of(DataKind::bernoulli, random.pick({0.5, 0.9}), 0, data_seed(draw))
            : DataSpec::of(DataKind::zeros);
  if (flags && shape.product() > 16384) data.period = 5003;
  // Models hide a key with the dtype's lowest value as often as with minus infinity.
  const Scalar infinite = -std::numeric_limits<double>::infinity();
  const bool finite = random.chance(0.5);
  const Scalar hidden = flags ? Scalar(false) : finite ? lowest(draw.dtype()) : infinite;
  if (call.masking != Masking::flags) {
    mask_rows(data, shape, hidden, flags || (!finite && random.chance(0.3)), random);
  }
  draw.tensor(shape, flags ? boolean : draw.dtype(), std::move(data));
}

// Few enough keys share a column of the values that one of them outweighs a rounding to bf16.
void draw_level_inputs(Draw& draw, const Dims& query, const Dims& key, Dims value) {
  constexpr std::int64_t most_sharing = 32;
  const std::int64_t width = value.back();
  const std::int64_t keys = draw.extent("keys");
  DataSpec marks = DataSpec::of(DataKind::zeros);
  // With more keys than that allows, the marks go to a run of them.
  const std::int64_t marked = std::min(keys, most_sharing * width);
  const std::int64_t matrices = value.product() / std::max<std::int64_t>(keys * width, 1);
  for (std::int64_t i = 0; i < std::min<std::int64_t>(matrices, 2) && keys > 0; ++i) {
    const std::int64_t start = i == 0 ? keys - marked : draw.random().between(0, keys - marked);
    const std::int64_t first = ((matrices - 1 - i) * keys + start) * width;
    for (std::int64_t c = 0; c < std::min({width, marked, std::int64_t{128}}); ++c) {
      marks.patches.push_back(
          {first + c * width + c, (marked - c + width - 1) / width, width * width, 1.0});
    }
  }
  draw.tensor(query, draw.dtype(), DataSpec::of(DataKind::zeros));
  draw.tensor(key);
  draw.tensor(value, draw.dtype(), std::move(marks));
}

void draw_attention(Draw& draw, const Attention& call) {
  Random& random = draw.random();
  const std::int64_t size = draw.extent("size");
  const std::int64_t heads = draw.extent("groups") * draw.extent("ratio");
  const bool grouped =
      call.misfit != Misfit::heads && !call.other_rank && random.chance(call.grouped);
  // Fused kernels want keys and values of one size; but a long size is there to be tried.
  const bool own_size = call.own_size || draw.extent("value_size") > 256;
  Dims query{draw.extent("batch"), heads, draw.extent("queries"), size};
  Dims key{query[0], grouped ? draw.extent("groups") : heads, draw.extent("keys"), size};
  if (call.broadcast) key[grouped ? 0 : random.below(2)] = 1;
  if (call.misfit == Misfit::heads) key[1] = heads + 1;
  Dims value = key;
  if (own_size) value.back() = draw.extent("value_size");
  if (call.misfit == Misfit::size) key.back() += 1;
  if (call.misfit == Misfit::count) value[2] += 1;
  const int rank = call.other_rank                       ? random.pick({2, 3, 3, 5})
                   : query[0] == 1 && random.chance(0.2) ? 3
                                                         : 4;
  for (Dims* shape : {&query, &key, &value}) {
    if (rank == 5) shape->insert(1, 2);
    if (rank == 3) (*shape)[1] *= (*shape)[0];
    while (shape->size() > rank) shape->erase(0);
  }

  if (call.level) {
    draw_level_inputs(draw, query, key, value);
  } else {
    draw.tensor(query);
    draw.tensor(key, call.misfit == Misfit::dtype ? mismatched_dtype(draw) : draw.dtype());
    draw.tensor(value);
  }
  Dims scores = query;
  scores.back() = draw.extent("keys");
  call.masking > Masking::causal ? draw_mask(draw, scores, call) : draw.absent();
  if (call.masking == Masking::causal) draw.attr("is_causal", true);
  if (grouped || (call.misfit == Misfit::heads && random.chance(0.5)))
    draw.attr("enable_gqa", true);
  if (call.scale) draw.attr("scale", random.pick({1.0, 0.5, 0.1, 0.02, 2.5, -0.3}));
}

}  // namespace

std::vector<OpSpec> attention_specs() {
  OpSpec op = layer_spec("scaled_dot_product_attention", "attention");
  // On revealing data the weights are nearly level, and a few values at the edges of blocks count.
  op.params = {
      {.name = "query", .low = -2, .high = 2, .revealing = RevealingData::one_true, .row_axis = -1},
      {.name = "key", .low = -2, .high = 2, .revealing = RevealingData::cofactor, .row_axis = -2},
      {.name = "value", .revealing = RevealingData::one_true, .row_axis = -2},
      {.name = "attn_mask", .optional = true, .role = Role::mask, .low = -4, .high = 4},
      attr_param("dropout_p", ParamType::number, 0.0),
      attr_param("is_causal", ParamType::flag, false),
      keyword_param("scale", ParamType::number, none),
      keyword_param("enable_gqa", ParamType::flag, false)};
  op.rule = attention_rule;
  op.accumulates = true;
  op.operations = attention_operations;
  attach(op, attention_signature());
  for (const auto& named : std::initializer_list<std::pair<const char*, Attention>>{
           {"plain", {.grouped = 0}},
           {"causal", {.masking = Masking::causal}},
           {"grouped heads", {.grouped = 1}},
           {"a bool mask", {.masking = Masking::flags}},
           {"a bool mask with long gaps", {.masking = Masking::empty_rows}},
           {"an added mask", {.masking = Masking::added}},
           {"an added mask that hides keys", {.masking = Masking::padding}},
           {"scale", {.scale = true}},
           {"values of another size", {.own_size = true}},
           {"equal scores", {.level = true}},
           {"broadcast keys", {.broadcast = true}},
           {"another rank", {.other_rank = true}},
           {"sizes differ", {.misfit = Misfit::size}},
           {"more values than keys", {.misfit = Misfit::count}},
           {"heads that do not divide", {.misfit = Misfit::heads}},
           {"dtypes differ", {.misfit = Misfit::dtype}},
           {"a mask of another shape", {.masking = Masking::flags, .misfit = Misfit::mask_shape}},
           {"a mask of integers", {.masking = Masking::flags, .misfit = Misfit::mask_dtype}}}) {
    (named.second.misfit == Misfit::none ? op.variants : op.invalid_variants)
        .push_back(
            {named.first, [call = named.second](Draw& draw) { draw_attention(draw, call); }});
  }
  return {op};
}

}  // namespace opcert
