// Draws layouts of each layout class.
#pragma once

#include <opcert/specs/domain.h>
#include <opcert/specs/generate/case_request.h>
#include <opcert/specs/random.h>

#include <optional>

namespace opcert {

// Whether a domain can hold layouts of this layout class; and whether they can be written to.
bool admits(const Domain& domain, LayoutClass layout_class);
bool is_writable(LayoutClass layout_class);

// Nothing if the layout class makes no difference to this shape, as transposing a vector does not.
// Outer strides are kept to the domain's alignment.
std::optional<Layout> arrange(LayoutClass layout_class, const Dims& shape, DType dtype,
                              const Domain& domain, Random& random);

// An offset of whole elements that spoils as much alignment as the domain allows.
std::int64_t draw_offset(DType dtype, const Domain& domain, Random& random);

}  // namespace opcert
