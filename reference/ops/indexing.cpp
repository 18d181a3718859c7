// index_select, gather, embedding, scatter and scatter_add.
#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/arrays/take.h>
#include <opcert/reference/bounds/interval.h>
#include <opcert/reference/families.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace opcert {
namespace {

Dims with_a_dim(const Dims& shape) { return shape.empty() ? Dims{1} : shape; }
Dims strides_of(const Values& tensor) {
  return Layout::row_major(with_a_dim(tensor.shape())).strides;
}

int axis_of(const Call& call) {
  return axis_from_front(call.attrs.integer("dim"), with_a_dim(call.inputs[0].shape()).size());
}

Expected expect_index_select(const Call& call, const Range& range) {
  const Wholes index = to_wholes(call.inputs[1].all());
  const Dims strides = strides_of(call.inputs[0]);
  const int axis = axis_of(call);
  const Wholes places = sum_over_dims(call.results[0].shape, range, [&](int dim, std::int64_t at) {
    return (dim == axis ? index[at] : at) * strides[dim];
  });
  return expect_taken(call, call.inputs[0].all(), places);
}

Expected expect_embedding(const Call& call, const Range& range) {
  const std::int64_t width = call.results[0].shape.back();
  const std::int64_t first = range.begin / width;
  const std::int64_t count = (range.begin + range.count - 1) / width + 1 - first;
  const Wholes rows = to_wholes(call.inputs[0].read(first, count));
  const Range within{.begin = range.begin % width, .count = range.count};
  const Wholes places = sum_over_dims({count, width}, within, [&](int dim, std::int64_t at) {
    return dim == 0 ? rows[at] * width : at;
  });
  return expect_taken(call, call.inputs[1].all(), places);
}

// For a range of the index of a gather or scatter: the places in the input that it points at.
Wholes pointed_at(const Call& call, const Range& range) {
  if (range.count == 0) return {};
  const Values& index = call.inputs[1];
  const Dims strides = strides_of(call.inputs[0]);
  const int axis = axis_of(call);
  const Wholes rows = sum_over_dims(index.shape(), range, [&](int dim, std::int64_t at) {
    return dim == axis ? 0 : at * strides[dim];
  });
  return rows + to_wholes(index.read(range.begin, range.count)) * strides[axis];
}

// PyTorch's gather and scatter move 16-bit floats through f32, which keeps all but a NaN's payload.
bool loses_payloads(DType dtype) { return dtype == f16 || dtype == bf16; }

Expected through_f32(Expected expected) {
  if (loses_payloads(expected.value.dtype())) expected.leeway |= leeway::nan_payload;
  return expected;
}

Expected expect_gather(const Call& call, const Range& range) {
  return through_f32(expect_taken(call, call.inputs[0].all(), pointed_at(call, range)));
}

// The writes of a scatter that land in one range of the result, in the order of the index.
struct Updates {
  Updates(const Call& call, const Range& range) {
    const Values& index = call.inputs[1];
    const Values& source = call.inputs[2];
    const Range all{.count = index.size()};
    const Dims strides = strides_of(source);
    targets = pointed_at(call, all) - range.begin;
    Wholes places = sum_over_dims(index.shape(), all, [&](int dim, std::int64_t at) {
      return source.is_scalar() ? 0 : at * strides[dim];
    });
    std::int64_t kept = 0;
    for (std::int64_t i = 0; i < all.count; ++i) {
      if (targets[i] < 0 || targets[i] >= range.count) continue;
      targets[kept] = targets[i];
      places[kept++] = places[i];
    }
    targets.conservativeResize(kept);
    places.conservativeResize(kept);
    values = take(source.all(), places);
  }

