#include <opcert/specs/plan/fast_paths.h>

#include <opcert/specs/generate/data_classes.h>
#include <opcert/specs/generate/layout_classes.h>

#include <array>

namespace opcert {
namespace {

// Where a fast path runs. "Whole" extents are multiples of 16, as vector loads want them.
enum class Body : std::uint8_t {
  whole_row,  // the last dim is past 1,024, and is the axis
  ragged_row,
  column,      // the axis is past 1,024, and is not the last dim
  whole_tile,  // the last two dims are 64 or more
  ragged_tile,
  model,  // a batch of images or of sequences
};
using enum Body;

// The views that kernels take without a copy, and so have paths for.
constexpr std::array views{
    LayoutClass::contiguous,        LayoutClass::padded_odd,         LayoutClass::padded_aligned,
    LayoutClass::stepped_outer,     LayoutClass::permuted_outer,     LayoutClass::transposed,
    LayoutClass::transposed_padded, LayoutClass::transposed_stepped, LayoutClass::channels_last,
    LayoutClass::stepped_inner,     LayoutClass::broadcast_inner,    LayoutClass::broadcast_outer};

bool has_rows(const OpSpec& op) { return op.has_axis || op.accumulates; }

class PairGrids {
 public:
  PairGrids(const CaseSpace& space, Random& random)
      : space_(space), op_(space.op()), random_(random), tuned_(tuned_dtypes(space)) {
    for (const LayoutClass view : views) {
      if (admits(space.domain(), view)) views_.push_back(view);
    }
  }

  CaseRequests all() && {
    for (const int variant : space_.levels(Factor::variant)) {
      const CaseRequest call = plain_request.with(Factor::variant, variant);
      add_dtypes(call);
      add_operands(call);
      add_row_indices(call);
      for (const int data_class : space_.levels(Factor::data_class)) {
        add(call.with(Factor::data_class, data_class), {any_body()});
      }
    }
    add_data();
    add_layout_pairs();
    random_.shuffle(requests_);
    for (int i = 0; i < 4; ++i) {
      const CaseRequest again = plain_request.with(Factor::execution, Execution::sequence);
      add(mostly_tuned(again), {whole_row, whole_tile, whole_tile});
    }
    return std::move(requests_);
  }

 private:
  Body any_body() {
    return random_.pick({whole_row, whole_row, has_rows(op_) ? column : ragged_row, ragged_row,
                         whole_tile, ragged_tile});
  }

  CaseRequest mostly_tuned(const CaseRequest& request) {
    return random_.chance(0.75) ? request.with(Factor::dtype, random_.pick(tuned_)) : request;
  }

  void add_dtypes(const CaseRequest& call) {
    for (const int dtype : space_.levels(Factor::dtype)) {
      const CaseRequest typed = call.with(Factor::dtype, dtype);
      add(typed, {whole_row, ragged_row, ragged_tile, model});
      if (std::ranges::count(tuned_, dtype) == 0) continue;
      add(typed, {whole_tile, model});
      if (has_rows(op_)) add(typed, {column, model, model, whole_tile, ragged_tile});
      for (const Factor second : {Factor::other_dtype, Factor::out_dtype}) {
        for (const int other : tuned_) {
          if (other != dtype && offers(space_, second, other + 1)) {
            add(typed.with(second, other + 1), {whole_row});
          }
        }
      }
      for (const int sharing : space_.levels(Factor::sharing)) {
        if (sharing == 0) continue;
        const CaseRequest shared = typed.with(Factor::sharing, sharing);
        add(shared, {any_body()});
        add(shared.with(Factor::data_class, DataClass::large), {model});
      }
    }
  }

  void add_operands(const CaseRequest& call) {
    for (const int offsets : space_.levels(Factor::offsets)) {
      if (offsets > 0) add(mostly_tuned(call).with(Factor::offsets, offsets), {whole_row});
    }
    for (const Factor operand : {Factor::first_layout, Factor::other_layout}) {
      for (const LayoutClass view : views_) {
        if (view == LayoutClass::contiguous || space_.levels(operand).empty()) continue;
        const CaseRequest viewing = mostly_tuned(call).with(operand, view);
        add(viewing, {any_body()});
        if (view == LayoutClass::transposed) add(viewing, {whole_tile, ragged_tile});
        if (has_own_paths(op_)) add(viewing, {whole_tile, model});
      }
    }
  }

