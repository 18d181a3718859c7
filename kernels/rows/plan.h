// How an op that works along dims sees its operands: as rows, and as parts of rows for threads.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/core/loop.h>

#include <array>
#include <cstdint>
#include <optional>

namespace opcert::kernels {

// The places of a RowPlan's operands.
namespace operand {
inline constexpr int input = 0;
inline constexpr int out = 1;
inline constexpr int factor = 2;  // a weight, or the second matrix
inline constexpr int addend = 3;
}  // namespace operand

enum class RowPath : std::uint8_t {
  general,
  lanes,    // rows are contiguous: a Team (places.h) takes each
  columns,  // neighbouring rows are: a block takes a Strip of them
};

enum class RowWork : std::uint8_t { reduce, scan, rescale };

// On the fast paths a thread holds a batch of runs, whatever the dtype.
inline constexpr int run_length = 4;
inline constexpr int batch_runs = 8;
inline constexpr int batch_size = batch_runs * run_length;
inline constexpr int warp_lanes = 32;
// A kernel's registers are limited so that each multiprocessor runs this many threads.
inline constexpr int most_team_threads = 1024;
inline constexpr int most_strip_threads = 512;

// `parts` threads, teams or blocks share each row.
struct RowSplit {
  std::int64_t parts = 1;
  std::int64_t chunk = 0;    // the length of a part, where parts are not interleaved
  bool parts_first = false;  // neighbouring threads have the same row

  // The fast paths have `blocks` for each part, of `across` by `down` threads.
  std::int64_t blocks = 0;
  int across = 1;
  int down = 1;
  Divider strips{};      // in the innermost kept dim
  bool vectors = false;  // whether all runs of all strips are
};

struct RowPlan {
  // The views have one shape; those with null data are absent. `axes` has a bit for each dim that
  // rows run along. Unless `ordered`, a row's elements are numbered as memory has them.
  static RowPlan of(const std::array<View, max_operands>& views, unsigned axes, bool ordered);

  // The fastest path that the layouts and dtypes allow. For `rescale`, a factor and an addend are
  // the same in all rows.
  RowPath path(RowWork work) const;
  // Into enough parts to fill the device, where rows are long enough.
  RowSplit split(RowPath path, RowWork work, int multiprocessors) const;

  Loop kept;  // dim 0 is the innermost, as in any Loop
  Loop along;
  Fixed<DType, max_operands> dtypes;
  DType via;  // the dtype that the input is cast to first
  std::int64_t rows;
  std::int64_t length;
};

// The strides that give a position of the input the number that its row has in a RowPlan.
Dims row_numbering(const View& input, unsigned axes);

// The `dtype` attribute.
std::optional<DType> asked_dtype(const Call& call);

// The dtype of a sum or product: the one asked for, else that of `out`, else i64 for integers.
DType accumulated_dtype(const Call& call);

// The bit of the `dim` attribute; a 0-dim tensor has the dims 0 and -1.
unsigned one_axis(const Call& call);

// The dims that a reduction works on. `dim=[]` names all of them, or else none.
unsigned reduced_axes(const Call& call, bool empty_is_all = true);

// Asks for the result of a reduction of the first input.
RowPlan plan_reduction(const Call& call, unsigned axes, DType dtype, OutDType rule, bool ordered,
                       int result = 0);

// Throws Refused unless the dtype is floating, or Unsupported if it is complex.
void require_floating(DType dtype);

}  // namespace opcert::kernels
