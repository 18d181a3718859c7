// Ordering the rows along a dim: sort, argsort and topk.
#include <opcert/specs/draw.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/rules.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

Inference sort_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  if (!wrap_axis(attrs.integer("dim"), input.layout.rank())) {
    return axis_out_of_range(attrs.integer("dim"), input.layout.rank());
  }
  return {.results = {{input.dtype, input.shape()}, {i64, input.shape()}}};
}

Inference argsort_rule(const Case& test, const Attrs& attrs) {
  Inference inference = sort_rule(test, attrs);
  if (inference.validity == Validity::invalid) return inference;
  inference.results.erase(inference.results.begin());
  if (test.call == CallForm::out && !test.attrs.has("stable")) {
    return {Validity::optional, inference.results, "PyTorch takes out only together with stable"};
  }
  return inference;
}

Inference topk_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  Dims shape = input.shape();
  const std::optional<int> axis = wrap_axis(attrs.integer("dim"), shape.size());
  if (!axis) return axis_out_of_range(attrs.integer("dim"), shape.size());
  const std::int64_t k = attrs.integer("k");
  const std::int64_t length = shape.empty() ? 1 : shape[*axis];
  if (k < 0 || k > length) return Inference::invalid(strfmt("k is outside [0, {}]", length));
  if (!shape.empty()) shape[*axis] = k;
  const std::vector<ResultSpec> results{{input.dtype, shape}, {i64, shape}};
  if (shape.empty() && k == 0) {
    return {Validity::unspecified, results, "a 0-dim result cannot be empty"};
  }
  if (input.dtype == boolean) return {Validity::optional, results, "PyTorch has no topk of bool"};
  return {.results = results};
}

enum class Input : std::uint8_t { any, ties, bad_dim };

void add_input_and_dim(Draw& draw, Input input) {
  // The reference sorts too, and would take minutes.
  if (draw.shape().product() > std::int64_t{1} << 24) return draw.reject();
  if (input == Input::ties) {
    DataSpec data = DataSpec::of(DataKind::integers, -2, 2, draw.random().bits() >> 40U);
    if (draw.shape().product() > 16384) data.period = 5003;
    draw.tensor(draw.shape(), draw.dtype(), std::move(data));
  } else {
    draw.tensor(draw.shape());
  }
  const std::int64_t dim =
      input == Input::bad_dim ? draw.bad_axis(draw.rank()) : draw.spell(draw.axis(), draw.rank());
  if (dim != -1 || draw.random().chance(0.5)) draw.attr("dim", dim);
}

// A flag at its default is mostly left out.
void set_flag(Draw& draw, const char* flag, bool value, bool usual) {
  if (value != usual || draw.random().chance(0.2)) draw.attr(flag, value);
}

Variant sort_variant(std::string name, bool descending, bool stable, Input input = Input::any) {
  return {std::move(name), [=](Draw& draw) {
            add_input_and_dim(draw, input);
            set_flag(draw, "descending", descending, false);
            set_flag(draw, "stable", stable, false);
            if (draw.call() == CallForm::out && draw.random().chance(0.8))
              draw.attr("stable", stable);
          }};
}

using Count = std::int64_t (*)(Random& random, std::int64_t length);

std::int64_t few(Random& random, std::int64_t length) {
  return std::min(random.between(1, 8), length > 2 ? length - 1 : length);
}
std::int64_t some(Random& random, std::int64_t length) {
  if (random.chance(0.25)) return few(random, length);
  // Kernels change their method at powers of two, so each magnitude is as likely as the next.
  const std::int64_t most = random.chance(0.3) ? length + 1 : std::int64_t{16} << random.below(8);
  return std::min(random.between(most > length ? 1 : most / 2, std::min(most, length + 1)), length);
}
std::int64_t one(Random& /*random*/, std::int64_t length) {
  return std::min<std::int64_t>(length, 1);
}
std::int64_t every(Random& /*random*/, std::int64_t length) { return length; }
std::int64_t nothing(Random& /*random*/, std::int64_t /*length*/) { return 0; }
std::int64_t too_many(Random& /*random*/, std::int64_t length) { return length + 1; }
std::int64_t negative(Random& /*random*/, std::int64_t /*length*/) { return -1; }

// Without `largest`, either end.
Variant topk_variant(std::string name, Count count, std::optional<bool> largest = std::nullopt,
                     bool sorted = true, Input input = Input::any) {
  return {std::move(name), [=](Draw& draw) {
            add_input_and_dim(draw, input);
            draw.attr("k", count(draw.random(), draw.rank() > 0 ? draw.shape()[draw.axis()] : 1));
            set_flag(draw, "largest", largest.value_or(draw.random().chance(0.6)), true);
            set_flag(draw, "sorted", sorted, true);
          }};
}

OpSpec order_spec(const std::string& name, Inference (*rule)(const Case&, const Attrs&)) {
  return {.name = name,
          .family = "order",
          .torch_path = "torch." + name,
          .params = {tensor_param("input"), attr_param("dim", ParamType::dim, std::int64_t{-1}),
                     attr_param("descending", ParamType::flag, false),
                     keyword_param("stable", ParamType::flag, false)},
          .dtypes = real_dtypes,
          .refused_dtypes = complex_dtypes,
          .forms = {CallForm::fresh, CallForm::out},
          .rule = rule,
          .has_axis = true,
          .orders = true,
          .variants = {sort_variant("ascending", false, false),
                       sort_variant("descending", true, false), sort_variant("stable", false, true),
                       sort_variant("stable and descending", true, true),
                       sort_variant("stable, of ties", false, true, Input::ties),
                       sort_variant("stable and descending, of ties", true, true, Input::ties)},
          .invalid_variants = {sort_variant("dim out of range", false, false, Input::bad_dim)}};
}

}  // namespace

std::vector<OpSpec> order_specs() {
  OpSpec sort = order_spec("sort", sort_rule);
  sort.further_results = {i64};

  OpSpec topk = order_spec("topk", topk_rule);
  topk.params = {tensor_param("input"), attr_param("k", ParamType::integer),
                 attr_param("dim", ParamType::dim, std::int64_t{-1}),
                 attr_param("largest", ParamType::flag, true),
                 attr_param("sorted", ParamType::flag, true)};
  topk.dtypes = integer_dtypes | floating_dtypes;
  topk.further_results = {i64};
  topk.variants = {topk_variant("the few largest", few, true),
                   topk_variant("smallest", some, false),
                   topk_variant("any count", some, true),
                   topk_variant("one", one),
                   topk_variant("all", every),
                   topk_variant("none", nothing),
                   topk_variant("unsorted", some, std::nullopt, false),
                   topk_variant("of ties", some, std::nullopt, true, Input::ties)};
  topk.invalid_variants = {topk_variant("k too large", too_many),
                           topk_variant("k negative", negative),
                           topk_variant("dim out of range", one, true, true, Input::bad_dim)};
  return {sort, order_spec("argsort", argsort_rule), topk};
}

}  // namespace opcert
