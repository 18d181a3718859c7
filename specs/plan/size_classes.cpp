#include <opcert/specs/plan/size_classes.h>

#include <algorithm>
#include <cmath>

namespace opcert {
namespace {

Dims extents_of(Body body, const OpSpec& op, Random& random) {
  const auto long_extent = [&](bool whole) -> std::int64_t {
    return whole ? 1024 + 16 * random.below(8) : 1025 + 2 * random.below(64);
  };
  const auto tile_extent = [&]() -> std::int64_t {
    return body == Body::whole_tile ? random.pick({64, 80}) : 65 + random.below(15);
  };
  if (body == Body::model) {
    const std::int64_t side = random.between(5, 9);
    // Few channels of a large batch: dims that are long only together.
    if (has_rows(op) && random.chance(0.25)) return {random.between(33, 40), 2, 35, 2};
    return random.pick({Dims{2, random.pick({3, 6, 8, 16}), side, side + random.below(2)},
                        Dims{2, random.between(2, 7), side, random.pick({8, 16, 64})},
                        Dims{random.between(2, 3), side, random.pick({16, 64, 128})}});
  }
  if (body == Body::column) return {long_extent(random.chance(0.3)), random.pick({2, 3, 8})};
  if (body < Body::column) return {random.between(2, 3), long_extent(body == Body::whole_row)};
  return {tile_extent(), tile_extent()};
}

// The least rank at which each pinned layout differs from the plain one.
int rank_wanted(const CaseRequest& row) {
  int rank = 2;
  for (const Factor operand : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
    const auto view = row.pinned.as<LayoutClass>(operand);
    if (view == LayoutClass::channels_last) return 4;
    if (view == LayoutClass::transposed_stepped || view == LayoutClass::permuted_outer) rank = 3;
  }
  return rank;
}

void put_on(Body body, const CaseGrid& grid, CaseRequest& row, Random& random) {
  Dims extents = extents_of(body, grid.op(), random);
  const int rank = std::max(rank_wanted(row), random.chance(0.2) ? 3 : 2);
  while (extents.size() < rank) extents.insert(0, 2);
  // Merged dims would turn a tile or an image into a long row.
  while (grid.op().signature && extents.size() > std::max(grid.op().most_rank, 1)) extents.erase(0);
  grid.set_size(row, extents);
  if (body == Body::column) row.axis = std::max(row.axis - 1, 0);
  if (body > Body::column) row.axis = random.below(row.axis + 1);
}

}  // namespace

CaseGrid on_each(const CaseGrid& grid, std::initializer_list<Body> bodies) {
  const auto count = static_cast<int>(bodies.size());
  return grid.times(count).changed([&](CaseRequest& row, Random& random) {
    put_on(bodies.begin()[row.turn % count], grid, row, random);
  });
}

CaseGrid on_any(const CaseGrid& grid, std::initializer_list<Body> bodies) {
  return grid.changed([&](CaseRequest& row, Random& random) {
    const Body body = random.pick(bodies);
    put_on(body, grid, row, random);
  });
}

CaseGrid with_length(const CaseGrid& grid, std::int64_t least, std::int64_t most, bool on_axis) {
  // The length goes into the row first, so that each has chances of its own.
  const CaseGrid marked = grid.set(&CaseRequest::shape, Dims{least, on_axis ? 1 : 0});
  return marked.changed([&](CaseRequest& row, Random& random) {
    const std::int64_t length = random.between(least, most);
    const int rank = grid.nearest_rank(length < 5000 && random.chance(0.25) ? 3 : 2);
    Dims shape = Dims::filled(rank, 2);
    if (rank > 0) {
      if (length < 5000) shape[random.below(rank)] = 3;
      row.axis = random.chance(0.6) ? rank - 1 : random.below(rank);
      const bool stays = on_axis || rank == 1 || !grid.op().has_axis;
      shape[stays ? row.axis : (row.axis + 1 + random.below(rank - 1)) % rank] = length;
    }
    row.shape = shape;
  });
}

CaseGrid in_rows(const CaseGrid& grid, std::int64_t elements, std::int64_t width) {
  width = std::min(width, std::max<std::int64_t>(grid.space().domain().max_inner, 1));
  const std::int64_t rows = (elements + width - 1) / width;
  return grid.sized({rows == 1 ? Dims{width} : Dims{rows, width}});
}

CaseGrid with_elements(const CaseGrid& grid, double elements, int wanted_rank) {
  const int rank = std::max(grid.nearest_rank(wanted_rank), 1);
  auto extent = static_cast<std::int64_t>(rank == 1 ? elements : std::pow(elements, 1.0 / rank));
  // Whole steps make the result the same with every math library.
  extent = extent / 16 * 16;
  while (static_cast<double>(Dims::filled(rank, extent).product()) < elements * 1.001) {
    extent += rank == 1 ? extent / 512 : 1;
  }
  Dims shape = Dims::filled(rank, extent);
  const bool has_list = !grid.space().levels(Factor::count).empty();
  if (has_list) shape[0] = shape[0] / 2 + 1;
  return grid.set(&CaseRequest::count, has_list ? 2 : 0).on({shape});
}

}  // namespace opcert
