#include <opcert/specs/plan/sizes.h>

#include <opcert/specs/generate/data_classes.h>
#include <opcert/specs/generate/layout_classes.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace opcert {
namespace {

// `length` on or off the axis, which is as often the last dim as any other.
CaseRequest swept(const CaseSpace& space, const CaseRequest& request, std::int64_t length,
                  bool on_axis, Random& random) {
  const int rank = nearest_rank(space, length < 5000 && random.chance(0.25) ? 3 : 2);
  if (rank == 0) return shaped(request, {}, 0);
  Dims shape = Dims::filled(rank, 2);
  if (length < 5000) shape[random.below(rank)] = 3;
  const int last = rank - 1;
  int axis = random.chance(0.6) ? last : random.below(rank);
  int dim = on_axis || rank == 1 ? axis : (axis + 1 + random.below(last)) % rank;
  if (!space.op().has_axis) dim = axis;
  shape[dim] = length;
  return shaped(request, shape, axis);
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

CaseRequest with_elements(const CaseSpace& space, CaseRequest request, double elements,
                          int wanted_rank) {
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
    request.count = 2;
    shape[0] = shape[0] / 2 + 1;
  }
  // The first variant is the op's plainest use.
  return shaped(request.with(Factor::variant, 0), shape, rank - 1);
}

}  // namespace

CaseRequests long_rows(const CaseSpace& space, std::int64_t length, bool once, Random& random) {
  CaseRequests requests;
  // Along its axis, any other op moves values without looking at them.
  if (!space.op().accumulates && space.op().family != "order") return requests;
  const auto add = [&](const CaseRequest& request) {
    requests.push_back(swept(space, request, length + random.below(length / 8), true, random));
  };
  for (const int level : space.levels(Factor::data_class)) {
    const auto data_class = static_cast<DataClass>(level);
    const CaseRequest data = plain_request.with(Factor::data_class, data_class);
    CaseRequests placed{data};
    if (has_position(data_class)) {
      placed.clear();
      for (const int at : space.levels(Factor::position)) {
        placed.push_back(data.with(Factor::position, at));
      }
    }
    if (once) {
      for (const CaseRequest& request : placed) add(request.with(Factor::variant, 0));
      continue;
    }
    for (const int dtype : space.levels(Factor::dtype)) {
      if (!suits(static_cast<DType>(dtype), data_class)) continue;
      for (const CaseRequest& request : placed) add(request.with(Factor::dtype, dtype));
    }
    for (const int variant : space.levels(Factor::variant))
      add(data.with(Factor::variant, variant));
  }
  return requests;
}

CaseRequests far_means(const CaseSpace& space, bool few) {
  CaseRequests requests;
  if (std::ranges::count(space.op().params, RevealingData::peaks, &Param::revealing) == 0 ||
      !offers(space, Factor::dtype, f32)) {
    return requests;
  }
  const CaseRequest far =
      plain_request.with(Factor::dtype, f32).with(Factor::data_class, DataClass::far_mean);
  // What is left of such a variance is as often too high, which the bound cannot tell. So there are
  // several rows, and each length comes with more than one mean.
  const auto add = [&](int variant, std::int64_t length) {
    const CaseRequest rows = padded_to_rank(space, far.with(Factor::variant, variant), {4, length});
    requests.insert(requests.end(), few && length > 20000 ? 1 : 2, rows);
    if (few || !space.op().has_axis || !has_rank(space, 2)) return;
    requests.push_back(shaped(rows, {length, 4}, 0));
  };
  for (const int variant : space.levels(Factor::variant)) add(variant, few ? 8192 : 17001);
  for (const std::int64_t length :
       few ? Dims{2051, 4096, 16411, 65552} : Dims{3072, 5120, 8209, 12288, 32768, 40009, 70001}) {
    add(0, length);
  }
  return requests;
}

CaseRequests size_sweep(const CaseSpace& space, int least, int most, Random& random) {
  CaseRequests requests;
  for (int exponent = least; exponent <= most; ++exponent) {
    const std::int64_t power = std::int64_t{1} << exponent;
    for (const int dtype : space.levels(Factor::dtype)) {
      const std::int64_t odd = random.between(power / 2 + 2, power - 2) | 1;
      for (const std::int64_t length : {odd, power - 1, power, power + 1}) {
        const auto plain_share = [&] {
          const CaseRequest request = revealing(space, plain_request.with(Factor::dtype, dtype));
          // Tails are where kernels read too far.
          return random.chance(0.2) ? request.with(Factor::execution, Execution::edge_end)
                                    : request;
        };
        // Alone, the length is also the element count, which is all that a flat kernel sees.
        const bool has_axis = space.op().has_axis;
        if (has_rank(space, 1) && (exponent <= 12 || !has_axis)) {
          requests.push_back(shaped(plain_share(), {length}, 0));
        }
        for (const bool on_axis : {true, false}) {
          if (on_axis || has_axis || exponent <= 12) {
            requests.push_back(swept(space, plain_share(), length, on_axis, random));
          }
          // Exact data hides partial sums that are kept in too narrow a type.
          if (space.op().accumulates && on_axis && length >= power &&
              is_floating(static_cast<DType>(dtype))) {
            const DataClass data_class =
                length == power ? DataClass::positive : DataClass::friendly;
            requests.push_back(swept(space, plain_share().with(Factor::data_class, data_class),
                                     length, true, random));
          }
          if (exponent > 12) continue;
          const CaseRequest mixed = CaseRequest{.plain_share = 0.6}.with(Factor::dtype, dtype);
          requests.push_back(swept(space, mixed, length, on_axis, random));
        }
      }
    }
  }
  return requests;
}

