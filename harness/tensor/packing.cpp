#include <opcert/harness/tensor/packing.h>

#include <opcert/specs/layout.h>
#include <opcert/specs/strfmt.h>

#include <cstring>
#include <ranges>

namespace opcert::detail {
namespace {

constexpr std::int64_t longest_block = std::int64_t{1} << 30U;

std::int64_t pieces(std::int64_t extent, std::int64_t size) { return (extent + size - 1) / size; }

std::byte lane_of(std::byte element, std::int64_t lane) {
  return element >> (lane % 2 * 4) & std::byte{0xF};
}

}  // namespace

void Packing::add_block(int dim, std::int64_t size) {
  if (size < 1 || size > longest_block) throw Error(strfmt("no block can be {} long", size));
  if (shape_.size() + std::ssize(levels_) >= max_rank) {
    throw Error(
        strfmt("with its blocks, shape [{}] has more than {} dims", to_string(shape_), max_rank));
  }
  levels_.push_back({dim, size});
}

void Packing::add_tile(int dim, std::int64_t size) {
  add_block(dim, size);
  for (Level& outer : levels_ | std::views::reverse | std::views::drop(1)) {
    if (outer.dim != dim) continue;
    if (outer.size % size != 0) {
      throw Error(strfmt("tiles of {} do not fill those of {} in dim {}", size, outer.size, dim));
    }
    outer.size /= size;
    return;
  }
}

Dims Packing::lane_shape() const {
  Dims shape = shape_;
  for (const Level& level : levels_) {
    shape[level.dim] = pieces(shape[level.dim], level.size);
    shape.push_back(level.size);
  }
  if (lanes_ > 1) shape.back() += shape.back() % 2;
  return shape;
}

Dims Packing::stored_shape() const {
  Dims shape = lane_shape();
  if (lanes_ > 1) shape.back() /= 2;
  validate(Layout{shape, Dims::filled(shape.size(), 0)});
  return shape;
}

std::vector<std::int64_t> Packing::sources() const {
  const Dims shape = lane_shape();
  const int rank = shape_.size();
  std::vector<std::int64_t> sources(shape.product());
  for (std::int64_t lane = 0; lane < std::ssize(sources); ++lane) {
    const Dims stored = unravel(lane, shape);
    Dims position(std::span(stored.data(), rank));
    bool inside = true;
    for (int i = 0; i < std::ssize(levels_); ++i) {
      const auto [dim, size] = levels_[i];
      position[dim] = position[dim] * size + stored[rank + i];
      inside = inside && stored[rank + i] < size;
    }
    for (int dim = 0; dim < rank; ++dim) inside = inside && position[dim] < shape_[dim];
    sources[lane] = inside ? ravel(position, shape_) : -1;
  }
  return sources;
}

Array Packing::pack(const Array& logical, const Array& filler) const {
  const std::vector<std::int64_t> from = sources();
  const auto source = [&](std::int64_t lane) {
    return from[lane] < 0 ? filler.data() : logical.at(from[lane]);
  };
  Array stored(logical.dtype(), std::ssize(from) / lanes_);
  for (std::int64_t i = 0; i < stored.size(); ++i) {
    if (lanes_ == 1) {
      std::memcpy(stored.at(i), source(i), size_of(stored.dtype()));
    } else {
      *stored.at(i) = lane_of(*source(2 * i), 0) | lane_of(*source(2 * i + 1), 1) << 4U;
    }
  }
  return stored;
}

Array Packing::unpack(const Array& stored) const {
  const std::vector<std::int64_t> to = sources();
  Array logical(stored.dtype(), shape_.product());
  for (std::int64_t lane = 0; lane < std::ssize(to); ++lane) {
    if (to[lane] < 0) continue;
    if (lanes_ == 1) {
      std::memcpy(logical.at(to[lane]), stored.at(lane), size_of(stored.dtype()));
    } else {
      const std::byte code = lane_of(*stored.at(lane / 2), lane);
      *logical.at(to[lane]) = code | code << 4U;
    }
  }
  return logical;
}

}  // namespace opcert::detail
