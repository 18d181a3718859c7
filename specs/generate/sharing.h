// Makes operands views of one storage.
#pragma once

#include <opcert/specs/case.h>
#include <opcert/specs/generate/case_request.h>
#include <opcert/specs/random.h>

#include <vector>

namespace opcert {

// `inputs` are those that may take part. False, with nothing changed, if no operands suit.
bool share_storage(Sharing sharing, const std::vector<int>& inputs, Case& test, Random& random);

}  // namespace opcert