CaseRequests launch_limits(const CaseSpace& space) {
  CaseRequests requests;
  const auto add = [&](const Dims& shape) {
    for (int axis = 0; axis < (space.op().has_axis ? shape.size() : 1); ++axis) {
      const CaseRequest request = shaped(revealing(space, plain_request), shape, axis);
      requests.push_back(request);
      // Dims that cannot be merged keep their own place in the grid.
      if (shape.size() > 1)
        requests.push_back(request.with(Factor::first_layout, LayoutClass::padded_all));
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
  CaseRequest sweep = revealing(space, plain_request);
  if (offers(space, Factor::form, CallForm::inplace)) {
    sweep = sweep.with(Factor::form, CallForm::inplace).with(Factor::variant, 0);
  }
  if (has_rank(space, 1)) requests.push_back(shaped(sweep, {1200007}, 0));
  return requests;
}

CaseRequests product_tiles(const CaseSpace& space, Random& random) {
  CaseRequests requests;
  if (!space.op().is_product()) return requests;
  const auto add = [&](const CaseRequest& request, Dims extents) {
    random.shuffle(extents);
    while (extents.size() < space.op().least_rank) extents.insert(0, 2);
    requests.push_back(shaped(request, extents, extents.size() - 1));
  };
  for (const int dtype : space.levels(Factor::dtype)) {
    const CaseRequest request = plain_request.with(Factor::dtype, dtype);
    add(revealing(space, request), {129, 131, 135});
    if (!is_floating(static_cast<DType>(dtype))) continue;
    add(request, {128, 128, 256});
    add(revealing(space, request), {257, 264, 272});
    for (const Factor operand : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
      if (!offers(space, operand, LayoutClass::transposed)) continue;
      add(revealing(space, request.with(operand, LayoutClass::transposed)), {130, 136, 144});
    }
  }
  // Blocks are often dealt out in groups of eight rows of tiles, and the last group is short.
  Dims many_tiles{1157, 261, 9};
  while (many_tiles.size() < space.op().least_rank) many_tiles.insert(0, 1);
  requests.push_back(shaped(plain_request, many_tiles, many_tiles.size() - 1));
  return requests;
}

CaseRequests list_lengths(const CaseSpace& space, int least, int most) {
  CaseRequests requests;
  if (space.levels(Factor::count).empty()) return requests;
  for (int count = least; count <= most; ++count) {
    const auto near = [&](int step) { return std::has_single_bit(0U + count + step); };
    if (count > 10 && !near(-1) && (count > 300 || (!near(0) && !near(1)))) continue;
    for (const double plain_share : {1.0, 1.0, 0.5, 0.5}) {
      const CaseRequest request{.plain_share = plain_share, .count = count};
      const CaseRequest tiny = padded_to_rank(space, request, {2, 3});
      requests.push_back(count > 70 ? tiny.with(Factor::execution, Execution::plain) : request);
    }
  }
  return requests;
}

CaseRequests large_cases(const CaseSpace& space) {
  CaseRequests requests;
  if (space.levels(Factor::dtype).empty()) return requests;
  const CaseRequest narrow = plain_request.with(Factor::dtype, smallest_dtype(space, 2));
  for (const Factor operand : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
    if (space.levels(operand).empty()) continue;
    for (const LayoutClass far :
         {LayoutClass::span_past_31_bits, LayoutClass::stride_past_32_bits}) {
      if (!admits(space.domain(), far)) continue;
      for (const Dims& shape : {Dims{3, 5}, Dims{2, 3}, Dims{3, 64}}) {
        requests.push_back(padded_to_rank(space, narrow.with(operand, far), shape));
      }
    }
  }
  requests.push_back(
      padded_to_rank(space, narrow.with(Factor::offsets, Offsets::past_32_bits), {3, 5}));

  const CaseRequest word =
      revealing(space, plain_request.with(Factor::dtype, smallest_dtype(space, 4)));
  const CaseRequest half = revealing(space, narrow);
  const CaseRequest byte =
      revealing(space, plain_request.with(Factor::dtype, smallest_dtype(space, 1)));
  const auto strided = [](const CaseRequest& request, LayoutClass layout_class) {
    return request.with(Factor::first_layout, layout_class);
  };
  requests.push_back(with_elements(space, word, 0x1p29, 2));
  requests.push_back(with_elements(space, half, 0x1p31, 3));
  requests.push_back(with_elements(space, strided(half, LayoutClass::transposed), 0x1p31, 3));
  requests.push_back(with_elements(space, strided(byte, LayoutClass::padded_all), 0x1p31, 3));
  requests.push_back(with_elements(space, byte, 0x1p31, 1));
  requests.push_back(with_elements(space, byte, 0x1p32, 3));
  return requests;
}

}  // namespace opcert
