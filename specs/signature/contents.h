// Inputs whose values a signature constrains: integers with a structure, bounded values, and parts
// that no result depends on.
#pragma once

#include <opcert/specs/random.h>
#include <opcert/specs/signature/binding.h>

namespace opcert {

// Whether the integers are given one by one. Plain indices come from a generator, as Role::index.
bool has_structure(const Contents& contents);

// Whether a tensor of that shape can hold them.
bool is_feasible(const Contents& contents, const Dims& shape, const Extents& extents);

// Valid integers for the input after `earlier`. Nothing if those leave no room for any.
std::optional<Array> draw_integers(const Signature& signature, const Extents& extents,
                                   std::span<const InputSpec> earlier, const Dims& shape,
                                   Random& random);

// Makes the integers of an input valid again, with little change. False if it cannot.
bool mend_integers(const Signature& signature, const Extents& extents, Case& test, int input);

// Whether data for an operand keeps to its range, if it is bounded.
bool keeps_bounds(const Operand& operand, const DataSpec& data, DType dtype);

// Gives the unused part of each input NaN; or with `finite`, and for integers, the largest value.
void poison_unused(const Signature& signature, Case& test, bool finite);

// Throws Error, naming the input, for integers without their structure and values out of bounds.
void check_contents(const Signature& signature, const Extents& extents, const Case& test);

}  // namespace opcert
