// Which scale belongs to which element in a product of scaled matrices.
#pragma once

#include <opcert/specs/dims.h>
#include <opcert/specs/dtype.h>

#include <optional>

namespace opcert {

// Of an M x K matrix times a K x N one. One scale serves `depth` terms of `rows` rows on the left,
// or of `columns` columns on the right.
struct Scaling {
  static constexpr std::int64_t block = 128;
  static constexpr std::int64_t mx_block = 32;

  // What scales of this dtype and these shapes mean. Nothing if they mean nothing.
  static std::optional<Scaling> of(std::int64_t m, std::int64_t k, std::int64_t n, DType dtype,
                                   const Dims& left, const Dims& right);
  // The number of swizzled scales for so many rows or columns.
  static std::int64_t swizzled_size(std::int64_t lines, std::int64_t k);

  // Row-major positions in the scales, for a row or a column and its terms from `part * depth` on.
  std::int64_t left_at(std::int64_t row, std::int64_t part) const;
  std::int64_t right_at(std::int64_t column, std::int64_t part) const;

  std::int64_t depth = 1;
  std::int64_t parts = 1;  // along K
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t across = 1;  // the right scales of one part
  bool swizzled = false;    // in Blackwell's tiles of 128 lines by 4 parts
};

}  // namespace opcert
