#include <opcert/specs/generate/shapes.h>

#include <algorithm>
#include <bit>

namespace opcert {
namespace {

struct RankRange {
  int least;
  int most;
};

RankRange usual_ranks(ShapeClass shape_class) {
  switch (shape_class) {
    case ShapeClass::rank1: return {1, 1};
    case ShapeClass::rank2: return {2, 2};
    case ShapeClass::rank3: return {3, 3};
    case ShapeClass::rank4: return {4, 4};
    case ShapeClass::rank5: return {5, 5};
    case ShapeClass::rank6: return {6, 6};
    case ShapeClass::rank7: return {7, 7};
    case ShapeClass::rank8: return {8, 8};
    case ShapeClass::zero_dim: return {0, 0};
    case ShapeClass::square:
    case ShapeClass::unit_other:
    case ShapeClass::medium_other:
    case ShapeClass::tiles:
    case ShapeClass::empty_other: return {2, 4};
    case ShapeClass::past_1024_other:
    case ShapeClass::past_65535_other: return {2, 3};
    case ShapeClass::aligned:
    case ShapeClass::past_1024_axis:
    case ShapeClass::past_65535_axis: return {1, 3};
    case ShapeClass::unit_axis:
    case ShapeClass::medium_axis:
    case ShapeClass::one_element:
    case ShapeClass::empty_axis: break;
  }
  return {1, 4};
}

std::optional<int> draw_rank(ShapeClass shape_class, AxisPlace place, std::uint32_t ranks,
                             Random& random) {
  const RankRange usual = usual_ranks(shape_class);
  const int needed = std::array{2, 3, 0}[static_cast<int>(place)];
  Dims choices;
  for (int rank = std::max(usual.least, std::min(needed, usual.most)); rank <= usual.most; ++rank) {
    if ((ranks >> rank & 1U) != 0) choices.push_back(rank);
  }
  if (!choices.empty()) return random.pick(choices);
  // A domain of high ranks alone still gets every geometry that does not name a rank.
  const std::uint32_t higher = ranks >> usual.least << usual.least;
  if (usual.least == usual.most || higher == 0) return std::nullopt;
  return std::countr_zero(higher);
}

int draw_axis(AxisPlace place, int rank, Random& random) {
  if (place == AxisPlace::first || rank < 2) return 0;
  if (place == AxisPlace::last) return rank - 1;
  return rank == 2 ? random.below(2) : 1 + random.below(rank - 2);
}

// Extents that differ from each other, as far as a small tensor allows, so that mixing up two dims
// shows.
Dims small_extents(int rank, Random& random) {
  Dims extents = rank <= 4 ? Dims{2, 3, 4, 5, 6, 7} : Dims{2, 3, 2, 3, 2, 2, 2, 2};
  if (rank == 1) return {random.between(2, 17)};
  if (rank <= 4) random.shuffle(extents);
  while (extents.size() > rank) extents.erase(extents.size() - 1);
  if (rank > 4) random.shuffle(extents);
  return extents;
}

// Beside a long dim: a few rows, and now and then one.
Dims few_rows(int rank, std::int64_t most, Random& random) {
  Dims extents = Dims::filled(rank, 1);
  for (std::int64_t& extent : extents) extent = random.chance(0.2) ? 1 : random.between(2, most);
  return extents;
}

Dims aligned_extents(int rank, Random& random) {
  Dims extents = few_rows(rank, 3, random);
  for (int dim = std::max(rank - 3, 0); dim < rank; ++dim) {
    if (dim < rank - 2 && random.chance(0.7)) continue;
    extents[dim] = 16 * (rank == 1 ? random.pick({1, 2, 4, 8, 16, 48, 64, 256})
                                   : random.pick({1, 1, 2, 3, 4}));
  }
  return extents;
}

}  // namespace

std::int64_t draw_extent(int least, int most, Random& random) {
  const std::int64_t power = std::int64_t{1} << random.between(least, most);
  const int which = random.below(4);
  return which < 3 ? power - 1 + which : random.between(power, 2 * power - 1) | 1;
}

AxisPlace place_of(int axis, int rank) {
  if (axis >= rank - 1) return AxisPlace::last;
  return axis == 0 ? AxisPlace::first : AxisPlace::middle;
}

std::optional<ShapeAndAxis> draw_shape(ShapeClass shape_class, AxisPlace place, std::uint32_t ranks,
                                       Random& random) {
  const std::optional<int> drawn_rank = draw_rank(shape_class, place, ranks, random);
  if (!drawn_rank) return std::nullopt;
  const int rank = *drawn_rank;
  const int axis = draw_axis(place, rank, random);
  const int other = rank < 2 ? axis : (axis + 1 + random.below(rank - 1)) % rank;
  Dims shape = small_extents(rank, random);
  const auto lengthen = [&](int dim, std::int64_t extent) {
    shape = few_rows(rank, extent > 60000 ? 2 : extent > 300 || rank > 3 ? 3 : 5, random);
    shape[dim] = extent;
  };
  switch (shape_class) {
    case ShapeClass::square:
      shape = Dims::filled(rank, random.between(2, rank == 2 ? 9 : 4));
      break;
    case ShapeClass::unit_axis: shape[axis] = 1; break;
    case ShapeClass::unit_other:
      for (int dim = 0; dim < rank; ++dim) {
        if (dim == other || (dim != axis && random.chance(0.25))) shape[dim] = 1;
      }
      break;
    case ShapeClass::aligned: shape = aligned_extents(rank, random); break;
    case ShapeClass::medium_axis: lengthen(axis, draw_extent(4, 9, random)); break;
    case ShapeClass::medium_other: lengthen(other, draw_extent(4, 9, random)); break;
    case ShapeClass::tiles:
      shape = few_rows(rank, 2, random);
      shape[axis] = draw_extent(5, 6, random);
      shape[other] = draw_extent(5, 5, random);
      if (random.chance(0.5)) std::swap(shape[axis], shape[other]);
      break;
    case ShapeClass::one_element: shape = Dims::filled(rank, 1); break;
    case ShapeClass::empty_axis:
      shape[axis] = 0;
      if (random.chance(0.15)) shape[other] = 0;
      break;
    case ShapeClass::empty_other: shape[other] = 0; break;
    case ShapeClass::past_1024_axis: lengthen(axis, draw_extent(10, 11, random) + 2); break;
    case ShapeClass::past_1024_other: lengthen(other, draw_extent(10, 11, random) + 2); break;
    case ShapeClass::past_65535_axis: lengthen(axis, 65536 + random.pick({1, 16, 35})); break;
    case ShapeClass::past_65535_other: lengthen(other, 65536 + random.pick({1, 16, 35})); break;
    default: break;
  }
  return ShapeAndAxis{shape, axis};
}

ShapeAndAxis draw_small_shape(AxisPlace place, std::uint32_t ranks, Random& random) {
  const std::uint32_t up_to_3 = ranks & 0xfU;
  const int rank =
      up_to_3 != 0 ? static_cast<int>(std::bit_width(up_to_3)) - 1 : std::countr_zero(ranks);
  Dims shape = Dims::filled(rank, 1);
  for (std::int64_t& extent : shape) extent = random.between(1, 8);
  return {shape, draw_axis(place, rank, random)};
}

}  // namespace opcert
