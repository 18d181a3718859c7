// copy: the input, broadcast to the shape of `out` and cast to its dtype.
#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/families.h>

namespace opcert {
namespace {

Expected expect_copy(const Call& call, const Range& range) {
  const Array values = broadcast(call.inputs[0], call.results[0].shape, range);
  return expect_cast(values, call.stored[0], call.accuracy);
}

}  // namespace

std::vector<Reference> copy_references() { return {{"copy", expect_copy}}; }

}  // namespace opcert
