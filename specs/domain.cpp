#include <opcert/specs/domain.h>

#include <opcert/backend.h>
#include <opcert/specs/attribute_limits.h>
#include <opcert/specs/rules.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace opcert {
namespace {

bool is_finite(const Scalar& value) {
  const auto* complex = std::get_if<std::complex<double>>(&value);
  return std::isfinite(to_double(value)) && (complex == nullptr || std::isfinite(complex->imag()));
}

bool may_be_non_finite(const InputSpec& input) {
  if (input.kind == InputSpec::Kind::scalar) return !is_finite(input.scalar);
  if (!input.is_tensor() || !has_nan(input.dtype)) return false;
  const DataSpec& data = input.data;
  if (data.kind == DataKind::special || data.kind == DataKind::bits) return true;
  for (std::int64_t i = 0; i < data.values.size(); ++i) {
    if (!is_finite(data.values.get(i))) return true;
  }
  return !is_finite(data.value) || !std::ranges::all_of(data.patches, is_finite, &Patch::value);
}

const char* layout_fault(const Domain& domain, const InputSpec& tensor) {
  const Layout& layout = tensor.layout;
  const auto has_stride = [&](auto test) { return std::ranges::any_of(layout.strides, test); };
  if (domain.layouts >= Layouts::non_negative && has_stride([](auto s) { return s < 0; })) {
    return "negative strides";
  }
  if (domain.layouts >= Layouts::contiguous && !layout.is_contiguous()) return "not contiguous";
  if (domain.layouts >= Layouts::unit_inner && layout.rank() > 0) {
    if (layout.strides.back() != 1) return "the inner stride is not 1";
    if (has_stride([](auto s) { return s == 0; })) return "a stride of 0";
  }
  if (domain.alignment > 1) {
    const auto misaligned = [&](std::int64_t elements) {
      return elements * size_of(tensor.dtype) % domain.alignment != 0;
    };
    const auto* inner = layout.strides.begin() + std::max(layout.rank() - 1, 0);
    if (misaligned(layout.offset) || std::any_of(layout.strides.begin(), inner, misaligned)) {
      return "not aligned";
    }
  }
  if (layout.offset * size_of(tensor.dtype) % domain.base_alignment != 0) return "not aligned";
  if (!domain.empty && layout.numel() == 0) return "an empty tensor";
  if (layout.numel() > domain.max_elements) return "too many elements";
  return nullptr;
}

std::optional<std::string> value_fault(const Domain& domain, const OpSpec& op, const Case& test) {
  const DType first = main_dtype(test);
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const InputSpec& input = test.inputs[i];
    if (!domain.non_finite && may_be_non_finite(input)) return "NaN or infinity";
    if (!domain.numbers && input.kind == InputSpec::Kind::scalar) return "a plain number";
    if (!input.is_tensor() || param_of(op, test, i).role != Role::value) continue;
    if (!domain.dtypes.contains(input.dtype)) return strfmt("dtype {}", name(input.dtype));
    if (!domain.mixed_dtypes && input.dtype != first) return "mixed dtypes";
    // A kernel that works on whole vectors cannot take a 0-dim tensor's one element either.
    const std::int64_t inner = input.shape().empty() ? 1 : input.shape().back();
    if (inner > domain.max_inner) return "the last extent is too long";
    if (inner % domain.inner_multiple != 0) {
      return strfmt("the last extent is no multiple of {}", domain.inner_multiple);
    }
  }
  for (const Param& param : op.params) {
    if (param.type != ParamType::dtype || !test.attrs.has(param.name)) continue;
    const DType asked = parse_dtype(test.attrs.text(param.name));
    if (!domain.dtypes.contains(asked)) return strfmt("dtype {}", name(asked));
    if (!domain.mixed_dtypes && asked != first) return "mixed dtypes";
  }
  return std::nullopt;
}

// An `out` of the dtype that a `new` call would return is no cast, whatever that dtype is.
std::optional<std::string> out_fault(const Domain& domain, const OpSpec& op, const Case& test) {
  if (test.outs.empty() || test.outs[0].dtype == main_dtype(test)) return std::nullopt;
  if (domain.mixed_dtypes && domain.dtypes.contains(test.outs[0].dtype)) return std::nullopt;
  if (!infer(op, test).results.empty() && natural_dtype(op, test) == test.outs[0].dtype) {
    return std::nullopt;
  }
  return domain.mixed_dtypes ? strfmt("dtype {}", name(test.outs[0].dtype)) : "mixed dtypes";
}

