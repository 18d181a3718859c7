// Building an Expected from short pieces. A formula on Eigen arrays makes several wide temporaries;
// for a short piece they stay in the cache, and their memory is used again.
#pragma once

#include <opcert/reference/expected.h>

#include <cstdint>
#include <functional>

namespace opcert {

// What `expect(begin, count)` gives for consecutive pieces of [0, size), end to end.
Expected piecewise(std::int64_t size,
                   const std::function<Expected(std::int64_t begin, std::int64_t count)>& expect);

}  // namespace opcert
