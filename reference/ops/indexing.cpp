// Ops that read or write where indices or a mask say; and nonzero, which makes indices.
#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/arrays/take.h>
#include <opcert/reference/bounded.h>
#include <opcert/reference/bounds/interval.h>
#include <opcert/reference/bounds/terms.h>
#include <opcert/reference/bounds/updates.h>
#include <opcert/reference/families.h>
#include <opcert/specs/rules.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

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

// For each element that the indices of `index` or index_put select, its place in the input.
Wholes subscript_places(const Call& call, int count, Dims& part) {
  const Dims& input = call.inputs[0].shape();
  for (int i = 1; i <= count; ++i) part = *broadcast_shapes(part, call.inputs[i].shape());
  Wholes rows = Wholes::Zero(part.product());
  for (int dim = 0; dim < count && rows.size() > 0; ++dim) {
    const Wholes given = to_wholes(broadcast(call.inputs[dim + 1], part, {.count = rows.size()}));
    rows = rows * input[dim] + (given < 0).select(given + input[dim], given);
  }
  for (int dim = count; dim < input.size(); ++dim) part.push_back(input[dim]);
  const std::int64_t width = input.product(count, input.size());
  Wholes places(part.product());
  for (std::int64_t i = 0; i < places.size(); ++i) places[i] = rows[i / width] * width + i % width;
  return places;
}

Expected expect_index(const Call& call, const Range& range) {
  Dims part;
  const Wholes places = subscript_places(call, static_cast<int>(call.inputs.size()) - 1, part);
  return through_f32(
      expect_taken(call, call.inputs[0].all(), places.segment(range.begin, range.count)));
}

Updates scattered(const Call& call, const Range& range) {
  const Values& index = call.inputs[1];
  const Values& source = call.inputs[2];
  const Range all{.count = index.size()};
  const Dims strides = strides_of(source);
  Wholes places = sum_over_dims(index.shape(), all, [&](int dim, std::int64_t at) {
    return source.is_scalar() ? 0 : at * strides[dim];
  });
  return {pointed_at(call, all), source.all(), std::move(places), range};
}

Updates added_slices(const Call& call, const Range& range) {
  const Values& source = call.inputs[2];
  const Wholes index = to_wholes(call.inputs[1].all());
  const Dims strides = strides_of(call.inputs[0]);
  const int axis = axis_of(call);
  const Wholes targets = sum_over_dims(
      with_a_dim(source.shape()), {.count = source.size()},
      [&](int dim, std::int64_t at) { return (dim == axis ? index[at] : at) * strides[dim]; });
  return {targets, source.all(), range};
}

Updates put_values(const Call& call, const Range& range) {
  Dims part;
  const Wholes targets = subscript_places(call, static_cast<int>(call.inputs.size()) - 2, part);
  const Values& values = call.inputs.back();
  const Array all =
      targets.size() > 0 ? broadcast(values, part, {.count = targets.size()}) : values.all();
  return {targets, all, range};
}

Array old_values(const Call& call, const Range& range) {
  return call.inputs[0].read(range.begin, range.count);
}

