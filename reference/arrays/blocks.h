// Copying a block of rows between flat arrays, bit for bit.
#pragma once

#include <opcert/specs/array.h>

#include <cstdint>

namespace opcert {

// Rows that start at element `begin` of a flat array and lie `pitch` elements apart.
struct Rows {
  std::int64_t begin = 0;
  std::int64_t pitch = 0;
};

// Both arrays have one dtype. They may be the same array, if the two blocks share no element.
void copy_block(Array& to, Rows to_rows, const Array& from, Rows from_rows, std::int64_t rows,
                std::int64_t width);

}  // namespace opcert
