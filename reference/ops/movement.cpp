// flip, tril, triu, tile, pad and fill: each says, dim by dim, where an element comes from.
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/arrays/take.h>
#include <opcert/reference/families.h>

#include <algorithm>
#include <cstdlib>

namespace opcert {
namespace {

// `from(dim, position, extent)` gives the position in the input, whose extent that is; a position
// outside it stands for `constant`.
template <class From>
Expected expect_moved(const Call& call, const Range& range, From from, const Array& constant = {}) {
  const Dims& shape = call.results[0].shape;
  Dims extents = call.inputs[0].shape();
  while (extents.size() < shape.size()) extents.insert(0, 1);
  const Dims strides = Layout::row_major(extents).strides;
  const Wholes places = sum_over_dims(shape, range, [&](int dim, std::int64_t position) {
    const std::int64_t source = from(dim, position, extents[dim]);
    return source >= 0 && source < extents[dim] ? source * strides[dim] : nowhere;
  });
  return expect_taken(call, call.inputs[0].all(), places, constant);
}

Array number(const Scalar& value) {
  return Array::of(category(value) == Category::integer ? i64 : f64, {&value, 1});
}

Expected expect_flip(const Call& call, const Range& range) {
  const int rank = std::max(call.inputs[0].shape().size(), 1);
  Dims flipped = Dims::filled(rank, 0);
  for (const std::int64_t dim : call.attrs.integers("dims"))
    flipped[axis_from_front(dim, rank)] = 1;
  return expect_moved(call, range, [&](int dim, std::int64_t position, std::int64_t extent) {
    return flipped[dim] != 0 ? extent - 1 - position : position;
  });
}

Expected expect_tile(const Call& call, const Range& range) {
  return expect_moved(call, range, [](int /*dim*/, std::int64_t position, std::int64_t extent) {
    return position < extent ? position : position % extent;
  });
}

Expected expect_pad(const Call& call, const Range& range) {
  const int rank = call.inputs[0].shape().size();
  const Integers widths = call.attrs.integers("pad");
  Dims before = Dims::filled(rank, 0);
  for (int i = 0; i < std::ssize(widths); i += 2) before[rank - 1 - i / 2] = widths[i];
  const bool reflect = call.attrs.text("mode") == "reflect";
  const bool replicate = call.attrs.text("mode") == "replicate";
  Scalar value = call.attrs.has("value") ? call.attrs.number("value") : 0.0;
  if (const auto* whole = std::get_if<std::int64_t>(call.attrs.find("value"))) value = *whole;
  const auto from = [&](int dim, std::int64_t position, std::int64_t extent) {
    const std::int64_t last = extent - 1;
    position -= before[dim];
    if (reflect) return last - std::abs(last - std::abs(position));
    return replicate ? std::clamp<std::int64_t>(position, 0, last) : position;
  };
  return expect_moved(call, range, from, number(value));
}

template <bool Lower>
Expected expect_triangle(const Call& call, const Range& range) {
  const Dims& shape = call.results[0].shape;
  const Wholes diagonals = sum_over_dims(shape, range, [&](int dim, std::int64_t position) {
    if (dim < shape.size() - 2) return std::int64_t{0};
    return dim == shape.size() - 1 ? position : -position;
  });
  const std::int64_t edge = call.attrs.integer("diagonal");
  Wholes places(range.count);
  for (std::int64_t i = 0; i < range.count; ++i) {
    places[i] = (Lower ? diagonals[i] <= edge : diagonals[i] >= edge) ? i : nowhere;
  }
  return expect_taken(call, call.inputs[0].read(range.begin, range.count), places, number(0.0));
}

Expected expect_fill(const Call& call, const Range& range) {
  return expect_taken(call, Array(call.stored[0], 0), Wholes::Constant(range.count, nowhere),
                      call.inputs[1].all());
}

}  // namespace

std::vector<Reference> movement_references() {
  return {{"flip", expect_flip},
          {"tril", expect_triangle<true>},
          {"triu", expect_triangle<false>},
          {"tile", expect_tile},
          {"pad", expect_pad},
          {"fill", expect_fill}};
}

}  // namespace opcert