  // An index that is expanded along the last dim moves whole rows.
  void add_row_indices(const CaseRequest& call) {
    if (!op_.has_axis || std::ranges::count(op_.params, Role::index, &Param::role) == 0) return;
    if (!admits(space_.domain(), LayoutClass::broadcast_inner)) return;
    for (const int dtype : tuned_) {
      const CaseRequest expanded =
          call.with(Factor::dtype, dtype).with(Factor::other_layout, LayoutClass::broadcast_inner);
      for (const Dims& shape : {Dims{23, 64}, Dims{2, 7, 32}}) {
        if (has_rank(space_, shape.size()))
          requests_.push_back(shaped(expanded, shape, shape.size() - 2));
      }
    }
  }

  void add_data() {
    for (const int dtype : space_.levels(Factor::dtype)) {
      for (const int data_class : space_.levels(Factor::data_class)) {
        if (!suits(static_cast<DType>(dtype), static_cast<DataClass>(data_class))) continue;
        const CaseRequest data =
            plain_request.with(Factor::dtype, dtype).with(Factor::data_class, data_class);
        add(data, {whole_row});
        // Lanes past the end are filled with a value, which only some data shows to be wrong.
        if (op_.accumulates || op_.family == "order") add(data, {ragged_row, column, ragged_tile});
      }
    }
  }

  void add_layout_pairs() {
    // A product's speed lies wholly in its paths by layout.
    const int times = op_.is_product() ? 3 : 1;
    for (const LayoutClass view : views_) {
      const CaseRequest first = plain_request.with(Factor::first_layout, view);
      for (const int dtype : space_.levels(Factor::dtype)) {
        const Body tile = random_.pick({whole_tile, ragged_tile});
        add(first.with(Factor::dtype, dtype), {random_.pick({whole_row, tile, model})});
      }
      for (const int dtype : tuned_) {
        add(first.with(Factor::dtype, dtype), {whole_row, model});
        for (const int cast : tuned_) {
          if (cast == dtype || op_.out_dtype != OutDType::any ||
              !offers(space_, Factor::out_dtype, cast + 1))
            continue;
          add(first.with(Factor::dtype, dtype)
                  .with(Factor::out_dtype, cast + 1)
                  .with(Factor::variant, 0),
              {whole_tile});
        }
      }
      for (const Factor second : {Factor::other_layout, Factor::out_layout}) {
        if (space_.levels(second).empty()) continue;
        for (const LayoutClass other : views_) {
          if (second == Factor::out_layout && !is_writable(other)) continue;
          for (int i = 0; i < times; ++i) {
            const Body tile = random_.pick({whole_tile, whole_tile, ragged_tile});
            add(mostly_tuned(first).with(second, other), {tile});
            if (has_own_paths(op_)) add(mostly_tuned(first).with(second, other), {whole_row});
          }
        }
      }
    }
  }

  void add(const CaseRequest& request, std::initializer_list<Body> bodies) {
    for (const Body body : bodies) {
      requests_.push_back(op_.is_product() ? as_product(request, body) : on_body(request, body));
    }
  }

  std::int64_t long_extent(bool whole) {
    return whole ? 1024 + 16 * random_.below(8) : 1025 + 2 * random_.below(64);
  }
  std::int64_t tile_extent(bool whole) {
    return whole ? random_.pick({64, 80}) : 65 + random_.below(15);
  }

  Dims extents_of(Body body) {
    if (body == model) {
      const std::int64_t side = random_.between(5, 9);
      // Few channels of a large batch: dims that are long only together.
      if (has_rows(op_) && random_.chance(0.25)) return {random_.between(33, 40), 2, 35, 2};
      return random_.pick({Dims{2, random_.pick({3, 6, 8, 16}), side, side + random_.below(2)},
                           Dims{2, random_.between(2, 7), side, random_.pick({8, 16, 64})},
                           Dims{random_.between(2, 3), side, random_.pick({16, 64, 128})}});
    }
    if (body == column) return {long_extent(random_.chance(0.3)), random_.pick({2, 3, 8})};
    if (body < column) return {random_.between(2, 3), long_extent(body == whole_row)};
    return {tile_extent(body == whole_tile), tile_extent(body == whole_tile)};
  }

