// Where each element of a tensor lies in its storage.
#pragma once

#include <opcert/specs/dims.h>

#include <cstdint>

namespace opcert {

// Strides and offset count elements. Every recipe keeps the shape and returns a changed copy whose
// lowest address is as far into the storage as before, so that recipes compose in any order.
struct Layout {
  Dims shape;
  Dims strides;
  std::int64_t offset = 0;

  static Layout row_major(const Dims& shape);
  static Layout column_major(const Dims& shape);
  static Layout channels_last(const Dims& shape);  // dim 1 innermost
  // Explicit strides, at the least offset that keeps the view inside its storage.
  static Layout strided(const Dims& shape, const Dims& strides);

  // Dense, with the dims lying in memory in this order, outermost first.
  Layout permuted(const Dims& order) const;
  // Every `step`-th element of a tensor that is `step` times as long in `dim`.
  Layout stepped(int dim, std::int64_t step) const;
  // The start of a tensor that is `extra` longer in `dim`.
  Layout padded(int dim, std::int64_t extra) const;
  // `elements` further into the storage.
  Layout shifted(std::int64_t elements) const;
  Layout broadcast(int dim) const;
  Layout flipped(int dim) const;
  // A sliding window: a step in `dim` moves as far as a step in `along`.
  Layout windowed(int dim, int along) const;
  // That stride on every dim of extent 1, where it has no effect on addresses.
  Layout with_unit_dim_strides(std::int64_t stride) const;

  int rank() const { return shape.size(); }
  std::int64_t numel() const { return shape.product(); }
  std::int64_t address(const Dims& position) const;

  // The lowest address in use, and one past the highest. Both are `offset` for an empty view.
  std::int64_t span_begin() const;
  std::int64_t span_end() const;

  // The dims from the largest stride to the smallest, by magnitude.
  Dims memory_order() const;

  // As in PyTorch, these ignore dims of extent 1 and hold for every empty view.
  bool is_contiguous() const;
  bool is_dense() const;  // a permutation of a contiguous layout

  // Exact, except that a tangled view of more than 2^22 elements is taken to overlap.
  bool overlaps_itself() const;

  // The same addresses in the same order, in as few dims as possible (at least one).
  Layout coalesced() const;

  bool operator==(const Layout&) const = default;
};

// Whether two views of one storage have an address in common; as exact as overlaps_itself.
bool overlap(const Layout& a, const Layout& b);

// Throws Error for a negative extent, strides of another rank, a view that starts before its
// storage, or sizes that overflow. Nothing else here may be used on a layout that fails this.
void validate(const Layout& layout);

// Visits logical elements [begin, begin + count) in row-major order, a run at a time, as
// visit(address, stride, length).
template <class Visit>
void for_each_run(const Layout& layout, std::int64_t begin, std::int64_t count, Visit visit) {
  if (count == 0) return;
  const Layout walk = layout.coalesced();
  const int inner = walk.rank() - 1;
  Dims position = unravel(begin, walk.shape);
  std::int64_t address = walk.address(position);
  while (true) {
    const std::int64_t length = std::min(count, walk.shape[inner] - position[inner]);
    visit(address, walk.strides[inner], length);
    count -= length;
    if (count == 0) return;
    address -= position[inner] * walk.strides[inner];
    position[inner] = 0;
    for (int dim = inner - 1; dim >= 0; --dim) {
      address += walk.strides[dim];
      if (++position[dim] < walk.shape[dim]) break;
      address -= walk.shape[dim] * walk.strides[dim];
      position[dim] = 0;
    }
  }
}

// A layout for another shape of the same rank, with the same order of dims, gaps, signs and offset.
Layout refit(const Layout& layout, const Dims& shape);

}  // namespace opcert
