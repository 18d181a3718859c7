// Tensor cores are fed in aligned vectors of 16 bytes. An operand that lies otherwise is staged:
// copied to scratch memory, which costs little beside the arithmetic that follows.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/runtime.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr int vector_bytes = 16;
// A call with fewer multiplications is left to the general path, which needs no copies.
inline constexpr std::int64_t least_terms = 1 << 15;

// Whether every offset fits 32 bits, in the view and in a staged copy with that shape.
bool can_stage(const View& view, const Dims& shape);

// The shape with `dim` lengthened to whole vectors of `dtype`.
Dims in_whole_vectors(Dims shape, int dim, DType dtype);

// Whether the lines along `dim` are contiguous, aligned and a whole number of vectors long.
bool has_vectors_along(const View& view, int dim);

// The part of `view` that starts at its first element and has that shape.
View corner(View view, const Dims& shape);

// A row-major copy, lengthened to `shape` with zeros. Dims before the last two stay broadcast.
View staged(const Call& call, const View& view, const Dims& shape);

// The view itself if it has vectors along its last dim; else a staged copy that has.
View with_vector_rows(const Call& call, const View& view);

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
