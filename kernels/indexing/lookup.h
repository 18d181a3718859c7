// What an index does: it pairs the element of a plain tensor that lies at the same position with
// the one of an indexed tensor that it points at. Also the fast paths that move or combine pairs.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/runtime.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

struct Lookup {
  static Lookup along(int axis, const View& index, View plain, View indexed, bool wraps = false) {
    const std::int64_t step = indexed.strides[axis];
    const std::int64_t limit = indexed.shape[axis];
    plain.shape = indexed.shape = index.shape;
    indexed.strides[axis] = 0;
    return {plain, index, indexed, step, limit, wraps};
  }

  // These have the shape of the index. `indexed` is where an index of 0 points.
  View plain;
  View index;
  View indexed;
  std::int64_t step;   // of the indexed dim
  std::int64_t limit;  // its extent; an index outside it is skipped
  bool wraps;          // a negative index counts from the end
};

enum class Combining : std::uint8_t { sum, mean, prod, amax, amin };

// Whether the functions below take it. The index is not empty.
bool is_batchable(const Lookup& lookup);

void gather_batches(const Call& call, const Lookup& lookup);
// Of the elements that aim at one place, any may stay.
void scatter_batches(const Call& call, const Lookup& lookup);
// Combines `alpha` times each plain element into `target`, of which `indexed` is a view, by atomic
// operations. For f16, bf16 and f32; a mean is left as its sum.
void combine_batches(const Call& call, const Lookup& lookup, const View& target, Combining how,
                     float alpha = 1);

inline constexpr const char* batches_path = "indexing.batches";
inline constexpr const char* vectors_path = "indexing.vectors";
inline constexpr const char* slices_path = "indexing.slices";
inline constexpr const char* atomics_path = "indexing.atomics";

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
