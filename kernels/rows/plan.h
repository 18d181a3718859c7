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
  lanes,    // rows are contiguous: a warp or a block reads one in vectors
  columns,  // neighbouring rows are: a thread takes as many as a vector holds
};

inline constexpr int vector_bytes = 16;

// `parts` threads or warps share each row.
struct RowSplit {
  std::int64_t parts = 1;
  std::int64_t chunk = 0;    // the length of a part, where parts are not interleaved
  bool parts_first = false;  // neighbouring threads have the same row
};

struct RowPlan {
  // The views have one shape; those with null data are absent. `axes` has a bit for each dim that
  // rows run along. Unless `ordered`, a row's elements are numbered as memory has them.
  static RowPlan of(const std::array<View, max_operands>& views, unsigned axes, bool ordered);

  // The fastest path for the input alone, or for all operands.
  RowPath path(bool all_operands) const;
  // Into enough parts for `threads`, where rows are long enough.
  RowSplit split(RowPath path, std::int64_t threads) const;

  Loop kept;  // dim 0 is the innermost, as in any Loop
  Loop along;
  Fixed<DType, max_operands> dtypes;
  DType via;  // the dtype that the input is cast to first
  std::int64_t rows;
  std::int64_t length;
};

// The `dtype` attribute.
std::optional<DType> asked_dtype(const Call& call);

// The dtype of a sum or product: the one asked for, else that of `out`, else i64 for integers.
DType accumulated_dtype(const Call& call);

// The bit of the `dim` attribute; a 0-dim tensor has the dims 0 and -1.
unsigned one_axis(const Call& call);

// The dims that a reduction works on. `dim=[]` names all of them, or else none.
unsigned reduced_axes(const Call& call, bool empty_is_all = true);

// Asks for the result of a reduction of the first input.
RowPlan plan_reduction(const Call& call, unsigned axes, DType dtype, OutDType rule, bool ordered);

// Throws Refused unless the dtype is floating, or Unsupported if it is complex.
void require_floating(DType dtype);

}  // namespace opcert::kernels
