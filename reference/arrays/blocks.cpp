#include <opcert/reference/arrays/blocks.h>

#include <Eigen/Core>

#include <cstring>

namespace opcert {
namespace {

// Elements move as integers, since a trip through a float register could quiet a NaN.
template <class Word>
void copy_words(Array& to, Rows to_rows, const Array& from, Rows from_rows, std::int64_t rows,
                std::int64_t width) {
  using Block = Eigen::Array<Word, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Pitch = Eigen::OuterStride<>;
  const std::int64_t words = size_of(to.dtype()) / static_cast<std::int64_t>(sizeof(Word));
  Eigen::Map<Block, 0, Pitch>(&to.as<Word>()[to_rows.begin * words], rows, width * words,
                              Pitch(to_rows.pitch * words)) =
      Eigen::Map<const Block, 0, Pitch>(&from.as<Word>()[from_rows.begin * words], rows,
                                        width * words, Pitch(from_rows.pitch * words));
}

}  // namespace

void copy_block(Array& to, Rows to_rows, const Array& from, Rows from_rows, std::int64_t rows,
                std::int64_t width) {
  if (rows == 0 || width == 0) return;
  const int size = size_of(to.dtype());
  // Eigen has packets for 32-bit integers only, so long rows are quicker this way.
  constexpr std::int64_t long_row_bytes = 32;
  if (width * size >= long_row_bytes) {
    for (std::int64_t row = 0; row < rows; ++row) {
      std::memcpy(to.at(to_rows.begin + row * to_rows.pitch),
                  from.at(from_rows.begin + row * from_rows.pitch), width * size);
    }
  } else if (size == 1) {
    copy_words<std::uint8_t>(to, to_rows, from, from_rows, rows, width);
  } else if (size == 2) {
    copy_words<std::uint16_t>(to, to_rows, from, from_rows, rows, width);
  } else {
    copy_words<std::int32_t>(to, to_rows, from, from_rows, rows, width);
  }
}

}  // namespace opcert
