#include <opcert/specs/files/case_file_tensors.h>

#include <opcert/specs/files/case_file.h>
#include <opcert/specs/files/case_file_numbers.h>
#include <opcert/specs/names.h>
#include <opcert/specs/strfmt.h>

#include <utility>

namespace opcert {
namespace {

DType read_dtype(JsonValue value) {
  return value.blame([&] { return parse_dtype(value.string()); });
}

Dims read_dims(JsonValue list) {
  if (list.size() > max_rank) {
    list.fail(strfmt("rank {} is above the limit of {}", list.size(), max_rank));
  }
  Dims dims;
  for (const JsonValue item : list) dims.push_back(read_integer(item));
  return dims;
}

Dims read_shape(JsonValue list) {
  const Dims shape = read_dims(list);
  list.blame([&] { validate(Layout{shape, Dims::filled(shape.size(), 0)}); });
  return shape;
}

Layout read_layout(JsonValue tensor) {
  const Dims shape = read_shape(tensor.at("shape"));
  const std::optional<JsonValue> strides = tensor.find("strides");
  Layout layout = strides ? Layout::strided(shape, read_dims(*strides)) : Layout::row_major(shape);
  strides.value_or(tensor).blame([&] { validate(layout); });
  if (const auto offset = tensor.find("offset")) {
    layout.offset = read_integer(*offset);
    offset->blame([&] { validate(layout); });
  }
  return layout;
}

bool is_pair(DType dtype) { return is_complex(dtype) || is_packed(dtype); }

// Where an element is a pair, as [re, im], the innermost lists are no level of nesting.
bool is_nested(JsonValue list, DType dtype) {
  if (list.size() == 0 || !list.begin().is(JsonType::list)) return false;
  const JsonValue first = list.begin();
  return !is_pair(dtype) || first.size() == 0 || first.begin().is(JsonType::list);
}

// Visits the elements of lists that are nested as the shape is, from `dim` on.
template <class Visit>
void for_each_nested(JsonValue value, const Dims& shape, int dim, const Visit& visit) {
  if (dim == shape.size()) return visit(value);
  if (!value.is(JsonType::list) || value.size() != shape[dim]) {
    const std::string given =
        value.is(JsonType::list) ? strfmt("one of {}", value.size()) : value.describe();
    value.fail(
        strfmt("shape [{}] needs a list of {} here, not {}", to_string(shape), shape[dim], given));
  }
  for (const JsonValue item : value) for_each_nested(item, shape, dim + 1, visit);
}

// The counts are checked first, so that a shape alone cannot make us allocate.
Array read_values(JsonValue data, DType dtype, const Dims& shape) {
  // Python's tolist() makes a bare value of a 0-dim tensor.
  const bool bare =
      shape.empty() && (!data.is(JsonType::list) || (is_pair(dtype) && data.size() == 2));
  const bool flat = !bare && (shape.empty() || !is_nested(data, dtype));
  if (flat && data.size() != shape.product()) {
    data.fail(strfmt("has {} value{}, but shape [{}] has {} element{}", data.size(),
                     data.size() == 1 ? "" : "s", to_string(shape), shape.product(),
                     shape.product() == 1 ? "" : "s"));
  }
  const Dims nesting = flat ? Dims{shape.product()} : shape;
  if (!flat) for_each_nested(data, nesting, 0, [](JsonValue /*element*/) {});

  Array values(dtype, shape.product());
  std::int64_t index = 0;
  for_each_nested(data, nesting, 0,
                  [&](JsonValue element) { read_element(element, values, index++); });
  return values;
}

Patch read_patch(JsonValue value, DType dtype) {
  value.allow_only({"begin", "count", "step", "value"});
  Patch patch{.begin = read_integer(value.at("begin")),
              .value = read_value(value.at("value"), dtype)};
  if (const auto count = value.find("count")) patch.count = read_integer(*count);
  if (const auto step = value.find("step")) patch.step = read_integer(*step);
  return patch;
}

const DataKindInfo& read_kind(JsonValue value) {
  std::vector<std::string> known;
  for (const DataKindInfo& kind : data_kinds()) {
    if (kind.name == value.string()) return kind;
    known.emplace_back(kind.name);
  }
  value.fail(unknown_name("kind of data", value.string(), known));
}

DataSpec read_generator(JsonValue value, DType dtype, const Dims& shape) {
  const DataKindInfo& kind = read_kind(value.at("kind"));
  std::vector<std::string_view> keys{"kind", "seed", "axis", "period", "patches"};
  for (const std::string_view key : {kind.a_name, kind.b_name}) {
    if (!key.empty()) keys.push_back(key);
  }
  if (kind.kind == DataKind::constant) keys.emplace_back("value");
  if (kind.kind == DataKind::custom) keys.emplace_back("values");
  value.allow_only(keys);

  DataSpec data = DataSpec::of(kind.kind);
  if (kind.kind == DataKind::constant) data.value = read_value(value.at("value"), dtype);
  if (kind.kind == DataKind::custom) data.values = read_values(value.at("values"), dtype, shape);
  if (const auto a = value.find(kind.a_name)) data.a = read_real(*a);
  if (const auto b = value.find(kind.b_name)) data.b = read_real(*b);
  if (const auto seed = value.find("seed")) data.seed = read_seed(*seed);
  if (const auto axis = value.find("axis")) data.axis = read_small_integer(*axis);
  if (const auto period = value.find("period")) data.period = read_integer(*period);
  if (const auto patches = value.find("patches")) {
    for (const JsonValue patch : *patches) data.patches.push_back(read_patch(patch, dtype));
  }
  value.blame([&] { validate(data, dtype, shape); });
  return data;
}

DataSpec read_data(JsonValue value, DType dtype, const Dims& shape) {
  if (value.is(JsonType::object)) return read_generator(value, dtype, shape);
  return DataSpec::custom(read_values(value, dtype, shape));
}

Placement read_placement(JsonValue value) {
  value.allow_only({"edge", "slack"});
  Placement placement;
  if (const auto edge = value.find("edge")) {
    placement.edge = edge->blame(
        [&] { return parse_name<Placement::Edge>("edge", edge_names, edge->string()); });
  }
  if (const auto slack = value.find("slack")) placement.slack = read_integer(*slack);
  return placement;
}

}  // namespace

int read_small_integer(JsonValue value) {
  const std::int64_t whole = read_integer(value);
  if (!std::in_range<int>(whole)) value.fail(strfmt("{} is out of range", whole));
  return static_cast<int>(whole);
}

InputSpec read_tensor(JsonValue value) {
  value.allow_only(
      {"dtype", "shape", "strides", "offset", "data", "storage", "storage_size", "placement"});
  const DType dtype = read_dtype(value.at("dtype"));
  InputSpec spec = InputSpec::tensor(dtype, read_layout(value));
  if (const auto data = value.find("data")) spec.data = read_data(*data, dtype, spec.shape());
  if (const auto storage = value.find("storage")) {
    spec.storage = read_small_integer(*storage);
    if (spec.storage < 0) storage->fail("a storage's number cannot be negative");
  }
  if (const auto size = value.find("storage_size")) spec.storage_size = read_integer(*size);
  if (const auto placement = value.find("placement")) spec.placement = read_placement(*placement);
  return spec;
}

InputSpec read_input(JsonValue value) {
  if (value.is(JsonType::null)) return InputSpec::absent();
  if (!value.is(JsonType::object)) {
    value.fail(strfmt(R"(must be a tensor, {{"scalar": ...}} or null, not {})", value.describe()));
  }
  if (!value.find("dtype") && !value.find("shape")) {
    value.allow_only({"scalar", "dtype", "shape", "strides", "offset", "data"});
  }
  const std::optional<JsonValue> scalar = value.find("scalar");
  if (!scalar) return read_tensor(value);
  value.allow_only({"scalar"});
  return InputSpec::number(read_scalar(*scalar));
}

Claim::Result read_claimed(JsonValue value, std::int64_t& budget) {
  value.allow_only({"dtype", "shape", "data"});
  const DType dtype = read_dtype(value.at("dtype"));
  const Dims shape = read_shape(value.at("shape"));
  const DataSpec data = read_data(value.at("data"), dtype, shape);
  if (data.kind != DataKind::custom) budget -= shape.product();
  if (budget < 0) {
    value.fail(strfmt("generated results are limited to {} elements in a file",
                      case_limits::generated_claims));
  }
  return {shape, generate(data, dtype, shape, 0, shape.product())};
}

}  // namespace opcert