  // The least rank at which each pinned layout differs from the plain one.
  static int rank_wanted(const CaseRequest& request) {
    int rank = 2;
    for (const Factor operand : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
      const auto view = request.pinned.as<LayoutClass>(operand);
      if (view == LayoutClass::channels_last) return 4;
      if (view == LayoutClass::transposed_stepped || view == LayoutClass::permuted_outer) rank = 3;
    }
    return rank;
  }

  CaseRequest on_body(const CaseRequest& request, Body body) {
    Dims extents = extents_of(body);
    const int rank = std::max(rank_wanted(request), random_.chance(0.2) ? 3 : 2);
    while (extents.size() < rank) extents.insert(0, 2);
    CaseRequest result = padded_to_rank(space_, request, extents);
    if (body == column) result.axis = std::max(result.axis - 1, 0);
    if (body > column) result.axis = random_.below(result.axis + 1);
    return result;
  }

  // Rows become one or a few vectors by a matrix, or a deep product of two thin ones.
  CaseRequest as_product(const CaseRequest& request, Body body) {
    const bool whole = body == whole_row || body == whole_tile || body == model;
    Dims extents{tile_extent(whole), tile_extent(whole), tile_extent(whole)};
    if (body == model) extents = {16 * random_.between(1, 2), 16 * random_.between(1, 3), 32};
    if (body == column) extents = {16, 16 + random_.below(2), 1024 + long_extent(whole)};
    if (body < column) {
      extents[random_.chance(0.7) ? 0 : 1] = random_.pick({1, 1, 2, 5});
      extents[2] = random_.pick({256, 1024}) + (whole ? 16 : 1) * random_.between(1, 3);
    }
    while (extents.size() < op_.least_rank) extents.insert(0, 2);
    return shaped(request, extents, extents.size() - 1);
  }

