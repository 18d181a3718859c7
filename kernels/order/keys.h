// What the fast paths of sort and topk work on: rows of 16- or 32-bit elements, as unsigned keys.
#pragma once

#include <opcert/kernels/core/indexer.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

struct KeyRows {
  // Of a row in the input, the values and the indices.
  using Starts = Fixed<int, 3>;

  __device__ Starts starts(unsigned row) const {
    const int inner = split(row, across);
    Starts at;
    for (int i = 0; i < 3; ++i) {
      at[i] = inner * strides[0][i] + static_cast<int>(row) * strides[1][i];
    }
    return at;
  }

  __device__ unsigned element(const Starts& row, int index) const {
    const int at = row[0] + index * steps[0];
    return bits == 32 ? static_cast<const std::uint32_t*>(x)[at]
                      : static_cast<const std::uint16_t*>(x)[at];
  }

  // Has `bits` bits, and ascends in the order of the result. Both zeros have one key, and so have
  // all NaNs.
  __device__ unsigned key(unsigned element) const {
    const unsigned sign = 1U << (bits - 1);
    const unsigned magnitude = element & (sign - 1);
    const unsigned real = magnitude > infinity ? 2 * sign - 1
                          : element >= sign    ? sign - magnitude
                                               : sign + magnitude;
    return (infinity != 0 ? real : element ^ sign) ^ reversal;
  }

  // The element whose key is the low bits of `word`. False for a zero or a NaN, which share theirs.
  __device__ bool decode(unsigned word, unsigned& element) const {
    const unsigned sign = 1U << (bits - 1);
    const unsigned ascending = (word ^ reversal) & (2 * sign - 1);
    element = infinity != 0 && ascending < sign ? 2 * sign - ascending : ascending ^ sign;
    return infinity == 0 || (ascending != sign && ascending != 2 * sign - 1);
  }

  // Makes element `index` of a row its result at `place`.
  __device__ void write(const Starts& row, int place, int index, unsigned element) const {
    indices[row[2] + place * steps[2]] = index;
    if (values == nullptr) return;
    const int at = row[1] + place * steps[1];
    if (bits == 32) {
      static_cast<std::uint32_t*>(values)[at] = element;
    } else {
      static_cast<std::uint16_t*>(values)[at] = static_cast<std::uint16_t>(element);
    }
  }

  const void* x;
  void* values;  // null for argsort
  std::int64_t* indices;
  Divider across;  // rows lie in two dims, and this is the inner one's extent
  Fixed<Starts, 2> strides;
  Starts steps;  // along a row
  int count;
  int length;
  int kept;  // of each row
  int bits;
  unsigned infinity;  // its bits, or 0 for integers
  unsigned reversal;  // all bits for a descending order
};

// Finds the kept elements without sorting the others. False if there are too many for that to pay.
bool select_first(const Call& call, const KeyRows& rows);
inline constexpr const char* select_path = "sort.select";

// Sorts with CUB, and so is defined only for a GPU.
void radix_sort(const Call& call, const KeyRows& rows);
inline constexpr const char* block_radix_path = "sort.block_radix";
inline constexpr const char* device_radix_path = "sort.device_radix";

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
