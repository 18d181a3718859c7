#include <opcert/specs/generate/sizes.h>

#include <opcert/specs/generate/arrangements.h>
#include <opcert/specs/generate/flavours.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace opcert {
namespace {

// `length` on or off the axis, which is as often the last dim as any other.
Sketch swept(const CaseSpace& space, const Sketch& sketch, std::int64_t length, bool on_axis,
             Random& random) {
  const int rank = nearest_rank(space, length < 5000 && random.chance(0.25) ? 3 : 2);
  if (rank == 0) return shaped(sketch, {}, 0);
  Dims shape = Dims::filled(rank, 2);
  if (length < 5000) shape[random.below(rank)] = 3;
  const int last = rank - 1;
  int axis = random.chance(0.6) ? last : random.below(rank);
  int dim = on_axis || rank == 1 ? axis : (axis + 1 + random.below(last)) % rank;
  if (!space.op().has_axis) dim = axis;
  shape[dim] = length;
  return shaped(sketch, shape, axis);
}

// The widest types last; ties go to floats.
DType smallest_dtype(const CaseSpace& space, int least_size) {
  auto best = static_cast<DType>(space.levels(Factor::dtype).back());
  for (const DType dtype : {f32, i32, f16, bf16, i16, i8, u8}) {
    if (!offers(space, Factor::dtype, dtype) || size_of(dtype) < least_size) continue;
    if (size_of(dtype) < size_of(best)) best = dtype;
  }
  return best;
}

Sketch with_elements(const CaseSpace& space, Sketch sketch, double elements, int wanted_rank) {
  const int rank = std::max(nearest_rank(space, wanted_rank), 1);
  auto extent = static_cast<std::int64_t>(rank == 1 ? elements : std::pow(elements, 1.0 / rank));
  const auto even = [&] { return Dims::filled(rank, extent); };
  // Whole steps make the result the same with every math library.
  extent = extent / 16 * 16;
  while (static_cast<double>(even().product()) < elements * 1.001)
    extent += rank == 1 ? extent / 512 : 1;
  Dims shape = even();
  if (space.op().is_product()) {
    // The result is the large tensor, so that the work stays in proportion to it.
    extent = static_cast<std::int64_t>(std::sqrt(elements)) / 16 * 16 + 67;
    shape = Dims::filled(rank, 1);
    shape[rank - 3] = shape[rank - 2] = extent;
    shape[rank - 1] = 2;
  }
  if (!space.levels(Factor::count).empty()) {
    sketch.count = 2;
    shape[0] = shape[0] / 2 + 1;
  }
  // The first variant is the op's plainest use.
  return shaped(sketch.with(Factor::variant, 0), shape, rank - 1);
}

}  // namespace

Sketches long_rows(const CaseSpace& space, std::int64_t length, bool once, Random& random) {
  Sketches sketches;
  // Along its axis, any other op moves values without looking at them.
  if (!space.op().accumulates && space.op().family != "order") return sketches;
  const auto add = [&](const Sketch& sketch) {
    sketches.push_back(swept(space, sketch, length + random.below(length / 8), true, random));
  };
  for (const int level : space.levels(Factor::flavour)) {
    const auto flavour = static_cast<Flavour>(level);
    const Sketch data = plain_sketch.with(Factor::flavour, flavour);
    Sketches placed{data};
    if (has_position(flavour)) {
      placed.clear();
      for (const int at : space.levels(Factor::position)) {
        placed.push_back(data.with(Factor::position, at));
      }
    }
    if (once) {
      for (const Sketch& sketch : placed) add(sketch.with(Factor::variant, 0));
      continue;
    }
    for (const int dtype : space.levels(Factor::dtype)) {
      if (!suits(static_cast<DType>(dtype), flavour)) continue;
      for (const Sketch& sketch : placed) add(sketch.with(Factor::dtype, dtype));
    }
    for (const int variant : space.levels(Factor::variant))
      add(data.with(Factor::variant, variant));
  }
  return sketches;
}

Sketches size_sweep(const CaseSpace& space, int least, int most, Random& random) {
  Sketches sketches;
  for (int exponent = least; exponent <= most; ++exponent) {
    const std::int64_t power = std::int64_t{1} << exponent;
    for (const int dtype : space.levels(Factor::dtype)) {
      const std::int64_t odd = random.between(power / 2 + 2, power - 2) | 1;
      for (const std::int64_t length : {odd, power - 1, power, power + 1}) {
        const auto calm = [&] {
          const Sketch sketch = telling(space, plain_sketch.with(Factor::dtype, dtype));
          // Tails are where kernels read too far.
          return random.chance(0.2) ? sketch.with(Factor::execution, Execution::edge_end) : sketch;
        };
        // Alone, the length is also the element count, which is all that a flat kernel sees.
        const bool has_axis = space.op().has_axis;
        if (has_rank(space, 1) && (exponent <= 12 || !has_axis)) {
          sketches.push_back(shaped(calm(), {length}, 0));
        }
        for (const bool on_axis : {true, false}) {
          if (on_axis || has_axis || exponent <= 12) {
            sketches.push_back(swept(space, calm(), length, on_axis, random));
          }
          // Exact data hides partial sums that are kept in too narrow a type.
          if (space.op().accumulates && on_axis && length >= power &&
              is_floating(static_cast<DType>(dtype))) {
            const Flavour flavour = length == power ? Flavour::positive : Flavour::friendly;
            sketches.push_back(
                swept(space, calm().with(Factor::flavour, flavour), length, true, random));
          }
          if (exponent > 12) continue;
          const Sketch mixed = Sketch{.calm = 0.6}.with(Factor::dtype, dtype);
          sketches.push_back(swept(space, mixed, length, on_axis, random));
        }
      }
    }
  }
  return sketches;
}

