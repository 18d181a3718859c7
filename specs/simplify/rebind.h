// The same call of an op with a signature, at other extents.
#pragma once

#include <opcert/specs/signature/binding.h>
#include <opcert/specs/simplify/edit.h>
#include <opcert/specs/traits/named_dims.h>

namespace opcert {

// Layouts keep their kind, and tensors that broadcast go on doing so. Values are cut off or repeat,
// integers stay valid, and attributes follow their dims. It does not apply to a case that
// binding_of() cannot bind, nor if the signature has an objection(). "..." may change its rank.
// The last share `from_end` of a dim that changes keeps the values at its end.
Edit rebind(const OpSpec& op, Binding binding, double from_end = 0);

// The same for some of named_dims(), while the others stay.
Edit resize(const OpSpec& op, std::vector<NamedDim> dims, double from_end = 0);

}  // namespace opcert
