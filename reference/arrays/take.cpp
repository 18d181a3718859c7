#include <opcert/reference/arrays/take.h>

#include <opcert/reference/arrays/cast.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace opcert {
namespace {

template <std::size_t Size>
void take_bytes(std::byte* to, const std::byte* from, const Wholes& places,
                const std::byte* filler) {
  for (const std::int64_t place : places) {
    std::memcpy(to, place < 0 ? filler : from + place * Size, Size);
    to += Size;
  }
}

Array take_or(const Array& source, const Wholes& places, const std::byte* filler) {
  Array taken(source.dtype(), places.size());
  switch (size_of(source.dtype())) {
    case 1: take_bytes<1>(taken.data(), source.data(), places, filler); break;
    case 2: take_bytes<2>(taken.data(), source.data(), places, filler); break;
    case 4: take_bytes<4>(taken.data(), source.data(), places, filler); break;
    case 8: take_bytes<8>(taken.data(), source.data(), places, filler); break;
    default: take_bytes<16>(taken.data(), source.data(), places, filler);
  }
  return taken;
}

}  // namespace

Wholes sum_over_dims(const Dims& shape, const Range& range,
                     const std::function<std::int64_t(int dim, std::int64_t position)>& term) {
  Wholes sums(range.count);
  if (range.count == 0) return sums;
  if (shape.empty()) return Wholes::Zero(1);
  const int last = shape.size() - 1;
  const std::int64_t width = shape[last];
  Dims position = unravel(range.begin, shape);
  // The last dim's terms, from the range's first column round to its last: all rows share them.
  const std::int64_t first = position[last];
  Wholes columns(std::min(width, range.count));
  for (std::int64_t i = 0; i < columns.size(); ++i) {
    columns[i] = term(last, first + i < width ? first + i : first + i - width);
  }
  std::array<std::int64_t, max_rank> before{};  // the sum over the dims before each
  int moved = 0;                                // the first dim whose position changed
  std::int64_t column = 0;
  for (std::int64_t done = 0; done < range.count;) {
    for (int dim = std::max(moved, 0); dim < last; ++dim) {
      before[dim + 1] = before[dim] + term(dim, position[dim]);
    }
    const std::int64_t end = std::min(done + width - (done == 0 ? first : 0), range.count);
    for (; done < end; ++done) {
      sums[done] = before[last] + columns[column];
      if (++column == width) column = 0;
    }
    for (moved = last - 1; moved >= 0 && ++position[moved] == shape[moved]; --moved) {
      position[moved] = 0;
    }
  }
  return sums;
}

Array take(const Array& source, const Wholes& places) {
  return take_or(source, places, source.data());
}

Expected expect_taken(const Call& call, const Array& source, const Wholes& places,
                      const Array& constant) {
  const DType dtype = source.dtype();
  if (constant.empty()) return expect_cast(take(source, places), dtype, call.accuracy);
  const Expected filler = expect_cast(constant, dtype, call.accuracy);
  Expected expected =
      expect_cast(take_or(source, places, filler.value.data()), dtype, call.accuracy);
  for (const Array& other : filler.alternatives) {
    expected.alternatives.push_back(take_or(source, places, other.data()));
  }
  Leeway lax = filler.leeway | (filler.element_leeway.empty() ? 0 : filler.element_leeway[0]);
  lax &= leeway::unspecified;
  if (is_inexact(dtype) && to_reals(filler.value).isNaN().any()) lax |= leeway::nan_payload;
  if (lax == leeway::none) return expected;
  for (const std::int64_t place : places) {
    expected.element_leeway.push_back(place < 0 ? lax : leeway::none);
  }
  return expected;
}

}  // namespace opcert
