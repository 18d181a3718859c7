// flip, tril, triu, tile, pad and fill: each says, dim by dim, where an element comes from. And
// arange, whose elements come from its attributes.
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/arrays/take.h>
#include <opcert/reference/bounds/estimates.h>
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

// A double does not hold every i64.
template <class T>
T range_number(const Call& call, const char* attr) {
  const auto* whole = std::get_if<std::int64_t>(call.attrs.find(attr));
  return whole != nullptr ? static_cast<T>(*whole) : static_cast<T>(call.attrs.number(attr));
}

// Element i is start + i * step. A kernel may round start, step and i to its type, and the product;
// and it may add twice, for the first element of a block and for the place in that.
template <class T>
Expected expect_real_range(const Call& call, const Range& range) {
  using P = Precision<T>;
  const T start = range_number<T>(call, "start");
  const T step = range_number<T>(call, "step");
  const bool whole = start == std::trunc(start) && step == std::trunc(step);
  const T underflow = P::underflow(call.accuracy);
  Estimates estimates(call, range.count);
  for (std::int64_t i = 0; i < range.count; ++i) {
    const auto index = static_cast<T>(range.begin + i);
    const T way = index == 0 ? 0 : index * step;
    const T reach = std::abs(start) + std::abs(way);
    T error = P::unit * (index == 0 ? reach : 3 * std::abs(start) + 5 * std::abs(way));
    error += (4 + (std::abs(step) < P::least_normal ? index : 0)) * underflow;
    if (reach == 0 || (whole && reach <= P::whole_limit)) error = 0;
    const bool may_overflow = std::max(reach + error, std::abs(step)) > P::largest;
    estimates.set(i, Estimate<T>{start + way, error, may_overflow ? overflowed : leeway::none});
  }
  return estimates.expected();
}

Expected expect_arange(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  if (is_floating(dtype)) {
    return in_higher_precision(dtype,
                               [&]<class T>(T) { return expect_real_range<T>(call, range); });
  }
  const auto start = static_cast<std::uint64_t>(range_number<std::int64_t>(call, "start"));
  const auto step = static_cast<std::uint64_t>(range_number<std::int64_t>(call, "step"));
  Wholes values(range.count);
  for (std::int64_t i = 0; i < range.count; ++i) {
    values[i] = static_cast<std::int64_t>(start + (range.begin + i) * step);
  }
  return {.value = from_wholes(dtype, values)};
}

}  // namespace

std::vector<Reference> movement_references() {
  return {{"flip", expect_flip},
          {"tril", expect_triangle<true>},
          {"triu", expect_triangle<false>},
          {"tile", expect_tile},
          {"pad", expect_pad},
          {"fill", expect_fill},
          {"arange", expect_arange}};
}

}  // namespace opcert