// A call without inputs has only its results to be limited by.
std::optional<std::string> result_fault(const Domain& domain, const OpSpec& op, const Case& test) {
  for (const ResultSpec& result : infer(op, test).results) {
    if (!domain.dtypes.contains(result.dtype)) return strfmt("dtype {}", name(result.dtype));
    if (result.shape.product() > domain.max_elements) return "too many elements";
    if (result.shape.product() == 0 && !domain.empty) return "an empty tensor";
  }
  return std::nullopt;
}

static_assert(dtypes_to_c({u16}) == OPCERT_U16 && dtypes_to_c({i4x2}) == OPCERT_I4X2);

DTypeSet dtypes_from_c(std::uint32_t bits) {
  if (bits == 0) return all_dtypes;
  DTypeSet named;
  for (const DType dtype : known_dtypes.list()) {
    if ((bits & dtypes_to_c({dtype})) != 0) named = named | DTypeSet{dtype};
  }
  return dtypes_to_c(named) == bits ? named : named & all_dtypes;
}

}  // namespace

Domain intersect(const Domain& a, const Domain& b) {
  return {.dtypes = a.dtypes & b.dtypes,
          .forms = a.forms & b.forms,
          .ranks = a.ranks & b.ranks,
          .layouts = std::max(a.layouts, b.layouts),
          .alignment = std::lcm(a.alignment, b.alignment),
          .inner_multiple = std::lcm(a.inner_multiple, b.inner_multiple),
          .max_inner = std::min(a.max_inner, b.max_inner),
          .max_elements = std::min(a.max_elements, b.max_elements),
          .max_inputs = std::min(a.max_inputs, b.max_inputs),
          .empty = a.empty && b.empty,
          .mixed_dtypes = a.mixed_dtypes && b.mixed_dtypes,
          .invalid_calls = a.invalid_calls && b.invalid_calls,
          .aliasing = a.aliasing && b.aliasing,
          .non_finite = a.non_finite && b.non_finite,
          .numbers = a.numbers && b.numbers,
          .broadcasting = a.broadcasting && b.broadcasting,
          .base_alignment = std::lcm(a.base_alignment, b.base_alignment),
          .attributes = both_attribute_limits(a.attributes, b.attributes),
          .subnormals = a.subnormals && b.subnormals,
          .ulps = std::max(a.ulps, b.ulps),
          .absolute_error = std::max(a.absolute_error, b.absolute_error),
          .preset = std::max(a.preset, b.preset)};
}

Domain from_c(const opcert_domain& domain, std::string_view op) {
  const auto require = [](bool holds, std::string_view what) {
    if (!holds) throw Error(strfmt("the backend's domain makes no sense: {}", what));
  };
  require(domain.layouts >= OPCERT_LAYOUTS_ANY && domain.layouts <= OPCERT_LAYOUTS_CONTIGUOUS,
          "layouts is no opcert_layouts");
  for (const std::int64_t bytes : {domain.alignment, domain.base_alignment}) {
    require(bytes >= 0 && bytes <= 256 && (bytes & (bytes - 1)) == 0,
            "alignment must be a power of two up to 256");
  }
  // Past these, a result would have hardly a right digit.
  require(domain.ulps >= 0 && domain.ulps <= 65536, "ulps must be between 0 and 65536");
  require(domain.absolute_error >= 0 && domain.absolute_error <= 0.01,
          "absolute_error must be between 0 and 0.01");
  require(domain.preset >= OPCERT_PRESET_NONE && domain.preset <= OPCERT_PRESET_OPENCL_RELAXED,
          "preset is no opcert_preset");
  require(domain.inner_multiple >= 0 && domain.inner_multiple <= 65536,
          "inner_multiple must be between 0 and 65536");
  require(std::min({domain.max_inner, domain.max_elements, domain.max_inputs}) >= 0,
          "a limit is negative");
  const auto bits = [](std::uint32_t given) { return given == 0 ? ~0U : given; };
  const auto limit = [](std::int64_t given) { return given == 0 ? Domain::no_limit : given; };
  const OwnAccuracy preset = accuracy_in(static_cast<Preset>(domain.preset), op);
  return {.dtypes = dtypes_from_c(domain.dtypes),
          .forms = bits(domain.forms),
          .ranks = bits(domain.ranks),
          .layouts = static_cast<Layouts>(domain.layouts),
          .alignment = std::max<std::int64_t>(domain.alignment, 1),
          .inner_multiple = std::max<std::int64_t>(domain.inner_multiple, 1),
          .max_inner = limit(domain.max_inner),
          .max_elements = limit(domain.max_elements),
          .max_inputs = limit(domain.max_inputs),
          .empty = (domain.limits & OPCERT_NON_EMPTY) == 0,
          .mixed_dtypes = (domain.limits & OPCERT_ONE_DTYPE) == 0,
          .invalid_calls = (domain.limits & OPCERT_VALID_ONLY) == 0,
          .aliasing = (domain.limits & OPCERT_NO_ALIASING) == 0,
          .non_finite = (domain.limits & OPCERT_FINITE) == 0,
          .numbers = (domain.limits & OPCERT_NO_NUMBERS) == 0,
          .broadcasting = (domain.limits & OPCERT_NO_BROADCASTING) == 0,
          .base_alignment = std::max<std::int64_t>(domain.base_alignment, 1),
          .attributes =
              both_attribute_limits("", domain.attributes != nullptr ? domain.attributes : ""),
          .subnormals = (domain.limits & OPCERT_NO_SUBNORMALS) == 0 && !preset.flushes,
          .ulps = std::max(domain.ulps, preset.ulps),
          .absolute_error = std::max(domain.absolute_error, preset.absolute)};
}

