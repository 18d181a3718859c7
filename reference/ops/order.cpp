// sort, argsort and topk. Element by element, `expect` says what every right order has in common;
// `verify` then checks that the indices are one such order, and that the values follow them.
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/arrays/take.h>
#include <opcert/reference/families.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace opcert {
namespace {

// The input as (outer, length, inner) and the results as (outer, kept, inner).
struct Ordering {
  explicit Ordering(const Call& call) : has_values(call.results.size() == 2) {
    const Attrs& attrs = call.attrs;
    const bool top = attrs.has("k");
    descending = attrs.flag(top ? "largest" : "descending");
    sorted = !top || attrs.flag("sorted");
    stable = !top && attrs.flag("stable");
    const Dims& shape = call.inputs[0].shape();
    if (shape.empty()) return;
    const int axis = axis_from_front(attrs.integer("dim"), shape.size());
    length = shape[axis];
    kept = call.results[0].shape[axis];
    inner = shape.product(axis + 1, shape.size());
  }

  // Where a row starts, among rows of that length.
  std::int64_t start(std::int64_t row, std::int64_t row_length) const {
    return row / inner * row_length * inner + row % inner;
  }

  // Integers that ascend as the result does. Both zeros tie, and so do all NaNs, above infinity.
  Wholes ranks(const Array& values) const {
    const auto rank_of = [](double value) {
      if (std::isnan(value)) return std::numeric_limits<std::int64_t>::max();
      const auto magnitude = std::bit_cast<std::int64_t>(std::abs(value));
      return value < 0 ? -magnitude : magnitude;
    };
    Wholes result = is_floating(values.dtype()) ? Wholes(to_reals(values).unaryExpr(rank_of))
                                                : to_wholes(values);
    if (descending) result = -1 - result;
    return result;
  }

  bool has_values;
  bool descending = false;
  bool sorted = true;
  bool stable = false;
  std::int64_t length = 1;
  std::int64_t kept = 1;
  std::int64_t inner = 1;
};

std::int64_t whole_rows(const Call& call, int /*result*/) {
  const Ordering order(call);
  return order.kept * order.inner;
}

// The indices of a stable sort, laid out as `count` elements of the result.
Wholes stable_indices(const Ordering& order, const Wholes& ranks, std::int64_t count) {
  Wholes indices(count);
  std::vector<std::pair<std::int64_t, std::int64_t>> entries(order.length);
  for (std::int64_t row = 0; row < count / order.kept; ++row) {
    const std::int64_t from = order.start(row, order.length);
    for (std::int64_t i = 0; i < order.length; ++i) entries[i] = {ranks[from + i * order.inner], i};
    const auto end = entries.begin() + order.kept;
    std::nth_element(entries.begin(), end, entries.end());
    std::sort(entries.begin(), end);
    const std::int64_t to = order.start(row, order.kept);
    for (std::int64_t i = 0; i < order.kept; ++i) indices[to + i * order.inner] = entries[i].second;
  }
  return indices;
}

Expected expect_indices(const Ordering& order, const Wholes& indices) {
  Expected expected{.value = from_wholes(i64, indices)};
  if (order.stable) return expected;
  expected.low = from_wholes(i64, Wholes::Zero(indices.size()));
  expected.high = from_wholes(i64, Wholes::Constant(indices.size(), order.length - 1));
  return expected;
}

bool has_both_zeros(const Reals& values, std::int64_t from, const Ordering& order) {
  bool positive = false;
  bool negative = false;
  for (std::int64_t i = 0; i < order.length; ++i) {
    const double value = values[from + i * order.inner];
    if (value == 0) (std::signbit(value) ? negative : positive) = true;
  }
  return positive && negative;
}

Expected expect_values(const Ordering& order, const Array& input, Wholes places) {
  const bool zeros_may_swap = !order.stable && is_floating(input.dtype());
  const Reals reals = zeros_may_swap ? to_reals(input) : Reals();
  Expected expected{.leeway = leeway::nan_payload};
  for (std::int64_t row = 0; row < places.size() / order.kept; ++row) {
    const std::int64_t from = order.start(row, order.length);
    const std::int64_t to = order.start(row, order.kept);
    const bool swaps = zeros_may_swap && has_both_zeros(reals, from, order);
    if (swaps) expected.element_leeway.resize(places.size());
    for (std::int64_t i = to; i < to + order.kept * order.inner; i += order.inner) {
      places[i] = from + places[i] * order.inner;
      if (swaps) expected.element_leeway[i] = leeway::zero_sign;
    }
  }
  expected.value = take(input, places);
  // Which element stands where is open, and for bool so is the byte that says true.
  if (!order.sorted || (input.dtype() == boolean && map_as<std::uint8_t>(input).maxCoeff() > 1)) {
    expected.leeway = leeway::unspecified;
  }
  return expected;
}

Expected expect_order(const Call& call, const Range& range) {
  const Ordering order(call);
  const Array input = call.inputs[0].read(range.begin / order.kept * order.length,
                                          range.count / order.kept * order.length);
  Wholes indices = stable_indices(order, order.ranks(input), range.count);
  if (order.has_values && range.result == 0) return expect_values(order, input, std::move(indices));
  return expect_indices(order, indices);
}

std::optional<Violation> verify_order(const Call& call, std::span<const Array> results) {
  if (results[0].empty()) return std::nullopt;
  const Ordering order(call);
  const int result = order.has_values ? 1 : 0;
  const Wholes ranks = order.ranks(call.inputs[0].all());
  const Wholes got = order.has_values ? order.ranks(results[0]) : Wholes();
  const std::span<const std::int64_t> indices = results[result].as<std::int64_t>();
  std::vector<std::int64_t> last_taken_by(order.length, -1);
  for (std::int64_t row = 0; row < std::ssize(indices) / order.kept; ++row) {
    const std::int64_t from = order.start(row, order.length);
    const std::int64_t to = order.start(row, order.kept);
    std::int64_t worst = std::numeric_limits<std::int64_t>::min();
    std::int64_t worst_at = to;
    for (std::int64_t at = to; at < to + order.kept * order.inner; at += order.inner) {
      const std::int64_t index = indices[at];
      if (index < 0 || index >= order.length)
        return Violation{result, at, "an index is outside its row"};
      if (std::exchange(last_taken_by[index], row) == row) {
        return Violation{result, at, "an index occurs twice in its row"};
      }
      const std::int64_t rank = ranks[from + index * order.inner];
      if (order.has_values && got[at] != rank) {
        return Violation{result, at, "an index does not point at the value beside it"};
      }
      if (rank < worst && order.sorted) return Violation{result, at, "the row is out of order"};
      if (rank > worst) std::tie(worst, worst_at) = std::pair(rank, at);
    }
    for (std::int64_t i = 0; i < order.length && order.kept < order.length; ++i) {
      if (last_taken_by[i] == row || ranks[from + i * order.inner] >= worst) continue;
      return Violation{result, worst_at,
                       "an element is taken before a better one that is left out"};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Reference> order_references() {
  return {{"sort", expect_order, whole_rows, verify_order},
          {"argsort", expect_order, whole_rows, verify_order},
          {"topk", expect_order, whole_rows, verify_order}};
}

}  // namespace opcert
