// embedding_bag: the sum, mean or maximum of the rows of `weight` that each bag of indices names. A
// bag is a row of a matrix of indices, or the part of a vector from one offset to the next.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <array>
#include <utility>

namespace opcert {
namespace {

// PyTorch promotes the indices and the offsets to one dtype, and looks only at that.
DType bag_index_dtype(const InputSpec& index, const InputSpec& offsets) {
  if (!offsets.is_tensor() || !is_integer(index.dtype)) return index.dtype;
  return is_integer(offsets.dtype) ? promote(index.dtype, offsets.dtype) : offsets.dtype;
}

// Why the call is invalid; null if it is not.
const char* bag_fault(const Case& test, const Attrs& attrs) {
  const InputSpec& index = test.inputs[0];
  const InputSpec& weight = test.inputs[1];
  const InputSpec& offsets = test.inputs[2];
  const InputSpec& factors = test.inputs[3];
  if (weight.layout.rank() != 2) return "weight is no matrix";
  if (index.layout.rank() != (offsets.is_tensor() ? 1 : 2)) {
    return "the input is neither a vector with offsets nor a matrix without";
  }
  if (offsets.is_tensor() && offsets.layout.rank() != 1) return "the offsets are no vector";
  if (const DType dtype = bag_index_dtype(index, offsets); dtype != i32 && dtype != i64) {
    return "the indices or the offsets are neither i32 nor i64";
  }
  if (offsets.is_tensor() && offsets.layout.numel() == 0 && attrs.flag("include_last_offset")) {
    return "there is no last offset";
  }
  if (attrs.has("padding_idx")) {
    const std::int64_t padding = attrs.integer("padding_idx");
    const std::int64_t rows = weight.shape()[0];
    if (padding >= rows || padding < -rows) return "padding_idx is no row of weight";
  }
  if (!factors.is_tensor()) return nullptr;
  if (attrs.text("mode") != "sum") return "only a sum takes per_sample_weights";
  if (factors.shape() != index.shape()) return "per_sample_weights has not the input's shape";
  return factors.dtype != weight.dtype ? "per_sample_weights has another dtype" : nullptr;
}

// Whether the bags, between them, hold every index.
bool bags_cover_input(const Case& test, bool closed) {
  const InputSpec& offsets = test.inputs[2];
  const std::int64_t indices = test.inputs[0].layout.numel();
  if (!offsets.is_tensor()) return !closed;
  const std::int64_t count = offsets.layout.numel();
  if (count == (closed ? 1 : 0) && indices > 0) return false;
  if (!closed) return true;
  validate(test);
  return to_double(Values(offsets).read(count - 1, 1).get(0)) == static_cast<double>(indices);
}

Inference bag_rule(const Case& test, const Attrs& attrs) {
  if (const char* fault = bag_fault(test, attrs)) return Inference::invalid(fault);
  const InputSpec& index = test.inputs[0];
  const InputSpec& weight = test.inputs[1];
  const InputSpec& offsets = test.inputs[2];
  if (!floating_dtypes.contains(weight.dtype)) {
    throw Error(strfmt("opcert has no reference for {} of {}", test.op, name(weight.dtype)));
  }
  const bool closed = attrs.flag("include_last_offset");
  const std::int64_t bags =
      offsets.is_tensor() ? offsets.shape()[0] - (closed ? 1 : 0) : index.shape()[0];
  Inference inference = Inference::of(weight.dtype, {bags, weight.shape()[1]});
  inference = optional_if(!offsets.is_tensor() && index.shape()[1] == 0, std::move(inference),
                          "PyTorch takes no matrix of empty bags");
  inference =
      optional_if(size_of(index.dtype) < 4 || (offsets.is_tensor() && size_of(offsets.dtype) < 4),
                  std::move(inference), "PyTorch takes narrow integers only by promoting them");
  return unspecified_if(!bags_cover_input(test, closed), std::move(inference),
                        "PyTorch's devices and versions differ on where the last bag ends");
}

// On a GPU, other offsets end the process's use of it.
void check_bag_offsets(const Case& test) {
  const InputSpec& offsets = test.inputs[2];
  if (!offsets.is_tensor() || !is_integer(offsets.dtype) || offsets.layout.numel() == 0) return;
  const Array all = Values(offsets).all().converted(i64);
  const std::span<const std::int64_t> starts = all.as<std::int64_t>();
  const std::int64_t indices = test.inputs[0].layout.numel();
  if (starts.front() == 0 && std::ranges::is_sorted(starts) && starts.back() <= indices) return;
  throw Error(strfmt("inputs[2]: the offsets must rise from 0 to at most {}", indices));
}

// What sets a variant apart; then what makes its call invalid.
enum class Bagging : std::uint8_t {
  plain,
  matrix,
  offsets,
  closed,      // with include_last_offset
  empty_ends,  // the first and the last bag are empty
  weighted,
  padded,
  narrow,  // i32
  // Invalid:
  other_mode,
  no_offsets,
  matrix_and_offsets,
  offsets_rank,
  index_dtype,
  weight_rank,
  padding_outside,
  weighted_mean,
  weights_shape,
  weights_dtype,
};

struct BagSizes {
  std::int64_t bags;
  std::int64_t length;  // of a bag, on average
  std::int64_t width;
  std::int64_t rows;
};

// The drawn extents stand for some of the bags, their length and the width; the rest are short.
BagSizes draw_bag_sizes(Draw& draw) {
  constexpr std::int64_t most_summed = std::int64_t{1} << 22;
  Random& random = draw.random();
  const Dims& shape = draw.shape();
  const std::int64_t elements = shape.product();
  if (elements > most_summed) {
    const std::int64_t many = elements / shape.back();
    if (std::max(many, shape.back()) > most_summed) draw.reject();
    return random.chance(0.5) ? BagSizes{3, 2, shape.back(), many}
                              : BagSizes{many, 1, shape.back(), 3};
  }
  Dims extents = shape;
  while (extents.size() < 3) {
    // Mostly the last extent stays the width.
    const int place = random.below(extents.size() + (random.chance(0.3) ? 1 : 0));
    extents.insert(place, random.between(elements > 100000 ? 1 : 2, elements > 5000 ? 2 : 5));
  }
  const std::int64_t width = draw.inner_extent(extents[2]);
  const std::int64_t rows =
      std::min(extents[0] * extents[1], elements / std::max<std::int64_t>(width, 1));
  return {extents[0], extents[1], width, rows + random.between(1, 2)};
}

// Bags of uneven lengths, of which some are empty.
DataSpec draw_bag_offsets(Random& random, const BagSizes& sizes, std::int64_t count,
                          bool empty_ends, DType dtype) {
  const std::int64_t indices = sizes.bags * sizes.length;
  Array offsets(i64, count);
  std::int64_t start = 0;
  for (std::int64_t bag = 0; bag < count; ++bag) {
    const std::int64_t wanted = bag * sizes.length + random.between(-sizes.length, sizes.length);
    if (bag > (empty_ends ? 1 : 0)) start = std::clamp(wanted, start, indices);
    if (bag > 0 && bag >= sizes.bags - (empty_ends ? 1 : 0)) start = indices;
    offsets.as<std::int64_t>()[bag] = start;
  }
  return DataSpec::custom(offsets.converted(dtype));
}

// Some name the last row, which is where a kernel's tail is, and some the padding.
DataSpec draw_bag_indices(Draw& draw, const BagSizes& sizes, bool padded) {
  Random& random = draw.random();
  const std::int64_t count = sizes.bags * sizes.length;
  DataSpec data = DataSpec::of(DataKind::integers, 0, sizes.rows - 1.0, data_seed(draw));
  if (count > 100000) data.period = 50021;
  if (count > 0) data.patches = {{random.between(0, count - 1), 1, 1, sizes.rows - 1}};
  if (!padded) return data;
  const std::int64_t row = random.pick<std::int64_t>({0, sizes.rows / 2, sizes.rows - 1});
  draw.attr("padding_idx", random.chance(0.5) ? row : row - sizes.rows);
  const std::int64_t step = random.pick({1, 2, 2, 3, 3, 4});
  if (count >= step) data.patches.push_back({random.below(step), count / step, step, row});
  return data;
}

bool draws_matrix(Draw& draw, Bagging kind) {
  using enum Bagging;
  if (kind == matrix || kind == matrix_and_offsets) return true;
  if (kind == offsets || kind == closed || kind == empty_ends || kind == no_offsets ||
      kind == offsets_rank) {
    return false;
  }
  return draw.rank() == 3 || (draw.rank() == 2 && draw.random().chance(0.5));
}

void draw_bags(Draw& draw, Bagging kind, const char* mode) {
  using enum Bagging;
  Random& random = draw.random();
  const BagSizes sizes = draw_bag_sizes(draw);
  const bool is_matrix = draws_matrix(draw, kind);
  const Dims index = is_matrix ? Dims{sizes.bags, sizes.length} : Dims{sizes.bags * sizes.length};
  const DType dtype = kind == narrow ? i32 : kind == index_dtype ? f32 : i64;
  draw.tensor(index, dtype, draw_bag_indices(draw, sizes, kind == padded));
  draw.tensor(kind == weight_rank ? Dims{sizes.rows} : Dims{sizes.rows, sizes.width});
  if (is_matrix == (kind == matrix_and_offsets) && kind != no_offsets) {
    const std::int64_t count = sizes.bags + (kind == closed ? 1 : 0);
    const DType own = kind == narrow && random.chance(0.7) ? i32 : i64;
    draw.tensor(kind == offsets_rank ? Dims{1, count} : Dims{count}, own,
                draw_bag_offsets(random, sizes, count, kind == empty_ends, own));
  } else {
    draw.absent();
  }
  if (kind == weighted || kind >= weighted_mean) {
    Dims shape = index;
    if (kind == weights_shape) shape.back() += 1;
    draw.tensor(shape, kind == weights_dtype ? mismatched_dtype(draw) : draw.dtype());
  } else {
    draw.absent();
  }
  const std::string how = mode != nullptr ? mode : random.pick({"sum", "mean", "max"});
  if (how != "mean" || random.chance(0.3)) draw.attr("mode", how);
  if (kind == closed) draw.attr("include_last_offset", true);
  if (kind == padding_outside) draw.attr("padding_idx", random.pick({sizes.rows, -sizes.rows - 1}));
}

struct BagRecipe {
  const char* name;
  Bagging kind;
  const char* mode = nullptr;  // any
};

constexpr auto bag_recipes = std::to_array<BagRecipe>({
    {"sum", Bagging::plain, "sum"},
    {"mean", Bagging::plain, "mean"},
    {"max", Bagging::plain, "max"},
    {"a matrix of indices", Bagging::matrix},
    {"offsets", Bagging::offsets},
    {"a last offset", Bagging::closed},
    {"empty bags", Bagging::empty_ends},
    {"weights", Bagging::weighted, "sum"},
    {"a padding row", Bagging::padded},
    {"i32 indices", Bagging::narrow},
    {"another mode", Bagging::other_mode, "min"},
    {"a vector without offsets", Bagging::no_offsets},
    {"a matrix with offsets", Bagging::matrix_and_offsets},
    {"offsets of another rank", Bagging::offsets_rank},
    {"indices of another dtype", Bagging::index_dtype},
    {"weight is no matrix", Bagging::weight_rank},
    {"padding_idx out of range", Bagging::padding_outside},
    {"a weighted mean", Bagging::weighted_mean, "mean"},
    {"weights of another shape", Bagging::weights_shape, "sum"},
    {"weights of another dtype", Bagging::weights_dtype, "sum"},
});

}  // namespace

std::vector<OpSpec> bag_specs() {
  const auto rows = [](const Case& test) {
    return test.inputs[1].shape().empty() ? 1 : test.inputs[1].shape()[0];
  };
  const auto ends = [](const Case& test) { return test.inputs[0].layout.numel() + 1; };
  OpSpec op = layer_spec("embedding_bag", "indexing");
  // By position, PyTorch has arguments for gradients after the offsets.
  op.params = {{.name = "input", .role = Role::index, .index_limit = rows},
               {.name = "weight", .row_axis = -2},
               {.name = "offsets", .optional = true, .role = Role::index, .index_limit = ends},
               {.name = "mode",
                .type = ParamType::text,
                .fallback = std::string("mean"),
                .keyword_only = true,
                .choices = {"sum", "mean", "max"}},
               {.name = "per_sample_weights",
                .optional = true,
                .keyword_only = true,
                .revealing = RevealingData::cofactor,
                .row_axis = -1},
               keyword_param("include_last_offset", ParamType::flag, false),
               keyword_param("padding_idx", ParamType::integer, none)};
  op.refused_dtypes = DTypeSet{boolean} | integer_dtypes;
  op.rule = bag_rule;
  op.check_contents = check_bag_offsets;
  op.least_rank = 1;
  op.most_rank = 3;
  op.accumulates = true;
  for (const BagRecipe& recipe : bag_recipes) {
    (recipe.kind < Bagging::other_mode ? op.variants : op.invalid_variants)
        .push_back({recipe.name, [=](Draw& draw) { draw_bags(draw, recipe.kind, recipe.mode); }});
  }
  return {op};
}

}  // namespace opcert
