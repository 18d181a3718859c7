// Orders, turns and merges the dims of a Loop.
#include <opcert/kernels/core/loop.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

namespace opcert::kernels {
namespace {

// Below 2^31, with room for the threads of a last block or tile that lie past the end.
constexpr std::int64_t limit_32 = (std::int64_t{1} << 31) - (1 << 16);

// The dims that matter, from the smallest stride to the largest.
Dims inner_to_outer(const View& view) {
  Dims order;
  for (int dim = view.rank() - 1; dim >= 0; --dim) {
    if (view.shape[dim] == 1) continue;
    int place = order.size();
    while (place > 0 && std::abs(view.strides[order[place - 1]]) > std::abs(view.strides[dim])) {
      --place;
    }
    order.insert(place, dim);
  }
  return order;
}

}  // namespace

Loop Loop::over(std::span<const View> views) {
  Loop loop;
  loop.operands = static_cast<int>(views.size());
  for (int i = 0; i < loop.operands; ++i) {
    loop.data[i] = views[i].data;
    loop.sizes[i] = size_of(views[i].dtype);
  }
  for (const std::int64_t dim : inner_to_outer(views[0])) {
    const std::int64_t extent = views[0].shape[dim];
    const int sign = views[0].strides[dim] < 0 ? -1 : 1;
    bool merges = loop.rank() > 0;
    for (int i = 0; i < loop.operands; ++i) {
      const std::int64_t stride = views[i].strides[dim];
      if (sign < 0) loop.data[i] += (extent - 1) * stride * loop.sizes[i];
      merges = merges && sign * stride == loop.strides[i].back() * loop.shape.back();
    }
    if (merges) {
      loop.shape.back() *= extent;
      continue;
    }
    loop.shape.push_back(extent);
    for (int i = 0; i < loop.operands; ++i) loop.strides[i].push_back(sign * views[i].strides[dim]);
  }
  if (loop.rank() == 0) {
    loop.shape.push_back(1);
    for (int i = 0; i < loop.operands; ++i) loop.strides[i].push_back(1);
  }
  return loop;
}

bool Loop::fits_32_bits() const {
  if (numel() > limit_32) return false;
  for (int i = 0; i < operands; ++i) {
    std::int64_t reach = 0;
    for (int dim = 0; dim < rank(); ++dim) reach += (shape[dim] - 1) * std::abs(strides[i][dim]);
    if (reach > limit_32) return false;
  }
  return true;
}

void Loop::swap_dims(int a, int b) {
  std::swap(shape[a], shape[b]);
  for (int i = 0; i < operands; ++i) std::swap(strides[i][a], strides[i][b]);
}

Divider Divider::by(std::int64_t divisor) {
  const auto d = static_cast<std::uint64_t>(divisor);
  const auto shift = static_cast<unsigned>(std::bit_width(d - 1));
  const std::uint64_t multiplier = (((std::uint64_t{1} << shift) - d) << 32U) / d + 1;
  return {static_cast<unsigned>(d), static_cast<unsigned>(multiplier), shift};
}

Nest Nest::of(const Loop& loop, int first) {
  Nest nest{.rank = loop.rank() - first};
  for (int dim = 0; dim < nest.rank; ++dim) {
    nest.dims[dim].extent = Divider::by(loop.shape[first + dim]);
    for (int i = 0; i < loop.operands; ++i) {
      nest.dims[dim].strides[i] = static_cast<int>(loop.strides[i][first + dim]);
    }
  }
  return nest;
}

}  // namespace opcert::kernels
