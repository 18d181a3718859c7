// The same call of an op with a signature, at other extents.
#pragma once

#include <opcert/specs/signature/binding.h>
#include <opcert/specs/simplify/edit.h>

namespace opcert {

// Layouts keep their kind, and tensors that broadcast go on doing so. Values are cut off or repeat,
// integers stay valid, and attributes follow their dims. It does not apply to a case that
// binding_of() cannot bind, nor if the signature has an objection(). "..." may change its rank.
Edit rebind(const OpSpec& op, Binding binding);

}  // namespace opcert
