#include <opcert/specs/ops/scaling.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr std::int64_t tile_parts = 4;

std::int64_t blocks_in(std::int64_t extent, std::int64_t size) {
  return (extent + size - 1) / size;
}

std::int64_t swizzled_at(std::int64_t line, std::int64_t part, std::int64_t parts) {
  const std::int64_t tile =
      line / Scaling::block * blocks_in(parts, tile_parts) + part / tile_parts;
  return tile * Scaling::block * tile_parts + line % 32 * 16 +
         line % Scaling::block / 32 * tile_parts + part % tile_parts;
}

}  // namespace

std::optional<Scaling> Scaling::of(std::int64_t m, std::int64_t k, std::int64_t n, DType dtype,
                                   const Dims& left, const Dims& right) {
  const auto in_blocks = [&](std::int64_t depth, std::int64_t rows,
                             std::int64_t columns) -> std::optional<Scaling> {
    const Scaling scaling{depth, blocks_in(k, depth), rows, columns, blocks_in(n, columns)};
    const bool fits = left == Dims{blocks_in(m, rows), scaling.parts} &&
                      right == Dims{scaling.parts, scaling.across};
    return fits ? std::optional(scaling) : std::nullopt;
  };
  if (dtype == e8m0) {
    if (const auto plain = in_blocks(mx_block, 1, 1)) return plain;
    if (left.product() != swizzled_size(m, k) || right.product() != swizzled_size(n, k)) {
      return std::nullopt;
    }
    return Scaling{.depth = mx_block, .parts = blocks_in(k, mx_block), .swizzled = true};
  }
  if (dtype != f32) return std::nullopt;
  const std::int64_t all = std::max<std::int64_t>({m, k, n, 1});
  if (left.product() == 1 && right.product() == 1) return Scaling{all, 1, all, all};
  if (left == Dims{m, 1} && right == Dims{1, n}) return Scaling{all, 1, 1, 1, n};
  if (const auto scaling = in_blocks(block, 1, 1)) return scaling;
  if (const auto scaling = in_blocks(block, 1, block)) return scaling;
  return in_blocks(block, block, 1);
}

std::int64_t Scaling::swizzled_size(std::int64_t lines, std::int64_t k) {
  return blocks_in(lines, block) * block * blocks_in(k, mx_block * tile_parts) * tile_parts;
}

std::int64_t Scaling::left_at(std::int64_t row, std::int64_t part) const {
  return swizzled ? swizzled_at(row, part, parts) : row / rows * parts + part;
}

std::int64_t Scaling::right_at(std::int64_t column, std::int64_t part) const {
  return swizzled ? swizzled_at(column, part, parts) : part * across + column / columns;
}

}  // namespace opcert