  const CaseSpace& space_;
  const OpSpec& op_;
  Random& random_;
  std::vector<int> tuned_;
  std::vector<LayoutClass> views_;
  CaseRequests requests_;
};

// More tiles than a GPU has multiprocessors, in one matrix and across a batch.
CaseRequests broad_products(const CaseSpace& space, bool few) {
  const bool batched = space.op().least_rank > 3;
  CaseRequests requests;
  for (const int dtype : tuned_dtypes(space)) {
    const CaseRequest request = revealing(space, plain_request.with(Factor::dtype, dtype));
    Dims shape = few ? Dims{264, 272, 200} : Dims{1545, 1552, 2};
    if (batched) shape = few ? Dims{2, 136, 144, 200} : Dims{269, 33, 40, 3};
    requests.push_back(shaped(request, shape, shape.size() - 1));
  }
  return requests;
}

void add_many_rows(const CaseSpace& space, const CaseRequest& request, const Dims& extents,
                   CaseRequests& requests) {
  const CaseRequest last = padded_to_rank(space, revealing(space, request), extents);
  const int first = space.op().has_axis ? std::max(last.axis - 1, 0) : last.axis;
  for (int axis = first; axis <= last.axis; ++axis) {
    requests.push_back(shaped(last, last.shape.value_or(extents), axis));
  }
}

}  // namespace

CaseRequests fast_path_pairs(const CaseSpace& space, Random& random) {
  if (space.levels(Factor::dtype).empty()) return {};
  return PairGrids(space, random).all();
}

CaseRequests broad_shapes(const CaseSpace& space, bool few, Random& random) {
  CaseRequests requests;
  const std::vector<int> tuned = tuned_dtypes(space);
  if (tuned.empty()) return requests;
  if (space.op().is_product()) return broad_products(space, few);
  const CaseRequest usual = plain_request.with(Factor::variant, 0);
  const auto any_tuned = [&] { return usual.with(Factor::dtype, random.pick(tuned)); };

  if (has_rows(space.op()) && few) {
    add_many_rows(space, any_tuned(), {261, 1035}, requests);
    add_many_rows(space, any_tuned(), {2, 263, 70}, requests);
    for (const std::int64_t length : {8200, 12300, 16400, 70001}) {
      requests.push_back(padded_to_rank(space, revealing(space, any_tuned()), {2, length}));
    }
  } else if (has_rows(space.op())) {
    // One 16-bit type and f32, where the op has them.
    for (const int dtype : {tuned.front(), tuned.back()}) {
      for (const Dims& extents : {Dims{1035, 264}, Dims{4099, 40}}) {
        add_many_rows(space, usual.with(Factor::dtype, dtype), extents, requests);
      }
    }
    add_many_rows(space, any_tuned(), {531, 1040}, requests);
  }
  if (few || !admits(space.domain(), LayoutClass::transposed)) return requests;
  for (const int dtype : {tuned.front(), tuned.back()}) {
    const CaseRequest request = revealing(space, usual.with(Factor::dtype, dtype));
    requests.push_back(padded_to_rank(
        space, request.with(Factor::first_layout, LayoutClass::transposed), {520, 264}));
  }
  if (has_own_paths(space.op())) {
    const CaseRequest view = usual.with(Factor::dtype, tuned.back())
                                 .with(Factor::first_layout, LayoutClass::transposed_padded);
    requests.push_back(padded_to_rank(space, revealing(space, view), {1024, 1040}));
  }
  return requests;
}

CaseRequests long_data(const CaseSpace& space, Random& random) {
  CaseRequests requests;
  const std::vector<int> tuned = tuned_dtypes(space);
  if (tuned.empty() || space.op().is_product()) return requests;
  const auto add = [&](const CaseRequest& request, DataClass data_class, const Dims& extents) {
    if (!offers(space, Factor::data_class, data_class)) return;
    requests.push_back(
        padded_to_rank(space, request.with(Factor::data_class, data_class), extents));
  };
  using enum DataClass;
  const CaseRequest usual = plain_request.with(Factor::variant, 0);
  for (const int dtype : {tuned.front(), tuned.back()}) {
    for (const DataClass data_class : {wide, large, some_special}) {
      add(usual.with(Factor::dtype, dtype), data_class, {65600});
    }
  }
  if (!space.op().accumulates && space.op().family != "order") return requests;
  for (const int variant : space.levels(Factor::variant)) {
    for (const DataClass data_class : {negative, positive, clustered, sorted, some_special}) {
      const int dtype = random.chance(0.7) ? tuned.back() : tuned.front();
      add(plain_request.with(Factor::variant, variant).with(Factor::dtype, dtype), data_class,
          {33000 + random.below(999)});
    }
  }
  // A count that wraps to zero.
  for (const int dtype : space.levels(Factor::dtype)) {
    for (const std::int64_t length : {256, 65536}) {
      const CaseRequest level = usual.with(Factor::dtype, dtype).with(Factor::data_class, constant);
      requests.push_back(padded_to_rank(space, level, {length}));
      if (length == 256 && has_rank(space, 2)) requests.push_back(shaped(level, {length, 2}, 0));
    }
  }
  return requests;
}

CaseRequests batched_lists(const CaseSpace& space, int count) {
  CaseRequests requests;
  if (space.levels(Factor::count).empty()) return requests;
  for (const int variant : space.levels(Factor::variant)) {
    const CaseRequest list =
        CaseRequest{.plain_share = 1, .count = count}.with(Factor::variant, variant);
    const auto add = [&](const CaseRequest& request, const Dims& shape) {
      for (int axis = 0; axis < (space.op().has_axis ? shape.size() : 1); ++axis) {
        if (has_rank(space, shape.size())) requests.push_back(shaped(request, shape, axis));
      }
    };
    for (const Offsets offsets : {Offsets::none, Offsets::first, Offsets::other}) {
      add(list.with(Factor::offsets, offsets), {16});
      add(list.with(Factor::offsets, offsets), {2, 16});
    }
    for (const LayoutClass view : {LayoutClass::channels_last, LayoutClass::transposed}) {
      if (!admits(space.domain(), view)) continue;
      add(list.with(Factor::first_layout, view).with(Factor::other_layout, LayoutClass::like_first),
          {2, 3, 2, 4});
    }
  }
  return requests;
}

}  // namespace opcert