opcert_domain to_c(const Domain& domain) {
  const auto limit = [](std::int64_t given) { return given == Domain::no_limit ? 0 : given; };
  const auto unless = [](bool allowed, std::uint32_t bit) { return allowed ? 0 : bit; };
  return {.struct_size = sizeof(opcert_domain),
          .dtypes = dtypes_to_c(domain.dtypes),
          .forms = domain.forms,
          .ranks = domain.ranks,
          .limits = unless(domain.empty, OPCERT_NON_EMPTY) |
                    unless(domain.mixed_dtypes, OPCERT_ONE_DTYPE) |
                    unless(domain.invalid_calls, OPCERT_VALID_ONLY) |
                    unless(domain.aliasing, OPCERT_NO_ALIASING) |
                    unless(domain.non_finite, OPCERT_FINITE) |
                    unless(domain.numbers, OPCERT_NO_NUMBERS) |
                    unless(domain.broadcasting, OPCERT_NO_BROADCASTING) |
                    unless(domain.subnormals, OPCERT_NO_SUBNORMALS),
          .layouts = static_cast<std::int32_t>(domain.layouts),
          .alignment = domain.alignment,
          .inner_multiple = domain.inner_multiple,
          .max_inner = limit(domain.max_inner),
          .max_elements = limit(domain.max_elements),
          .max_inputs = limit(domain.max_inputs),
          .base_alignment = domain.base_alignment,
          .attributes = domain.attributes.c_str(),
          .ulps = domain.ulps,
          .absolute_error = domain.absolute_error,
          .preset = static_cast<std::int32_t>(domain.preset)};
}

std::optional<DType> unnamed_dtype(const Domain& domain, const OpSpec& op, const Case& test) {
  const DTypeSet unnamed = storage_dtypes - domain.dtypes;
  for (int i = 0; i < test.operand_count(); ++i) {
    if (unnamed.contains(test.operand(i).dtype)) return test.operand(i).dtype;
  }
  for (const Param& param : op.params) {
    if (param.type != ParamType::dtype || !test.attrs.has(param.name)) continue;
    const DType asked = parse_dtype(test.attrs.text(param.name));
    if (unnamed.contains(asked)) return asked;
  }
  return std::nullopt;
}

std::optional<std::string> excludes(const Domain& domain, const OpSpec& op, const Case& test) {
  if (const auto dtype = unnamed_dtype(domain, op, test)) return strfmt("dtype {}", name(*dtype));
  if (domain == Domain{}) return std::nullopt;
  if (!domain.has(test.call)) return strfmt("the {} form", name(test.call));
  if (!test.inputs.empty() && !domain.has_rank(test.inputs[0].layout.rank())) {
    return strfmt("rank {}", test.inputs[0].layout.rank());
  }
  if (std::ssize(test.inputs) > domain.max_inputs &&
      std::ranges::count(op.params, ParamType::tensor_list, &Param::type) > 0) {
    return "too many inputs";
  }
  if (const auto attribute = attribute_outside(domain.attributes, op, test.attrs)) {
    return "another " + *attribute;
  }
  if (!domain.broadcasting && op.broadcasts && op.broadcasts(test)) return "broadcasting";
  if (auto fault = value_fault(domain, op, test)) return fault;
  if (auto fault = out_fault(domain, op, test)) return fault;
  if (test.inputs.empty()) {
    if (auto fault = result_fault(domain, op, test)) return fault;
  }
  for (int i = 0; i < test.operand_count(); ++i) {
    if (!test.operand(i).is_tensor()) continue;
    if (const char* fault = layout_fault(domain, test.operand(i))) return fault;
  }
  if (!domain.aliasing && any_overlap(test, test.operand_count())) return "operands that overlap";
  if (!domain.invalid_calls && infer(op, test).validity != Validity::valid) {
    return "an invalid call";
  }
  for (const Case& earlier : test.before) {
    if (earlier.op != op.name) continue;
    if (auto fault = excludes(domain, op, earlier)) return fault;
  }
  return std::nullopt;
}

