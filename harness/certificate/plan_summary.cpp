#include <opcert/harness/certificate/plan_summary.h>

#include <opcert/specs/fingerprint.h>
#include <opcert/specs/random.h>
#include <opcert/specs/rules.h>
#include <opcert/specs/signature/signature.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace opcert {
namespace {

constexpr int most_plain_rank = 4;
constexpr std::int64_t vector_bytes = 16;

bool is_special(const Scalar& value, DType dtype) {
  if (!is_inexact(dtype) || category(value) < Category::floating) return false;
  const double number = to_double(value);
  if (number == 0) return std::signbit(number);
  const double least_normal = std::ldexp(1.0, min_exponent(dtype));
  return !std::isfinite(number) || std::abs(number) < least_normal;
}

// Of the kinds of data that reach below a dtype's normal range. They repeat past this length.
Array far_values(const InputSpec& input) {
  constexpr std::int64_t most = 16384;
  constexpr std::array kinds{DataKind::wide, DataKind::cast_edges, DataKind::fp8_edges};
  if (!is_inexact(input.dtype) || std::ranges::count(kinds, input.data.kind) == 0) return {};
  const Values values(input);
  return values.read(0, std::min(values.size(), most));
}

// Beyond what a domain of finite values leaves out.
bool has_placed_special(const Case& call) {
  const auto in_input = [](const InputSpec& input) {
    if (input.kind == InputSpec::Kind::scalar) return is_special(input.scalar, f64);
    const auto special = [&](const Scalar& value) { return is_special(value, input.dtype); };
    for (const Array& values : {input.data.values, far_values(input)}) {
      for (std::int64_t i = 0; i < values.size(); ++i) {
        if (special(values.get(i))) return true;
      }
    }
    return input.is_tensor() && (special(input.data.value) ||
                                 std::ranges::any_of(input.data.patches, special, &Patch::value));
  };
  const auto in_attr = [](const Attrs::Entry& attr) {
    const auto* number = std::get_if<double>(&attr.second);
    return number != nullptr && is_special(*number, f64);
  };
  return std::ranges::any_of(call.inputs, in_input) || std::ranges::any_of(call.attrs, in_attr);
}

// Whether every tensor starts at an address that vector loads can take.
bool is_aligned(const Case& call) {
  std::optional<Storages> all;
  for (int i = 0; i < call.operand_count(); ++i) {
    const InputSpec& operand = call.operand(i);
    if (!operand.is_tensor()) continue;
    std::int64_t address = operand.layout.offset * size_of(operand.dtype);
    if (operand.placement.edge != Placement::Edge::none ||
        operand.storage != InputSpec::own_storage) {
      if (!all) all = storages(call);
      const StorageSpec& storage = all->list[all->of_operand[i]];
      if (storage.placement.edge == Placement::Edge::end) {
        address -= storage.size * size_of(storage.dtype) + storage.placement.slack;
      }
    }
    if (address % vector_bytes != 0) return false;
  }
  return true;
}

DTypeSet mixed_dtypes_of(const OpSpec& op, const Case& call) {
  DTypeSet dtypes;
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    if (call.inputs[i].is_tensor() && param_of(op, call, i).role == Role::value) {
      dtypes = dtypes | DTypeSet{call.inputs[i].dtype};
    }
  }
  for (const Param& param : op.params) {
    if (param.type != ParamType::dtype || !call.attrs.has(param.name)) continue;
    dtypes = dtypes | DTypeSet{parse_dtype(call.attrs.text(param.name))};
  }
  if (!call.outs.empty() && call.outs[0].dtype != natural_dtype(op, call)) {
    dtypes = dtypes | DTypeSet{call.outs[0].dtype};
  }
  return dtypes;
}

// Levels and extensions are put in the terms of domains, so that a backend which declares one of
// those limits loses just the level or the extension of that name. `call` has no earlier calls.
// Every call of a convolution over three dims has filters of rank 5.
int plain_rank_of(const OpSpec& op) {
  int rank = most_plain_rank;
  if (!op.signature) return rank;
  for (const Operand& input : op.signature->inputs) {
    if (!input.optional) rank = std::max(rank, input.shape.named_rank());
  }
  return rank;
}

