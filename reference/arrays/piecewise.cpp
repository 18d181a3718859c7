#include <opcert/reference/arrays/piecewise.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr std::int64_t piece_elements = 2048;

// Pieces may differ in which arrays they have. The value stands in for a missing one, since that
// admits nothing more.
void append(Array& whole, const Array& piece, const Array& value, std::int64_t begin,
            std::int64_t count) {
  if (whole.empty() && piece.empty()) return;
  if (whole.empty()) {
    whole = Array(value.dtype(), value.size());
    std::copy(value.data(), value.at(begin), whole.data());
  }
  std::copy_n(piece.empty() ? value.at(begin) : piece.data(), count * size_of(value.dtype()),
              whole.at(begin));
}

void append_leeway(Expected& whole, const Expected& piece, std::int64_t begin) {
  if (whole.element_leeway.empty()) {
    if (piece.leeway == whole.leeway && piece.element_leeway.empty()) return;
    whole.element_leeway.assign(whole.value.size(), whole.leeway);
    whole.leeway = leeway::none;
  }
  for (std::int64_t i = 0; i < piece.value.size(); ++i) {
    whole.element_leeway[begin + i] =
        piece.leeway | (piece.element_leeway.empty() ? leeway::none : piece.element_leeway[i]);
  }
}

}  // namespace

Expected piecewise(std::int64_t size,
                   const std::function<Expected(std::int64_t begin, std::int64_t count)>& expect) {
  if (size <= piece_elements) return expect(0, size);
  Expected whole;
  for (std::int64_t begin = 0; begin < size; begin += piece_elements) {
    const std::int64_t count = std::min(piece_elements, size - begin);
    Expected piece = expect(begin, count);
    if (begin == 0) whole = {.value = Array(piece.value.dtype(), size), .leeway = piece.leeway};
    append(whole.value, piece.value, whole.value, begin, count);
    append(whole.low, piece.low, whole.value, begin, count);
    append(whole.high, piece.high, whole.value, begin, count);
    const std::size_t alternatives = std::max(whole.alternatives.size(), piece.alternatives.size());
    whole.alternatives.resize(alternatives);
    piece.alternatives.resize(alternatives);
    for (std::size_t i = 0; i < alternatives; ++i) {
      append(whole.alternatives[i], piece.alternatives[i], whole.value, begin, count);
    }
    append_leeway(whole, piece, begin);
    if (whole.alternative_note.empty()) whole.alternative_note = piece.alternative_note;
  }
  return whole;
}

}  // namespace opcert
