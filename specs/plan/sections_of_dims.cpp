#include <opcert/specs/plan/sections.h>

#include <opcert/specs/plan/size_classes.h>
#include <opcert/specs/signature/signature.h>

#include <algorithm>

namespace opcert::sections {
namespace {

using Positions = std::vector<int>;  // of dims in the signature

Positions dims_where(const OpSpec& op, bool (*keep)(const Dim&)) {
  Positions positions;
  for (int i = 0; op.signature && i < std::ssize(op.signature->dims); ++i) {
    if (keep(op.signature->dims[i])) positions.push_back(i);
  }
  return positions;
}

Positions all_dims(const OpSpec& op) {
  return dims_where(op, [](const Dim& /*dim*/) { return true; });
}

// Those that a kernel cuts into blocks.
Positions tile_dims(const OpSpec& op) {
  return dims_where(op, [](const Dim& dim) { return dim.role <= DimRole::summed; });
}

// Each row with the dim at each of these extents, or at the nearest that it admits.
CaseGrid with_extents(const CaseGrid& grid, int dim, Integers extents) {
  for (std::int64_t& extent : extents) extent = grid.op().signature->dims[dim].nearest(extent);
  std::ranges::sort(extents);
  extents.erase(std::ranges::unique(extents).begin(), extents.end());
  CaseGrid pinned = grid.when(false);
  for (const std::int64_t extent : extents) {
    pinned += grid.changed(
        [&](CaseRequest& row, Random& /*random*/) { row.dims.push_back({dim, extent}); });
  }
  return pinned;
}

// The size classes of a dim: its ends, a model's extents, and those up to `most` that are at or
// beside a power of two, or a multiple of a tile.
Integers size_classes(const Dim& dim, std::int64_t most) {
  Integers extents = dim.typical;
  if (dim.role == DimRole::fixed) return extents;
  if (dim.most <= most) extents.push_back(dim.most);
  for (std::int64_t step = 0; step <= (dim.role == DimRole::small ? 8 : 3); ++step) {
    extents.push_back(dim.least + step * dim.multiple_of);
  }
  if (dim.role == DimRole::small) return extents;
  for (std::int64_t power = 8; power <= most; power *= dim.role == DimRole::batch ? 4 : 2) {
    extents.push_back(power + 1);
    if (dim.role == DimRole::batch || power > most / 4) continue;
    extents.insert(extents.end(), {power - 1, power, power / 2 * 3, power / 4 * 5});
  }
  return extents;
}

// As few as show how two dims work together.
Integers coarse_classes(const Dim& dim) {
  if (dim.role == DimRole::fixed) return dim.typical;
  if (dim.role == DimRole::small) return {dim.least, dim.least + 1, dim.least + 2, dim.least + 3};
  return dim.role == DimRole::batch ? Integers{1, 2, 5} : Integers{1, 5, 64, 131};
}

// Equal, one longer, dividing, and far longer without dividing.
CaseGrid related(const CaseGrid& grid, int a, int b) {
  CaseGrid pairs = grid.when(false);
  for (const std::int64_t extent : {4, 40}) {
    pairs += with_extents(with_extents(grid, a, {extent}), b,
                          {extent, extent + 1, 2 * extent, 3 * extent + 7});
  }
  return pairs;
}

// Up to three dims that a kernel tiles, at these extents in any order. A summed one, if there is
// one, gets `depth` in place of the last.
CaseGrid on_tiles(const CaseGrid& grid, const Dims& extents, std::int64_t depth = 0) {
  const Positions tiled = tile_dims(grid.op());
  const std::vector<Dim>& dims = grid.op().signature->dims;
  const CaseGrid marked =
      grid.set(&CaseRequest::dims, std::vector<DimPin>{{0, extents[0] + depth}});
  return marked.changed([&](CaseRequest& row, Random& random) {
    Positions order = tiled;
    Dims lengths = extents;
    random.shuffle(order);
    random.shuffle(lengths);
    row.dims.clear();
    const auto deep =
        std::ranges::find(order, DimRole::summed, [&](int dim) { return dims[dim].role; });
    if (depth > 0 && deep != order.end()) {
      row.dims.push_back({*deep, depth});
      order.erase(deep);
    }
    for (int i = 0; i < std::min<int>(lengths.size(), std::ssize(order)); ++i) {
      row.dims.push_back({order[i], lengths[i]});
    }
  });
}

bool has_usual_widths(const Dim& dim) { return dim.role != DimRole::small && !dim.typical.empty(); }

// A fused kernel takes only a model's widths, and all alike, as those of keys and of values. Each
// other dim that it tiles is long in turn.
CaseGrid long_at_usual_widths(const CaseGrid& call, const Integers& lengths) {
  const OpSpec& op = call.op();
  const Positions widths = dims_where(op, has_usual_widths);
  CaseGrid grid = call.when(false);
  for (std::size_t choice = 0; choice < 2 && widths.size() > 1; ++choice) {
    CaseGrid wide = call.set(&CaseRequest::other_dims, OtherDims::small);
    for (const int at : widths) {
      const Integers& typical = op.signature->dims[at].typical;
      wide = with_extents(wide, at, {typical[choice % typical.size()]});
    }
    for (const int at : tile_dims(op)) {
      grid += with_extents(wide.when(std::ranges::count(widths, at) == 0), at, lengths);
    }
  }
  return grid;
}

}  // namespace

// Each dim in each size class: beside small dims, beside dims of 1, and beside tiles.
CaseGrid dims(const CaseGrid& plain, bool few) {
  using enum OtherDims;
  CaseGrid grid = plain.when(false);
  for (const int at : all_dims(plain.op())) {
    const Dim& dim = plain.op().signature->dims[at];
    const CaseGrid sized = with_extents(plain, at, size_classes(dim, 1024));
    if (few) {
      const CaseGrid beside = sized.each(&CaseRequest::other_dims, {small, ones});
      grid += (beside.usual().revealing() + sized.set(&CaseRequest::other_dims, ragged_tiles))
                  .any_tuned(0.75);
      continue;
    }
    const CaseGrid all = with_extents(plain, at, size_classes(dim, 1 << 17));
    grid += all.usual().revealing().each(&CaseRequest::other_dims, {small, ones}).any_tuned() +
            sized.tuned().set(&CaseRequest::other_dims, whole_tiles) +
            sized.each(Factor::variant).any_tuned(0.75);
  }
  return grid;
}

// Each two dims in coarse size classes; and in each relation, in every variant.
CaseGrid dim_pairs(const CaseGrid& plain, bool few) {
  constexpr std::size_t most_in_quick = 250;
  const OpSpec& op = plain.op();
  CaseGrid classes = plain.when(false);
  CaseGrid relations = plain.when(false);
  for (const int a : all_dims(op)) {
    for (const int b : all_dims(op)) {
      const Dim& first = op.signature->dims[a];
      const Dim& second = op.signature->dims[b];
      if (a < b) {
        classes +=
            with_extents(with_extents(plain, a, coarse_classes(first)), b, coarse_classes(second));
      }
      if (a != b && first.role <= DimRole::summed && second.role <= DimRole::summed) {
        relations += related(plain.each(Factor::variant), a, b);
      }
    }
  }
  const auto share = [&](const CaseGrid& grid) {
    const CaseGrid mixed = grid.any_tuned(0.75).shuffled();
    return few ? mixed.first(most_in_quick) : mixed;
  };
  return share(classes) + share(relations);
}

// Every dim that a kernel tiles is long at once.
CaseGrid tiles(const CaseGrid& plain, bool few) {
  const OpSpec& op = plain.op();
  if (tile_dims(op).size() < 2) return plain.when(false);
  const CaseGrid exact = plain.usual().revealing();
  const CaseGrid models = plain.when(!dims_where(op, has_usual_widths).empty())
                              .set(&CaseRequest::other_dims, OtherDims::typical);
  // One vector, or a few, by a wide matrix.
  CaseGrid thin = plain.when(false);
  for (const int a : tile_dims(op)) {
    for (const int b : tile_dims(op)) {
      thin += with_extents(with_extents(plain.when(a != b), a, {1, 2}), b, {272, 1027, 1040});
    }
  }
  thin = thin.each(&CaseRequest::other_dims, {OtherDims::whole_tiles, OtherDims::ragged_tiles});
  if (few) {
    return on_tiles(exact.tuned(), {136, 144, 200}) + on_tiles(exact.any_tuned(), {264, 272, 72}) +
           thin.any_tuned().shuffled().first(24) + models.usual().any_tuned() +
           long_at_usual_widths(exact.tuned() + plain.usual().tuned(), {1040});
  }

  CaseGrid turned = plain.when(false);
  for (const Factor operand : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
    turned += plain.with(operand, LayoutClass::transposed);
  }
  CaseGrid grid =
      on_tiles(plain.revealing().each(Factor::dtype), {129, 131, 135}) +
      on_tiles(plain.tuned(), {128, 128, 256}) + on_tiles(exact.tuned(), {257, 264, 272}) +
      on_tiles(turned.revealing().tuned(), {130, 136, 144}) +
      (thin + thin.each(Factor::first_layout, {LayoutClass::transposed}) +
       thin.each(Factor::other_layout, {LayoutClass::transposed}))
          .any_tuned() +
      models.each(Factor::variant).any_tuned() + models.usual().tuned() +
      long_at_usual_widths(plain.each(Factor::variant).any_tuned() + exact.tuned(), {1024, 4099});
  // Blocks are often dealt out in groups of eight rows of tiles, and the last group is short; and
  // there may be more tiles than a GPU has multiprocessors.
  grid += on_tiles(plain.times(2), {1157, 261}, 9) + on_tiles(exact.tuned(), {1545, 1552}, 2);
  for (const int batch :
       dims_where(op, [](const Dim& dim) { return dim.role == DimRole::batch; })) {
    grid += with_extents(on_tiles(exact.tuned(), {33, 40}, 3), batch, {269});
  }
  if (dims_where(op, [](const Dim& dim) { return dim.role == DimRole::summed; }).empty())
    return grid;
  // A pipeline of stages has its own code for few steps, and for those that are left over.
  const CaseGrid tuned = exact.tuned();
  for (std::int64_t depth = 32; depth <= 2304; depth += depth < 512 ? 32 : 64) {
    grid += on_tiles(tuned, {depth % 96 == 0 ? 64 : 16, depth % 160 == 0 ? 64 : 32}, depth);
  }
  for (const int depth : {32, 64, 96, 192, 320}) grid += on_tiles(tuned, {128, 128}, depth);
  for (const int depth : {32, 64, 192}) grid += on_tiles(tuned, {256, 256}, depth);
  return grid + on_tiles(tuned, {16, 16}, 32768 + 128) + on_tiles(tuned, {17, 16}, 65536 + 29);
}

// Every input is random, so that the errors are held to their typical size.
CaseGrid random_sums(const CaseGrid& plain, bool few) {
  const OpSpec& op = plain.op();
  const CaseGrid typed =
      few ? plain.usual().tuned()
          : plain.usual().each(Factor::dtype) + plain.each_but_plain(Factor::variant).any_tuned();
  const CaseGrid random = typed.when(op.accumulates)
                              .where([](const CaseRequest& row) {
                                return is_floating(row.pinned.as<DType>(Factor::dtype));
                              })
                              .set(&CaseRequest::same_data, true)
                              .each(Factor::data_class, {DataClass::normal, DataClass::positive});
  const Integers lengths = few ? Integers{264, 1040, 4200} : Integers{528, 2064, 8208, 33000};
  CaseGrid grid = plain.when(false);
  for (const std::int64_t length : lengths) {
    if (!op.signature) grid += with_length(random, length, length) + random.sized({{12, length}});
    for (const int at :
         dims_where(op, [](const Dim& dim) { return dim.role == DimRole::summed; })) {
      const CaseGrid deep = with_extents(random, at, {length});
      grid += deep.set(&CaseRequest::other_dims, OtherDims::small) +
              deep.when(length < 2000).set(&CaseRequest::other_dims, OtherDims::whole_tiles);
    }
  }
  return grid;
}

}  // namespace opcert::sections
