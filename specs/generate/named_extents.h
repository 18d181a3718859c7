// Draws the extents of an op's named dims: a few as the plan wants them, and the rest within a
// budget of work.
#pragma once

#include <opcert/specs/generate/case_request.h>
#include <opcert/specs/signature/binding.h>

namespace opcert {

// The extents that the request pins; or if it pins none, those that give one operand the plan's
// `shape` in its dims that stretch. Nothing if none were found that the signature admits. An
// optional operand has to suit the domain only `with_optionals`.
std::optional<Binding> draw_binding(const Signature& signature, const CaseRequest& request,
                                    const Dims& shape, const Domain& domain, DType dtype,
                                    bool with_optionals, Random& random);

}  // namespace opcert
