#include <opcert/specs/plan/dispatch.h>

namespace opcert {

CaseRequests unit_dim_patterns(const CaseSpace& space, bool once, Random& random) {
  constexpr int most_patterns = 32;
  CaseRequests requests;
  for (int rank = 2; rank <= max_rank; ++rank) {
    if (!has_rank(space, rank)) continue;
    const int patterns = 1 << rank;
    const int count = patterns <= most_patterns ? patterns : once ? 4 : 16;
    for (int i = 1; i < count; ++i) {
      const int pattern = count == patterns ? i : random.below(patterns);
      Dims shape = Dims::filled(rank, 1);
      for (int dim = 0; dim < rank; ++dim) {
        if ((pattern >> dim & 1) == 0) shape[dim] = random.between(2, rank > 5 ? 3 : 5);
      }
      const int axes = once || !space.op().has_axis ? 1 : rank;
      for (int axis = 0; axis < axes; ++axis) {
        requests.push_back(
            shaped({.plain_share = 0.8}, shape, axes == 1 ? random.below(rank) : axis));
      }
    }
  }
  return requests;
}

CaseRequests unit_axis_strides(const CaseSpace& space) {
  CaseRequests requests;
  const bool has_list = !space.levels(Factor::count).empty();
  if (!space.op().has_axis && !has_list) return requests;
  CaseRequest call = plain_request.with(Factor::variant, 0);
  call.count = 1;
  for (const Factor operand : {Factor::first_layout, Factor::out_layout}) {
    if (!offers(space, operand, LayoutClass::unit_dim_strides)) continue;
    for (const int dtype : tuned_dtypes(space)) {
      const CaseRequest strided =
          call.with(Factor::dtype, dtype).with(operand, LayoutClass::unit_dim_strides);
      for (const Dims& shape : {Dims{1, 1}, Dims{3, 1}, Dims{1, 3}, Dims{2, 1, 3}}) {
        for (int axis = 0; axis < shape.size() && has_rank(space, shape.size()); ++axis) {
          // Each draws one of several strides.
          if (shape[axis] == 1) requests.insert(requests.end(), 3, shaped(strided, shape, axis));
        }
      }
    }
  }
  return requests;
}

CaseRequests model_widths(const CaseSpace& space, Random& random) {
  CaseRequests requests;
  const OpSpec& op = space.op();
  if (!has_own_paths(op) || op.is_product()) return requests;
  const auto add = [&](const CaseRequest& request, std::int64_t width) {
    requests.push_back(padded_to_rank(space, request, {random.between(2, 3), width}));
  };
  for (std::int64_t power = 32; power <= 2048; power *= 2) {
    for (const int factor : {3, 5, 7}) {
      for (const int dtype : tuned_dtypes(space)) {
        const CaseRequest typed = plain_request.with(Factor::dtype, dtype);
        add(revealing(space, typed.with(Factor::variant, 0)), factor * power);
        add(typed, factor * power);
        // Wider rows need a mean that is farther out; see far_means.
        if (op.accumulates && dtype == static_cast<int>(f32) && factor * power <= 2560) {
          add(typed.with(Factor::data_class, DataClass::large_mean), factor * power);
        }
      }
    }
  }
  return requests;
}

CaseRequests whole_tile_products(const CaseSpace& space, Random& random) {
  CaseRequests requests;
  if (!space.op().is_product()) return requests;
  for (const int dtype : tuned_dtypes(space)) {
    const auto add = [&](Dims extents) {
      while (extents.size() < space.op().least_rank) extents.insert(0, 1);
      const CaseRequest request = revealing(space, plain_request.with(Factor::dtype, dtype));
      requests.push_back(shaped(request.with(Factor::variant, 0), extents, extents.size() - 1));
    };
    // A pipeline of stages has its own code for few steps, and for those that are left over.
    for (std::int64_t depth = 32; depth <= 2304; depth += depth < 512 ? 32 : 64) {
      add({random.pick({16, 32, 64}), random.pick({16, 32, 64}), depth});
    }
    for (const int depth : {32, 64, 96, 192, 320}) add({128, 128, depth});
    for (const int depth : {32, 64, 192}) add({256, 256, depth});
    add({16, 16, 32768 + 64 * random.between(1, 3)});
    add({17, 16, 65537 + random.below(63)});
  }
  return requests;
}

CaseRequests large_planes(const CaseSpace& space, Random& random) {
  CaseRequests requests;
  const OpSpec& op = space.op();
  const std::vector<int> tuned = tuned_dtypes(space);
  if (!has_own_paths(op) || op.is_product() || tuned.empty()) return requests;
  const auto call = [&](int variant, int dtype) {
    return revealing(space,
                     plain_request.with(Factor::variant, variant).with(Factor::dtype, dtype));
  };
  for (const int variant : space.levels(Factor::variant)) {
    for (const Dims& shape : {Dims{1, 2, 257, 256}, Dims{1, 1, 2, 256, 257}}) {
      if (!has_rank(space, shape.size())) continue;
      const int axis = shape.size() - 1 - random.below(3);
      requests.push_back(shaped(call(variant, random.pick(tuned)), shape, axis));
    }
  }
  if (op.has_axis || op.accumulates) {
    requests.push_back(padded_to_rank(space, call(0, tuned.back()), {2, (1 << 20) + 35}));
  }
  return requests;
}

}  // namespace opcert
