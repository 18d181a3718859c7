// How the fast paths divide a Loop among threads: a pure function of the layouts.
//
// A thread handles a run of elements that fills 16 bytes in the widest operand. It moves a run as
// one vector where that is whole, adjacent and aligned, and element by element elsewhere.
#pragma once

#include <opcert/kernels/core/loop.h>

#include <cstddef>
#include <cstdint>

namespace opcert::kernels {

enum class Path : std::uint8_t {
  general,  // an element to a thread, with 64-bit indices and run-time casts
  rows,     // runs along the output's innermost dim
  tiled,    // square tiles, through which transposed inputs pass in shared memory
};

// For elements of `size` bytes.
OPCERT_HOST_DEVICE constexpr int run_width(int size) { return 16 / size; }
OPCERT_HOST_DEVICE constexpr int tile_edge(int size) { return size <= 4 ? 64 : 32; }
// Padded, so that a column of the tile lies in many banks.
OPCERT_HOST_DEVICE constexpr int tile_pitch(int size) {
  return tile_edge(size) + (size < 4 ? 4 / size : 1);
}

// Dim 0 is the output's innermost. With tiles, dim 1 is the innermost of the staged inputs.
struct Tiling {
  // The Loop fits 32 bits.
  static Tiling of(const Loop& loop);
  static Tiling rows_of(const Loop& loop);

  Path path() const { return staged != 0 ? Path::tiled : Path::rows; }

  Fixed<char*, max_operands> data;
  Fixed<Fixed<int, 2>, max_operands> strides;
  Fixed<int, 2> extents;
  Fixed<Divider, 2> counts;  // of runs in a row, or of tiles in each of the two dims
  unsigned total;            // runs, or tiles
  int vector_runs;           // at the start of each row, that are vectors in every operand
  unsigned peel;  // width - 1 if runs start at the output's vector boundaries, not at the row's
  // If not 0, each output row of a tile starts at a multiple of this many elements in memory.
  // Tiles then overlap by as many in dim 0, and each stages all that its rows may need.
  int shear;
  unsigned staged;   // a bit for each operand that passes through shared memory
  unsigned aligned;  // a bit for each operand whose rows, in its own innermost dim, are vectors
  unsigned shared_bytes;
  Nest outer;
};

// The path for operands that need no run-time cast.
Path choose_path(const Loop& loop);

}  // namespace opcert::kernels