  Wholes targets;  // from the start of the range
  Array values;
};

// An element that several sources aim at is left to verify_scatter.
Expected expect_scatter(const Call& call, const Range& range) {
  const Updates updates(call, range);
  const Array input = call.inputs[0].read(range.begin, range.count);
  if (call.inputs[2].is_scalar()) {
    Wholes places(range.count);
    for (std::int64_t i = 0; i < range.count; ++i) places[i] = i;
    for (const std::int64_t target : updates.targets) places[target] = nowhere;
    return through_f32(expect_taken(call, input, places, call.inputs[2].all()));
  }
  Array result = input.clone();
  std::vector<bool> written(range.count);
  Integers contested;
  for (std::int64_t i = 0; i < updates.targets.size(); ++i) {
    const std::int64_t target = updates.targets[i];
    std::memcpy(result.at(target), updates.values.at(i), size_of(result.dtype()));
    if (written[target]) contested.push_back(target);
    written[target] = true;
  }
  Expected expected = through_f32(expect_cast(result, result.dtype(), call.accuracy));
  for (const std::int64_t target : contested) allow(expected, target, leeway::unspecified);
  return expected;
}

bool is_copy(const Array& got, std::int64_t at, const Array& sources, std::int64_t from) {
  if (std::memcmp(got.at(at), sources.at(from), size_of(got.dtype())) == 0) return true;
  if (got.dtype() == boolean)
    return *got.at(at) == std::byte{1} && *sources.at(from) != std::byte{0};
  return loses_payloads(got.dtype()) && std::isnan(to_double(got.get(at))) &&
         std::isnan(to_double(sources.get(from)));
}

std::optional<Violation> verify_scatter(const Call& call, std::span<const Array> results) {
  if (call.inputs[2].is_scalar()) return std::nullopt;
  const Array& got = results[0];
  const Updates updates(call, {.count = got.size()});
  std::vector<bool> holds_a_source(got.size());
  for (std::int64_t i = 0; i < updates.targets.size(); ++i) {
    const std::int64_t target = updates.targets[i];
    if (is_copy(got, target, updates.values, i)) holds_a_source[target] = true;
  }
  for (const std::int64_t target : updates.targets) {
    if (holds_a_source[target]) continue;
    return Violation{0, target, "an element with several sources must hold one of them"};
  }
  return std::nullopt;
}

Expected expect_whole_sums(const Array& input, const Updates& updates) {
  Wholes sums = to_wholes(input);
  const Wholes terms = to_wholes(updates.values);
  for (std::int64_t i = 0; i < terms.size(); ++i) {
    std::int64_t& sum = sums[updates.targets[i]];
    sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) + terms[i]);
  }
  Expected expected{.value = from_wholes(input.dtype(), sums)};
  if (input.dtype() == boolean) {
    // A true byte may stay as it was.
    Array kept(boolean, input.size());
    writable_map_as<std::uint8_t>(kept) =
        map_as<std::uint8_t>(input).max(map_as<std::uint8_t>(expected.value));
    expected.alternatives.push_back(kept);
  }
  return expected;
}

// The terms of one element, or of one part of a complex element.
template <class T>
struct Terms {
  void add(T term) {
    sum += term;
    ++count;
    if (!std::isfinite(term)) return;
    (term > 0 ? above : below) += std::abs(term);
    const auto narrow = static_cast<double>(term);
    whole = whole && std::abs(narrow) < 0x1p62 &&
            narrow == static_cast<double>(static_cast<std::int64_t>(narrow));
  }

  T sum = 0;
  T above = 0;  // every partial sum of the finite terms lies in [-below, above]
  T below = 0;
  std::int64_t count = 0;
  bool whole = true;
};

// The op is defined as `+=` on the result, and GPUs do just that with atomics. So each addition may
// round to the result's own type, a 16-bit one too; and CUDA's atomic on f32 flushes subnormals.
template <class T>
Expected expect_real_sums(const Call& call, const Array& input, const Updates& updates) {
  const DType part = part_of(input.dtype());
  const int parts = is_complex(input.dtype()) ? 2 : 1;
  const Reals start = to_reals(input);
  const Reals added = to_reals(updates.values);
  std::vector<Terms<T>> elements(start.size());
  for (std::int64_t i = 0; i < start.size(); ++i) elements[i].add(start[i]);
  for (std::int64_t i = 0; i < updates.targets.size(); ++i) {
    for (int j = 0; j < parts; ++j)
      elements[updates.targets[i] * parts + j].add(added[i * parts + j]);
  }

  const T unit = std::ldexp(T{1}, -info(part).digits);
  const T largest = to_double(highest(part));
  const T flushed = part != f64 || call.accuracy == Accuracy::fast ? Precision<T>::least_normal : 0;
  Eigen::ArrayX<T> value(start.size());
  Eigen::ArrayX<T> error(start.size());
  std::vector<std::int64_t> may_overflow;
  for (std::int64_t i = 0; i < start.size(); ++i) {
    const Terms<T>& terms = elements[i];
    const T reach = std::max(terms.above, terms.below);
    value[i] = terms.sum;
    error[i] = 0;
    if (terms.count == 1 || (terms.whole && reach * unit <= 1)) continue;
    const auto additions = static_cast<T>(terms.count - 1);
    error[i] = 3 * additions * flushed;
    // A single addition is correctly rounded, which long double cannot say of f64.
    if (terms.count > 2 || part == f64) error[i] += additions * unit * (terms.above + terms.below);
    if (terms.count > 2 && reach + error[i] > largest) may_overflow.push_back(i / parts);
  }
  Expected expected = expect_within(call, 0, value, error);
  expected.leeway |= leeway::zero_sign;
  for (const std::int64_t i : may_overflow)
    allow(expected, i, leeway::or_infinity | leeway::or_nan);
  return expected;
}

Expected expect_scatter_add(const Call& call, const Range& range) {
  const Updates updates(call, range);
  const Array input = call.inputs[0].read(range.begin, range.count);
  if (!is_inexact(input.dtype())) return expect_whole_sums(input, updates);
  return in_higher_precision(input.dtype(), [&](auto wide) {
    return expect_real_sums<decltype(wide)>(call, input, updates);
  });
}

}  // namespace

std::vector<Reference> indexing_references() {
  return {{"index_select", expect_index_select},
          {"gather", expect_gather},
          {.op = "scatter", .expect = expect_scatter, .verify = verify_scatter},
          {"scatter_add", expect_scatter_add},
          {"embedding", expect_embedding}};
}

}  // namespace opcert