CaseClass classify_call(const OpSpec& op, const Case& call) {
  const auto lies_in = [&](Domain domain) {
    domain.dtypes = known_dtypes;
    return !excludes(domain, op, call);
  };
  CaseClass result{.dtype = main_dtype(call), .dtypes = {main_dtype(call)}};
  const auto need = [&](Extension extension, bool needed) {
    if (needed) result.extensions |= bit_of(extension);
  };
  const auto note_shape = [&](const Dims& shape) {
    need(Extension::empty, shape.product() == 0);
    need(Extension::high_rank, shape.size() > plain_rank_of(op));
  };

  if (!lies_in({.layouts = Layouts::contiguous}) || !is_aligned(call)) {
    result.level = lies_in({.layouts = Layouts::unit_inner}) ? Level::rows : Level::strided;
    need(Extension::negative_strides, !lies_in({.layouts = Layouts::non_negative}));
  }
  for (int i = 0; i < call.operand_count(); ++i) {
    if (call.operand(i).is_tensor()) note_shape(call.operand(i).shape());
  }
  const Inference inference = infer(op, call);
  for (const ResultSpec& one : inference.results) note_shape(one.shape);
  need(Extension::errors, inference.validity != Validity::valid);
  need(Extension::special_values, !lies_in({.non_finite = false}) || has_placed_special(call));
  // To refuse a second dtype is no promotion.
  if (inference.validity != Validity::invalid && !lies_in({.mixed_dtypes = false})) {
    need(Extension::promotion, true);
    result.dtypes = result.dtypes | mixed_dtypes_of(op, call);
  }
  return result;
}

PlanSummary look_through(const Plan& plan,
                         const std::function<CaseClass(const Case&, bool large)>& class_of) {
  PlanSummary plan_summary;
  plan_summary.cases.reserve(plan.size());
  for (std::int64_t index = 0; index < plan.size(); ++index) {
    const Case test = plan.at(index);
    plan_summary.digest =
        derive_seed(derive_seed(plan_summary.digest, fingerprint(test)), test.seed);
    plan_summary.cases.push_back(class_of(test, index >= plan.size(Profile::standard)));
  }
  return plan_summary;
}

// A plan stays inside the backend's domain, so its cases cannot tell what the domain lacks. The
// plan of a backend without limits can.
std::vector<Exclusion> find_exclusions(const OpSpec& op, const Domain& domain, Profile profile) {
  const Plan whole(op, op.domain.offered_to(domain), profile);
  const Domain graded = without_qualifiers(domain);
  // Large cases take the narrowest dtypes on offer, and stand for the others.
  Domain of_any_dtype = graded;
  of_any_dtype.dtypes = known_dtypes;
  std::vector<Limit> qualifiers = limits_of(domain);
  std::erase_if(qualifiers, [](const Limit& one) { return !one.qualifies; });

  std::vector<Exclusion> exclusions;
  const auto add = [&](Exclusion one) {
    const auto is_alike = [&](const Exclusion& other) {
      return one.qualifies ? other == one : !other.qualifies && other.cases == one.cases;
    };
    if (std::ranges::none_of(exclusions, is_alike)) exclusions.push_back(std::move(one));
  };
  for (const Limit& one : qualifiers) {
    if (!one.alone) add({{.dtypes = known_dtypes}, one.words, true});
  }
  for (std::int64_t index = 0; index < whole.size(); ++index) {
    Case test = whole.at(index);
    test.before.clear();  // they may have a dtype that the verdict is not about
    const bool large = index >= whole.size(Profile::standard);
    if (!large && !domain.dtypes.contains(main_dtype(test))) continue;
    if (std::optional<std::string> why = excludes(large ? of_any_dtype : graded, op, test)) {
      add({classify(op, test, large), std::move(*why)});
      continue;
    }
    for (const Limit& one : qualifiers) {
      if (!one.alone || !excludes(*one.alone, op, test)) continue;
      const CaseClass cases = classify(op, test, large);
      // Against a guard page, a tensor may be aligned although its offset is not.
      const std::int64_t base = one.alone->base_alignment;
      if (cases.level == Level::dense && base > 1 && base <= vector_bytes) continue;
      add({cases, one.words, true});
    }
  }
  return exclusions;
}

}  // namespace

CaseClass classify(const OpSpec& op, const Case& test, bool large) {
  CaseClass result;
  if (test.before.empty()) {
    result = classify_call(op, test);
  } else {
    Case own = test;
    own.before.clear();
    result = classify_call(op, own);
  }
  for (const Case& earlier : test.before) {
    if (earlier.op != op.name) continue;
    const CaseClass other = classify_call(op, earlier);
    result.level = std::max(result.level, other.level);
    result.extensions |= other.extensions;
    result.earlier_dtypes = result.earlier_dtypes | (other.dtypes - result.dtypes);
  }
  if (large) result.extensions |= bit_of(Extension::large);
  return result;
}

PlanSummary summarise_plan(const Plan& plan) {
  return look_through(
      plan, [](const Case& test, bool /*large*/) { return CaseClass{.dtype = main_dtype(test)}; });
}

PlanSummary summarise_for_verdicts(const OpSpec& op, const Domain& domain, Profile profile,
                                   const Plan& plan) {
  PlanSummary plan_summary =
      look_through(plan, [&](const Case& test, bool large) { return classify(op, test, large); });
  if (intersect(domain, op.domain) != op.domain.offered_to(domain)) {
    plan_summary.exclusions = find_exclusions(op, domain, profile);
  }
  return plan_summary;
}

}  // namespace opcert
