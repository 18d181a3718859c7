// Draws layouts of each arrangement.
#pragma once

#include <opcert/specs/domain.h>
#include <opcert/specs/generate/sketch.h>
#include <opcert/specs/random.h>

#include <optional>

namespace opcert {

// Whether a domain can hold layouts of this arrangement; and whether they can be written to.
bool admits(const Domain& domain, Arrangement arrangement);
bool is_writable(Arrangement arrangement);

// Nothing if the arrangement makes no difference to this shape, as transposing a vector does not.
// Outer strides are kept to the domain's alignment.
std::optional<Layout> arrange(Arrangement arrangement, const Dims& shape, DType dtype,
                              const Domain& domain, Random& random);

// An offset of whole elements that spoils as much alignment as the domain allows.
std::int64_t draw_offset(DType dtype, const Domain& domain, Random& random);

}  // namespace opcert
