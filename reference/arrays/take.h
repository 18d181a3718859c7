// Results whose every element is one of an input's, or a constant.
#pragma once

#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/reference.h>

#include <cstdint>
#include <functional>

namespace opcert {

// A term that makes any sum negative: the element has no source.
inline constexpr std::int64_t nowhere = -(std::int64_t{1} << 58);

// For each element in a range of `shape`, the sum over the dims of term(dim, position in it).
Wholes sum_over_dims(const Dims& shape, const Range& range,
                     const std::function<std::int64_t(int dim, std::int64_t position)>& term);

// The elements of `source` at those row-major places.
Array take(const Array& source, const Wholes& places);

// The same as a result. A negative place gets the one element of `constant`, cast.
Expected expect_taken(const Call& call, const Array& source, const Wholes& places,
                      const Array& constant = {});

}  // namespace opcert
