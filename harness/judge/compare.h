// Whether each element of a range is one that an Expected admits, and if not, how it misses.
#pragma once

#include <opcert/reference/expected.h>

#include <cstdint>
#include <string>
#include <vector>

namespace opcert {

// Mildest first.
enum class Match : std::uint8_t {
  right,
  poison_nan,  // NaN is allowed, but these are the poison's bits: unwritten, unless an input's NaN
  zero_sign,
  inaccurate,  // never from `compare`, which knows one accuracy only
  wrong,
  unwritten,
};

struct Comparison {
  std::vector<Match> matches;   // one per element, or none if all are right
  bool by_alternative = false;  // an element is right only by an alternative
  bool by_overflow = false;     // or only as an infinity or NaN in place of a finite value
};

// `poison` is one element, or empty. Throws Error if `expected` has another dtype or length.
Comparison compare(const Array& got, const Expected& expected, const Array& poison);

// Whether one of `values` is a NaN that arithmetic or a cast could turn into the bits of `poison`.
bool may_become(const Array& values, const Array& poison);

// An element in words: "2", or with `bits` also what tells it from its like, as in "nan:0x7c01".
std::string element_text(const Array& values, std::int64_t index, bool bits);

// What an element may be: "1", "0.5 to 0.50000006", "1 or 2".
std::string allowed_text(const Expected& expected, std::int64_t index, bool bits);

}  // namespace opcert
