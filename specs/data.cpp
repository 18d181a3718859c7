#include <opcert/specs/data.h>

#include <opcert/specs/element_source.h>
#include <opcert/specs/strfmt.h>

#include <cmath>
#include <cstring>
#include <utility>

namespace opcert {
namespace {

// In the order of DataKind.
constexpr auto kinds = std::to_array<DataKindInfo>({
    {DataKind::custom, "custom", "", "", 0, 0, false, false},
    {DataKind::zeros, "zeros", "", "", 0, 0, false, false},
    {DataKind::constant, "constant", "", "", 0, 0, false, false},
    {DataKind::eye, "eye", "", "", 0, 0, false, false},
    {DataKind::arange, "arange", "start", "step", 0, 1, false, false},
    {DataKind::linspace, "linspace", "start", "end", 0, 1, false, false},
    {DataKind::uniform, "uniform", "low", "high", 0, 1, true, false},
    {DataKind::normal, "normal", "mean", "std", 0, 1, true, false},
    {DataKind::bernoulli, "bernoulli", "p", "", 0.5, 0, true, false},
    {DataKind::special, "special", "p", "", 0.5, 0, true, false},
    {DataKind::distinct, "distinct", "low", "high", -8, 8, true, false},
    {DataKind::integers, "integers", "low", "high", 0, 3, true, false},
    {DataKind::permutation, "permutation", "limit", "", 1, 0, true, true},
    {DataKind::ties, "ties", "unit", "", 1, 0, true, false},
    {DataKind::cast_edges, "cast_edges", "", "", 0, 0, true, false},
    {DataKind::big_integers, "big_integers", "", "", 0, 0, true, false},
    {DataKind::wide, "wide", "low_exponent", "high_exponent", -1074, 1023, true, false},
    {DataKind::bits, "bits", "start", "", 0, 0, false, false},
    {DataKind::exact, "exact", "", "", 0, 0, true, true},
    {DataKind::bool_bytes, "bool_bytes", "", "", 0, 0, true, false},
    {DataKind::fp8_edges, "fp8_edges", "", "", 0, 0, true, false},
});

void apply(const Patch& patch, std::int64_t begin, Array& values) {
  const std::int64_t skipped = std::max<std::int64_t>(begin - patch.begin, 0);
  for (std::int64_t k = (skipped + patch.step - 1) / patch.step; k < patch.count; ++k) {
    const std::int64_t index = patch.begin + k * patch.step - begin;
    if (index >= values.size()) return;
    values.set(index, patch.value);
  }
}

void validate_parameters(const DataSpec& data, const Dims& shape) {
  const DataKindInfo& kind = info(data.kind);
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) throw Error(strfmt("data of kind {}: {}", kind.name, what));
  };
  require(std::isfinite(data.a) && std::isfinite(data.b), "its parameters must be finite");
  require(data.period >= 0, "period cannot be negative");
  require(!kind.has_axis || (data.axis >= 0 && data.axis < std::max(shape.size(), 1)),
          "axis is not a dim of the tensor");
  require(!kind.a_name.starts_with("low") || data.a <= data.b, "the low end is above the high one");
  require(kind.a_name != "p" || (data.a >= 0 && data.a <= 1), "p must be between 0 and 1");
  require(data.kind != DataKind::integers || std::max(-data.a, data.b) <= 0x1p62,
          "its range is limited to 2^62");
  require(data.kind != DataKind::permutation || (data.a >= 1 && data.a <= 0x1p40),
          "limit must be between 1 and 2^40");
  require(data.kind != DataKind::bits || std::abs(data.a) < 0x1p63, "start is limited to 2^63");
}

}  // namespace

DataSpec DataSpec::of(DataKind kind, std::uint64_t seed) {
  return of(kind, info(kind).default_a, info(kind).default_b, seed);
}

DataSpec DataSpec::of(DataKind kind, double a, double b, std::uint64_t seed) {
  const DataKindInfo& about = info(kind);
  return {.kind = kind,
          .a = about.a_name.empty() ? about.default_a : a,
          .b = about.b_name.empty() ? about.default_b : b,
          .seed = about.seeded ? seed : 0};
}

DataSpec DataSpec::custom(Array values) {
  DataSpec data = of(DataKind::custom);
  data.values = std::move(values);
  return data;
}

DataSpec DataSpec::constant(Scalar value) {
  DataSpec data = of(DataKind::constant);
  data.value = value;
  return data;
}

std::span<const DataKindInfo> data_kinds() { return kinds; }

const DataKindInfo& info(DataKind kind) { return kinds[static_cast<std::size_t>(kind)]; }

void validate(const DataSpec& data, DType dtype, const Dims& shape) {
  const std::int64_t size = shape.product();
  if (data.kind == DataKind::custom && data.values.size() != size) {
    throw Error(strfmt("data has {} values, but shape [{}] has {} elements", data.values.size(),
                       to_string(shape), size));
  }
  if (data.kind == DataKind::constant && !holds(dtype, data.value)) {
    throw Error(strfmt("{} cannot hold {}", name(dtype), to_string(data.value)));
  }
  validate_parameters(data, shape);
  for (const Patch& patch : data.patches) {
    const bool inside = patch.begin >= 0 && patch.begin < size && patch.count >= 1 &&
                        patch.step >= 1 && patch.count - 1 <= (size - 1 - patch.begin) / patch.step;
    if (!inside) {
      throw Error(strfmt("a patch of {} values from {} in steps of {} does not fit in {} elements",
                         patch.count, patch.begin, patch.step, size));
    }
    if (!holds(dtype, patch.value)) {
      throw Error(strfmt("{} cannot hold {}", name(dtype), to_string(patch.value)));
    }
  }
}

Array generate(const DataSpec& data, DType dtype, const Dims& shape, std::int64_t begin,
               std::int64_t count) {
  Array values;
  if (data.kind == DataKind::custom) {
    values = data.values.slice(begin, count).converted(dtype);
    if (!data.patches.empty()) values = values.clone();
  } else {
    values = Array(dtype, count);
    const bool same = data.kind == DataKind::zeros || data.kind == DataKind::constant;
    const std::int64_t period = same ? 1 : data.period;
    const std::int64_t made = period > 0 ? std::min(period, count) : count;
    const ElementSource source(data, dtype, shape);
    const std::int64_t index = period > 0 ? begin % period : begin;
    const std::int64_t first = period > 0 ? std::min(made, period - index) : made;
    source.write(index, first, values, 0);
    source.write(0, made - first, values, first);
    for (std::int64_t done = made; done < count; done *= 2) {
      std::memcpy(values.at(done), values.data(), std::min(done, count - done) * size_of(dtype));
    }
  }
  for (const Patch& patch : data.patches) apply(patch, begin, values);
  return values;
}

}  // namespace opcert