// An element that several sources aim at is left to verify_writes.
Expected expect_writes(const Call& call, const Array& input, const Updates& updates) {
  Array result = input.clone();
  std::vector<bool> written(input.size());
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

std::optional<Violation> verify_writes(const Array& got, const Updates& updates) {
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

Expected expect_scatter(const Call& call, const Range& range) {
  const Updates updates = scattered(call, range);
  const Array input = old_values(call, range);
  if (!call.inputs[2].is_scalar()) return expect_writes(call, input, updates);
  Wholes places = counting(range.count);
  for (const std::int64_t target : updates.targets) places[target] = nowhere;
  return through_f32(expect_taken(call, input, places, call.inputs[2].all()));
}

std::optional<Violation> verify_scatter(const Call& call, std::span<const Array> results) {
  if (call.inputs[2].is_scalar()) return std::nullopt;
  return verify_writes(results[0], scattered(call, {.count = results[0].size()}));
}

Expected expect_scatter_add(const Call& call, const Range& range) {
  return expect_sums(call, old_values(call, range), scattered(call, range));
}

Expected expect_scatter_reduce(const Call& call, const Range& range) {
  return expect_reduced(call, old_values(call, range), scattered(call, range));
}

Expected expect_index_add(const Call& call, const Range& range) {
  return expect_sums(call, old_values(call, range), added_slices(call, range));
}

Expected expect_index_put(const Call& call, const Range& range) {
  const auto expect = call.attrs.flag("accumulate") ? expect_sums : expect_writes;
  return expect(call, old_values(call, range), put_values(call, range));
}

std::optional<Violation> verify_index_put(const Call& call, std::span<const Array> results) {
  if (call.attrs.flag("accumulate")) return std::nullopt;
  return verify_writes(results[0], put_values(call, {.count = results[0].size()}));
}

Expected expect_masked_scatter(const Call& call, const Range& range) {
  const Dims& shape = call.results[0].shape;
  const Wholes mask =
      to_wholes(broadcast(call.inputs[1], shape, {.count = range.begin + range.count}));
  Wholes targets((mask != 0).count());
  for (std::int64_t i = 0, next = 0; i < mask.size(); ++i) {
    if (mask[i] != 0) targets[next++] = i;
  }
  return expect_writes(call, broadcast(call.inputs[0], shape, range),
                       {targets, call.inputs[2].all(), range});
}

// Some columns of the rows that one bag names, without those of padding.
struct BagPart {
  Array row(std::size_t member) const { return weight.read(starts[member], width); }

  const Values& weight;
  std::int64_t at;  // from the start of the range
  std::int64_t width;
  Integers starts;  // in weight
  Integers places;  // in the input
};

void for_each_bag_part(const Call& call, const Range& range,
                       const std::function<void(const BagPart&)>& visit) {
  constexpr std::int64_t most_columns = 1024;
  const Values& index = call.inputs[0];
  const Values& weight = call.inputs[1];
  const Values& offsets = call.inputs[2];
  const std::int64_t rows = weight.shape()[0];
  const std::int64_t width = weight.shape()[1];
  const std::int64_t padding =
      call.attrs.has("padding_idx") ? (call.attrs.integer("padding_idx") + rows) % rows : -1;
  const auto start_of = [&](std::int64_t bag) {
    if (offsets.is_absent()) return bag * index.shape()[1];
    return bag < offsets.size() ? to_wholes(offsets.read(bag, 1))[0] : index.size();
  };
  for (BagPart part{weight, 0, 0}; part.at < range.count; part.at += part.width) {
    const std::int64_t bag = (range.begin + part.at) / width;
    const std::int64_t column = (range.begin + part.at) % width;
    const std::int64_t first = start_of(bag);
    const Wholes named = to_wholes(index.read(first, start_of(bag + 1) - first));
    part.width = std::min({most_columns, width - column, range.count - part.at});
    part.starts.clear();
    part.places.clear();
    for (std::int64_t i = 0; i < named.size(); ++i) {
      if (named[i] == padding) continue;
      part.starts.push_back(named[i] * width + column);
      part.places.push_back(first + i);
    }
    visit(part);
  }
}

// Under `fast`, a mean may round its sum and its count to 16 bits.
template <class T>
Estimate<T> bag_mean(const Call& call, const SumOfTerms<T>& sum, std::int64_t count) {
  Estimate<T> mean = sum.mean(count);
  const DType dtype = call.results[0].dtype;
  const T unit = narrow_unit(dtype, call.accuracy);
  if (unit == 0 || !std::isfinite(mean.value)) return mean;
  const T size = std::abs(mean.value) + mean.error;
  mean.error += narrow_rounding(dtype, size * count) / count + unit * (1 + 3 * unit) * size;
  if (size * count > to_double(highest(dtype))) mean.leeway |= leeway::or_infinity;
  return mean;
}

template <class T>
Expected expect_bag_sums(const Call& call, const Range& range) {
  const bool averages = call.attrs.text("mode") == "mean";
  Estimates estimates(call, range.count);
  for_each_bag_part(call, range, [&](const BagPart& part) {
    std::vector<SumOfTerms<T>> sums(part.width, SumOfTerms<T>(call.accuracy));
    for (std::size_t member = 0; member < part.starts.size(); ++member) {
      const Reals row = to_reals(part.row(member));
      for (std::int64_t i = 0; i < part.width; ++i) sums[i].add(row[i]);
    }
    const std::int64_t count = std::ssize(part.starts);
    for (std::int64_t i = 0; i < part.width; ++i) {
      estimates.set(part.at + i,
                    averages && count > 0 ? bag_mean(call, sums[i], count) : sums[i].sum());
    }
  });
  return estimates.expected();
}

// A bag may name a row many times, so its errors are not those of random terms.
template <class T>
Expected expect_weighted_bags(const Call& call, const Range& range) {
  Estimates estimates(call, range.count);
  for_each_bag_part(call, range, [&](const BagPart& part) {
    BoundedArray<T> sums(part.width);
    for (std::size_t member = 0; member < part.starts.size(); ++member) {
      const Array factor = call.inputs[3].read(part.places[member], 1);
      sums += bounded<T>(part.row(member), call.accuracy) * bounded<T>(factor, call.accuracy)[0];
    }
    for (std::int64_t i = 0; i < part.width; ++i) {
      estimates.set(part.at + i, Estimate<T>{sums[i].value(), sums[i].error(), sums[i].leeway()});
    }
  });
  return estimates.expected();
}

// PyTorch documents the maximum of `amax`, but its kernels pass over any NaN that is not first.
Expected expect_bag_maxima(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  Reals with_nan = Reals::Zero(range.count);
  Reals without_nan = with_nan;
  for_each_bag_part(call, range, [&](const BagPart& part) {
    auto with = with_nan.segment(part.at, part.width);
    auto without = without_nan.segment(part.at, part.width);
    for (std::size_t member = 0; member < part.starts.size(); ++member) {
      const Reals row = to_reals(part.row(member));
      if (member == 0) with = without = row;
      with = (row.isNaN() || row > with).select(row, with);
      without = (without.isNaN() || row > without).select(row, without);
    }
  });
  Expected expected{.value = from_reals(dtype, with_nan),
                    .leeway = leeway::nan_payload | leeway::zero_sign};
  if (with_nan.isNaN().any()) expected.alternatives.push_back(from_reals(dtype, without_nan));
  if (call.accuracy == Accuracy::fast) {
    expected.alternatives.push_back(from_reals(dtype, flushed(dtype, without_nan)));
  }
  return expected;
}

Expected expect_embedding_bag(const Call& call, const Range& range) {
  if (call.attrs.text("mode") == "max") return expect_bag_maxima(call, range);
  return in_higher_precision(call.results[0].dtype, [&]<class T>(T) {
    return call.inputs[3].is_absent() ? expect_bag_sums<T>(call, range)
                                      : expect_weighted_bags<T>(call, range);
  });
}

// The spec has counted the rows by the elements' bits; this goes by their values.
Expected expect_nonzero(const Call& call, const Range& range) {
  constexpr std::int64_t chunk = std::int64_t{1} << 16;
  const Values& input = call.inputs[0];
  const std::int64_t rank = input.shape().size();
  const std::int64_t parts = is_complex(input.dtype()) ? 2 : 1;
  const std::int64_t first_row = range.begin / rank;
  const std::int64_t end_row = (range.begin + range.count - 1) / rank + 1;
  const bool is_last = end_row == call.results[0].shape[0];
  Wholes rows((end_row - first_row) * rank);
  std::int64_t found = 0;
  for (std::int64_t begin = 0; begin < input.size() && (is_last || found < end_row);
       begin += chunk) {
    const Reals values = to_reals(input.read(begin, std::min(chunk, input.size() - begin)));
    for (std::int64_t i = 0; i < values.size(); i += parts) {
      if (values[i] == 0 && values[i + parts - 1] == 0) continue;
      const std::int64_t row = found++;
      if (row < first_row || row >= end_row) continue;
      std::ranges::copy(unravel(begin + i / parts, input.shape()), &rows[(row - first_row) * rank]);
    }
  }
  if (is_last ? found != end_row : found < end_row) {
    throw Error("the spec and the reference of nonzero count its rows differently");
  }
  return {.value = from_wholes(i64, rows.segment(range.begin % rank, range.count))};
}

}  // namespace

std::vector<Reference> indexing_references() {
  return {{"index_select", expect_index_select},
          {"gather", expect_gather},
          {.op = "scatter", .expect = expect_scatter, .verify = verify_scatter},
          {"scatter_add", expect_scatter_add},
          {"scatter_reduce", expect_scatter_reduce},
          {"index_add", expect_index_add},
          {"index", expect_index},
          {.op = "index_put", .expect = expect_index_put, .verify = verify_index_put},
          {"masked_scatter", expect_masked_scatter},
          {"embedding", expect_embedding},
          {"embedding_bag", expect_embedding_bag},
          {"nonzero", expect_nonzero}};
}

}  // namespace opcert
