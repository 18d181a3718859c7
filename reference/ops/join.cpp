// cat, stack, hstack and vstack. Seen as a matrix with one row per index before the axis, the
// result is the inputs side by side, each a band of columns.
#include <opcert/reference/arrays/blocks.h>
#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/families.h>

#include <algorithm>

namespace opcert {
namespace {

// The columns of the result that one input fills.
struct Band {
  std::int64_t row_length = 0;  // of the result
  std::int64_t column = 0;
  std::int64_t width = 0;

  // How many of the input's elements come before element `index` of the result.
  std::int64_t count_before(std::int64_t index) const {
    return index / row_length * width +
           std::clamp<std::int64_t>(index % row_length - column, 0, width);
  }

  // Puts the input's elements that belong to `range` in their places: the rest of a row that the
  // range cuts, then whole rows, then the start of another cut row.
  void place(const Array& elements, Array& result, const Range& range) const {
    const std::int64_t first = count_before(range.begin);
    for (std::int64_t done = 0; done < elements.size();) {
      const std::int64_t row = (first + done) / width;
      const std::int64_t within = (first + done) % width;
      const std::int64_t left = elements.size() - done;
      const std::int64_t length = std::min(left, width - within);
      const std::int64_t rows = length == width ? left / width : 1;
      const std::int64_t begin = row * row_length + column + within - range.begin;
      copy_block(result, {begin, row_length}, elements, {done, width}, rows, length);
      done += rows * length;
    }
  }
};

Expected expect_join(const Call& call, const Range& range, std::int64_t axis) {
  const Dims& shape = call.results[0].shape;
  const DType dtype = call.stored[0];
  const std::int64_t rows = shape.product(0, axis_from_front(axis, shape.size()));

  Expected joined{.value = Array(dtype, range.count)};
  std::vector<std::pair<Band, std::vector<Array>>> alternatives;
  Band band{.row_length = shape.product() / rows};
  for (const Values& input : call.inputs) {
    // Once one input needs a cast, a kernel may send them all through its converting path.
    if (input.dtype() != dtype) joined.leeway = leeway::nan_payload;
    band.column += band.width;
    band.width = input.size() / rows;
    const std::int64_t begin = band.count_before(range.begin);
    const std::int64_t count = band.count_before(range.begin + range.count) - begin;
    if (count == 0) continue;
    Expected part = expect_cast(input.read(begin, count), dtype, call.accuracy);
    band.place(part.value, joined.value, range);
    if (!part.alternatives.empty()) alternatives.emplace_back(band, std::move(part.alternatives));
  }

  for (const auto& [its_band, choices] : alternatives) {
    for (std::size_t i = 0; i < choices.size(); ++i) {
      if (i == joined.alternatives.size()) joined.alternatives.push_back(joined.value.clone());
      its_band.place(choices[i], joined.alternatives[i], range);
    }
  }
  return joined;
}

// For cat and for stack, `dim` is an axis of the result.
Expected expect_along_dim(const Call& call, const Range& range) {
  return expect_join(call, range, call.attrs.integer("dim"));
}

Expected expect_hstack(const Call& call, const Range& range) {
  return expect_join(call, range, call.inputs[0].shape().size() <= 1 ? 0 : 1);
}

Expected expect_vstack(const Call& call, const Range& range) { return expect_join(call, range, 0); }

}  // namespace

std::vector<Reference> join_references() {
  return {{"cat", expect_along_dim},
          {"stack", expect_along_dim},
          {"hstack", expect_hstack},
          {"vstack", expect_vstack}};
}

}  // namespace opcert
