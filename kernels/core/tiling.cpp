// Chooses between rows and tiles, and works out their geometry.
#include <opcert/kernels/core/tiling.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace opcert::kernels {
namespace {

// With a shorter side, most of a tile would be empty, and the cache serves rows well enough.
constexpr std::int64_t least_tile_side = 16;
// More would not fit the shared memory that every kernel may have.
constexpr int max_staged = 2;

// A GPU's cache takes much longer to write part of a sector than all of it.
constexpr int sector_bytes = 32;
// More overlap between tiles costs more than half sectors do.
constexpr int most_shear = 8;

int widest_size(const Loop& loop) { return std::ranges::max(loop.sizes); }

// The dim in which an input's elements lie closest together, broadcast dims aside.
int innermost_dim(const Loop& loop, int operand) {
  const Dims& strides = loop.strides[operand];
  int best = 0;
  for (int dim = 1; dim < loop.rank(); ++dim) {
    if (strides[dim] != 0 && std::abs(strides[dim]) < std::abs(strides[best])) best = dim;
  }
  return best;
}

// The dim to tile beside dim 0, or 0 for none.
int transposed_dim(const Loop& loop) {
  if (loop.shape[0] < least_tile_side) return 0;
  for (int operand = 1; operand < loop.operands; ++operand) {
    const int dim = innermost_dim(loop, operand);
    if (dim != 0 && loop.shape[dim] >= least_tile_side) return dim;
  }
  return 0;
}

bool rows_are_vectors(const Loop& loop, int operand, int inner) {
  const int width = run_width(widest_size(loop));
  for (int dim = 0; dim < loop.rank(); ++dim) {
    const std::int64_t stride = loop.strides[operand][dim];
    if (dim == inner ? stride != 1 : stride % width != 0) return false;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(loop.data[operand]);
  return address % static_cast<std::uintptr_t>(width * loop.sizes[operand]) == 0;
}

Tiling with_inner_dims(const Loop& loop, int count) {
  Tiling tiling{.outer = Nest::of(loop, count)};
  for (int dim = 0; dim < count; ++dim) tiling.extents[dim] = static_cast<int>(loop.shape[dim]);
  for (int i = 0; i < loop.operands; ++i) {
    tiling.data[i] = loop.data[i];
    for (int dim = 0; dim < count; ++dim) {
      tiling.strides[i][dim] = static_cast<int>(loop.strides[i][dim]);
    }
  }
  return tiling;
}

Tiling tiles_of(Loop loop, int transposed) {
  unsigned staged = 0;
  for (int i = 1; i < loop.operands && std::popcount(staged) < max_staged; ++i) {
    if (innermost_dim(loop, i) == transposed) staged |= 1U << i;
  }
  loop.swap_dims(1, transposed);
  Tiling tiling = with_inner_dims(loop, 2);
  tiling.staged = staged;
  for (int i = 0; i < loop.operands; ++i) {
    if (rows_are_vectors(loop, i, static_cast<int>((staged >> i) & 1U))) tiling.aligned |= 1U << i;
  }
  const int size = widest_size(loop);
  const int edge = tile_edge(size);
  if ((tiling.aligned & 1U) == 0 && loop.strides[0][0] == 1 && loop.shape[0] >= edge) {
    tiling.shear = std::max(std::min(sector_bytes / size, most_shear), run_width(size));
  }
  const std::array counts{
      ceil_div(loop.shape[0] + std::max(tiling.shear - 1, 0), edge - tiling.shear),
      ceil_div(loop.shape[1], edge)};
  tiling.total = static_cast<unsigned>(loop.shape.product(2, loop.rank()));
  for (int dim = 0; dim < 2; ++dim) {
    tiling.counts[dim] = Divider::by(counts[dim]);
    tiling.total *= tiling.counts[dim].divisor;
  }
  tiling.shared_bytes = std::popcount(staged) * edge * tile_pitch(size) * size;
  return tiling;
}

}  // namespace

Tiling Tiling::rows_of(const Loop& loop) {
  Tiling tiling = with_inner_dims(loop, 1);
  const std::int64_t width = run_width(widest_size(loop));
  // Peeling costs a run in each row, which a short row does not earn back.
  if (loop.strides[0][0] == 1 && loop.shape[0] >= 4 * width && !rows_are_vectors(loop, 0, 0)) {
    tiling.peel = static_cast<unsigned>(width - 1);
  }
  bool vectors = true;
  for (int i = 0; i < loop.operands; ++i) {
    vectors = vectors && (loop.data[i] == nullptr || rows_are_vectors(loop, i, 0));
  }
  if (vectors) tiling.vector_runs = static_cast<int>(loop.shape[0] / width);
  const std::int64_t runs = ceil_div(loop.shape[0] + tiling.peel, width);
  tiling.counts[0] = Divider::by(runs);
  tiling.total = static_cast<unsigned>(runs * loop.shape.product(1, loop.rank()));
  return tiling;
}

Tiling Tiling::of(const Loop& loop) {
  const int transposed = transposed_dim(loop);
  return transposed != 0 ? tiles_of(loop, transposed) : rows_of(loop);
}

Path choose_path(const Loop& loop) {
  if (!loop.fits_32_bits()) return Path::general;
  return transposed_dim(loop) != 0 ? Path::tiled : Path::rows;
}

}  // namespace opcert::kernels