Sketches launch_limits(const CaseSpace& space) {
  Sketches sketches;
  const auto add = [&](const Dims& shape) {
    for (int axis = 0; axis < (space.op().has_axis ? shape.size() : 1); ++axis) {
      const Sketch sketch = shaped(telling(space, plain_sketch), shape, axis);
      sketches.push_back(sketch);
      // Dims that cannot be merged keep their own place in the grid.
      if (shape.size() > 1)
        sketches.push_back(sketch.with(Factor::first_layout, Arrangement::padded_all));
    }
  };
  for (int rank = 1; rank <= 4; ++rank) {
    if (!has_rank(space, rank)) continue;
    for (int dim = 0; dim < rank; ++dim) {
      // Per limit: the extent of one dim, of two together and of three.
      for (const Dims& extents : {Dims{1027, 35, 11}, Dims{65539, 259, 41}}) {
        for (int together = 1; together <= 3 && dim + together <= rank; ++together) {
          Dims shape = Dims::filled(rank, extents[0] > 60000 && rank > 2 ? 1 : 2);
          shape[(dim + together) % rank] = 2;
          for (int i = 0; i < together; ++i) shape[dim + i] = extents[together - 1] + i;
          add(shape);
        }
      }
    }
  }
  for (const Dims& shape : {Dims{1031, 1033}, Dims{1024, 2048}}) {
    if (has_rank(space, shape.size())) add(shape);
  }
  // More than a full GPU takes in one sweep; in place, where an element that is done twice shows.
  Sketch sweep = telling(space, plain_sketch);
  if (offers(space, Factor::form, CallForm::inplace)) {
    sweep = sweep.with(Factor::form, CallForm::inplace).with(Factor::variant, 0);
  }
  if (has_rank(space, 1)) sketches.push_back(shaped(sweep, {1200007}, 0));
  return sketches;
}

Sketches product_tiles(const CaseSpace& space, Random& random) {
  Sketches sketches;
  if (!space.op().is_product()) return sketches;
  const auto add = [&](const Sketch& sketch, Dims extents) {
    random.shuffle(extents);
    while (extents.size() < space.op().least_rank) extents.insert(0, 2);
    sketches.push_back(shaped(sketch, extents, extents.size() - 1));
  };
  for (const int dtype : space.levels(Factor::dtype)) {
    const Sketch sketch = plain_sketch.with(Factor::dtype, dtype);
    add(telling(space, sketch), {129, 131, 135});
    if (!is_floating(static_cast<DType>(dtype))) continue;
    add(sketch, {128, 128, 256});
    add(telling(space, sketch), {257, 264, 272});
    for (const Factor operand : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
      if (!offers(space, operand, Arrangement::transposed)) continue;
      add(telling(space, sketch.with(operand, Arrangement::transposed)), {130, 136, 144});
    }
  }
  // Blocks are often dealt out in groups of eight rows of tiles, and the last group is short.
  Dims many_tiles{1157, 261, 9};
  while (many_tiles.size() < space.op().least_rank) many_tiles.insert(0, 1);
  sketches.push_back(shaped(plain_sketch, many_tiles, many_tiles.size() - 1));
  return sketches;
}

Sketches list_lengths(const CaseSpace& space, int least, int most) {
  Sketches sketches;
  if (space.levels(Factor::count).empty()) return sketches;
  for (int count = least; count <= most; ++count) {
    const auto near = [&](int step) { return std::has_single_bit(0U + count + step); };
    if (count > 10 && !near(-1) && (count > 300 || (!near(0) && !near(1)))) continue;
    for (const double calm : {1.0, 1.0, 0.5, 0.5}) {
      const Sketch sketch{.calm = calm, .count = count};
      const Sketch tiny = padded_to_rank(space, sketch, {2, 3});
      sketches.push_back(count > 70 ? tiny.with(Factor::execution, Execution::plain) : sketch);
    }
  }
  return sketches;
}

Sketches large_cases(const CaseSpace& space) {
  Sketches sketches;
  if (space.levels(Factor::dtype).empty()) return sketches;
  const Sketch narrow = plain_sketch.with(Factor::dtype, smallest_dtype(space, 2));
  for (const Factor operand : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
    if (space.levels(operand).empty()) continue;
    for (const Arrangement far :
         {Arrangement::span_past_31_bits, Arrangement::stride_past_32_bits}) {
      if (!admits(space.domain(), far)) continue;
      for (const Dims& shape : {Dims{3, 5}, Dims{2, 3}, Dims{3, 64}}) {
        sketches.push_back(padded_to_rank(space, narrow.with(operand, far), shape));
      }
    }
  }
  sketches.push_back(
      padded_to_rank(space, narrow.with(Factor::offsets, Offsets::past_32_bits), {3, 5}));

  const Sketch word = telling(space, plain_sketch.with(Factor::dtype, smallest_dtype(space, 4)));
  const Sketch half = telling(space, narrow);
  const Sketch byte = telling(space, plain_sketch.with(Factor::dtype, smallest_dtype(space, 1)));
  const auto strided = [](const Sketch& sketch, Arrangement arrangement) {
    return sketch.with(Factor::first_layout, arrangement);
  };
  sketches.push_back(with_elements(space, word, 0x1p29, 2));
  sketches.push_back(with_elements(space, half, 0x1p31, 3));
  sketches.push_back(with_elements(space, strided(half, Arrangement::transposed), 0x1p31, 3));
  sketches.push_back(with_elements(space, strided(byte, Arrangement::padded_all), 0x1p31, 3));
  sketches.push_back(with_elements(space, byte, 0x1p31, 1));
  sketches.push_back(with_elements(space, byte, 0x1p32, 3));
  return sketches;
}

}  // namespace opcert