std::vector<Limit> limits_of(const Domain& domain) {
  std::vector<Limit> all;
  const Domain any{.dtypes = known_dtypes};
  const auto add = [&](auto member, std::string words, bool qualifies = true) {
    if (domain.*member == any.*member) return;
    Domain alone = any;
    alone.*member = domain.*member;
    all.push_back({std::move(words), qualifies, std::move(alone)});
  };
  std::vector<std::string> dtypes;
  for (const DType dtype : domain.dtypes.list()) dtypes.emplace_back(name(dtype));
  if (domain.dtypes == known_dtypes) all.push_back({"also the storage dtypes", false});
  if (domain.dtypes != all_dtypes) add(&Domain::dtypes, join(dtypes, ", "), false);
  std::vector<std::string> forms;
  for (const CallForm form : {CallForm::fresh, CallForm::out, CallForm::inplace}) {
    if (domain.has(form)) forms.emplace_back(name(form));
  }
  if (forms.size() < 3) add(&Domain::forms, join(forms, " and ") + " calls");
  std::vector<std::string> ranks;
  for (int rank = 0; rank <= max_rank; ++rank) {
    if (domain.has_rank(rank)) ranks.push_back(std::to_string(rank));
  }
  if (ranks.size() <= max_rank) add(&Domain::ranks, "rank " + join(ranks, ", "));
  constexpr std::array layouts{"", "no negative strides", "unit inner stride", "contiguous"};
  add(&Domain::layouts, layouts.at(static_cast<std::size_t>(domain.layouts)), false);
  add(&Domain::alignment, strfmt("aligned to {} bytes", domain.alignment));
  add(&Domain::base_alignment, strfmt("base aligned to {} bytes", domain.base_alignment));
  add(&Domain::inner_multiple, strfmt("last extent a multiple of {}", domain.inner_multiple));
  add(&Domain::max_inner, strfmt("last extent up to {}", domain.max_inner));
  add(&Domain::max_elements, strfmt("up to {} elements", domain.max_elements));
  add(&Domain::max_inputs, strfmt("up to {} inputs", domain.max_inputs));
  add(&Domain::empty, "non-empty", false);
  add(&Domain::mixed_dtypes, "one dtype", false);
  add(&Domain::invalid_calls, "valid calls only", false);
  add(&Domain::aliasing, "no aliasing");
  add(&Domain::non_finite, "finite values", false);
  add(&Domain::numbers, "no plain numbers");
  add(&Domain::broadcasting, "no broadcasting");
  for (const AttributeLimit& limit : parse_attribute_limits(domain.attributes)) {
    all.push_back(
        {limit.words(), true, Domain{.dtypes = known_dtypes, .attributes = limit.text()}});
  }
  std::vector<std::string> errors;
  if (domain.ulps > 0) errors.push_back(strfmt("{} ulp", domain.ulps));
  if (domain.absolute_error > 0) errors.push_back(strfmt("{}", domain.absolute_error));
  if (!errors.empty()) all.push_back({"within " + join(errors, " or ")});
  if (!domain.subnormals) all.push_back({"subnormals flushed"});
  return all;
}

Domain without_qualifiers(const Domain& domain) {
  return {.dtypes = domain.dtypes,
          .layouts = domain.layouts,
          .empty = domain.empty,
          .mixed_dtypes = domain.mixed_dtypes,
          .invalid_calls = domain.invalid_calls,
          .non_finite = domain.non_finite};
}

std::string to_string(const Domain& domain) {
  std::vector<std::string> parts;
  for (Limit& limit : limits_of(domain)) parts.push_back(std::move(limit.words));
  return parts.empty() ? "any" : join(parts, "; ");
}

}  // namespace opcert
