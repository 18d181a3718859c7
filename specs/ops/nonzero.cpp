// nonzero. Its result has a row for each element that is not zero, so the rule reads the input's
// data, which is a part of the case like its shape.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <set>
#include <utility>

namespace opcert {
namespace {

// An element is zero if it has no bit set but a floating part's sign.
std::int64_t count_nonzero(const Array& values) {
  const int size = size_of(part_of(values.dtype()));
  const int parts = size_of(values.dtype()) / size;
  const std::byte last_mask{static_cast<std::uint8_t>(is_inexact(values.dtype()) ? 0x7f : 0xff)};
  const std::byte* next = values.data();
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < values.size(); ++i) {
    std::byte bits{};
    for (int part = 0; part < parts; ++part) {
      for (int byte = 1; byte < size; ++byte) bits |= *next++;
      bits |= *next++ & last_mask;
    }
    count += bits != std::byte{} ? 1 : 0;
  }
  return count;
}

// From one period and the patches, so that billions of elements take no time. Nothing for data that
// has to be read through.
std::optional<std::int64_t> count_by_period(const InputSpec& input) {
  constexpr std::int64_t most_patched = 256;
  const DataSpec& data = input.data;
  const std::int64_t size = input.layout.numel();
  const bool is_level = data.kind == DataKind::zeros || data.kind == DataKind::constant;
  const std::int64_t period = is_level ? 1 : data.period;
  if (period == 0 || period >= size || data.kind == DataKind::custom) return std::nullopt;
  if (input.layout.overlaps_itself()) return std::nullopt;
  std::set<std::int64_t> patched;
  for (const Patch& patch : data.patches) {
    if (std::ssize(patched) + patch.count > most_patched) return std::nullopt;
    for (std::int64_t i = 0; i < patch.count; ++i) patched.insert(patch.begin + i * patch.step);
  }
  DataSpec bare = data;
  bare.patches.clear();
  const Array first = generate(bare, input.dtype, input.shape(), 0, period);
  std::int64_t count =
      size / period * count_nonzero(first) + count_nonzero(first.slice(0, size % period));
  for (const std::int64_t at : patched) {
    count += count_nonzero(generate(data, input.dtype, input.shape(), at, 1)) -
             count_nonzero(first.slice(at % period, 1));
  }
  return count;
}

std::int64_t count_nonzero(const InputSpec& input) {
  constexpr std::int64_t chunk = std::int64_t{1} << 20;
  if (const std::optional<std::int64_t> count = count_by_period(input)) return *count;
  if (input.layout.numel() > std::int64_t{1} << 35) throw Error("inputs[0]: is too large to count");
  const Values values(input);
  std::int64_t count = 0;
  for (std::int64_t begin = 0; begin < values.size(); begin += chunk) {
    count += count_nonzero(values.read(begin, std::min(chunk, values.size() - begin)));
  }
  return count;
}

Inference nonzero_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  if (!all_dtypes.contains(input.dtype) || attrs.flag("as_tuple")) {
    throw Error(strfmt("opcert has no reference for {} {}", test.op,
                       attrs.flag("as_tuple") ? "as a tuple" : strfmt("of {}", name(input.dtype))));
  }
  validate(test);
  return Inference::of(i64, {count_nonzero(input), input.layout.rank()});
}

// A larger tensor gets only a few such elements, or its result would outweigh it many times.
constexpr std::int64_t most_dense = std::int64_t{1} << 22;

// Among zeros, elements at both ends and a few between.
void draw_scattered(Draw& draw) {
  Random& random = draw.random();
  const std::int64_t size = draw.shape().product();
  DataSpec data = DataSpec::constant(false);
  if (size > 0) {
    for (const std::int64_t at : {std::int64_t{0}, random.between(0, size - 1), size / 2}) {
      if (random.chance(0.7)) data.patches.push_back({at, 1, 1, true});
    }
    data.patches.push_back({size - 1, 1, 1, true});
  }
  draw.tensor(draw.shape(), draw.dtype(), std::move(data));
}

void draw_with_zeros(Draw& draw, DataKind kind, double a, double b) {
  const std::int64_t size = draw.shape().product();
  if (size > most_dense) return draw_scattered(draw);
  DataSpec data = DataSpec::of(kind, a, b, data_seed(draw));
  if (size > 16384) data.period = size % 5003 == 0 ? 5009 : 5003;
  draw.tensor(draw.shape(), draw.dtype(), std::move(data));
}

void draw_any_values(Draw& draw) {
  draw.shape().product() > most_dense ? draw.reject() : draw.tensor(draw.shape());
}

}  // namespace

std::vector<OpSpec> nonzero_specs() {
  const auto with = [](DataKind kind, double a, double b = 0) {
    return [=](Draw& draw) { draw_with_zeros(draw, kind, a, b); };
  };
  // The plan's own data has few zeros, and without those no misplaced element shows.
  return {{.name = "nonzero",
           .family = "indexing",
           .torch_path = "torch.nonzero",
           .params = {tensor_param("input"), keyword_param("as_tuple", ParamType::flag, false)},
           .dtypes = all_dtypes,
           .rule = nonzero_rule,
           .variants = {{"half are zero", with(DataKind::bernoulli, 0.5)},
                        {"any values", draw_any_values},
                        {"either sign", with(DataKind::integers, -1, 1)},
                        {"most are zero", with(DataKind::bernoulli, 0.03)},
                        {"few are zero", with(DataKind::bernoulli, 0.97)},
                        {"a few at the ends", draw_scattered}}}};
}

}  // namespace opcert
