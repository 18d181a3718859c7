#include <opcert/harness/python/declaration.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/files/json_tree.h>
#include <opcert/specs/generate/named_extents.h>
#include <opcert/specs/signature/contents.h>
#include <opcert/specs/signature/drawing.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <charconv>

namespace opcert::python {
namespace {

template <class Number>
Number number_in(JsonValue value) {
  const std::string_view token = value.token();
  Number number{};
  if (std::from_chars(token.begin(), token.end(), number).ec != std::errc()) {
    value.fail("a number is out of range");
  }
  return number;
}

std::int64_t whole_in(JsonValue value) { return number_in<std::int64_t>(value); }
bool flag_in(JsonValue value) { return value.token() == "true"; }
std::string text_in(JsonValue value) { return value.string(); }

template <class Item>
std::vector<Item> list_in(JsonValue list, Item (*read)(JsonValue)) {
  std::vector<Item> items;
  for (const JsonValue item : list) items.push_back(read(item));
  return items;
}

Attr attr_in(JsonValue value) {
  if (value.is(JsonType::boolean)) return flag_in(value);
  if (value.is(JsonType::string)) return value.string();
  if (value.token().find_first_not_of("-0123456789") == std::string_view::npos) {
    return whole_in(value);
  }
  return number_in<double>(value);
}

Dim dim_in(JsonValue dim) {
  const std::optional<JsonValue> most = dim.find("most");
  return {.name = dim.at("name").string(),
          .role = static_cast<DimRole>(whole_in(dim.at("role"))),
          .least = whole_in(dim.at("least")),
          .most = most ? whole_in(*most) : Domain::no_limit,
          .multiple_of = whole_in(dim.at("multiple_of")),
          .typical = list_in(dim.at("typical"), whole_in)};
}

Contents contents_in(JsonValue contents) {
  const std::string& limit = contents.at("limit").string();
  return {.kind = static_cast<Contents::Kind>(whole_in(contents.at("kind"))),
          .limit = limit.empty() ? Expression() : Expression(limit),
          .least = whole_in(contents.at("least")),
          .distinct = flag_in(contents.at("distinct")),
          .by_row = flag_in(contents.at("by_row")),
          .sorted = flag_in(contents.at("sorted")),
          .extra = list_in(contents.at("extra"), whole_in),
          .covers = contents.at("covers").string()};
}

Operand operand_in(JsonValue input) {
  Operand operand{.name = input.at("name").string(),
                  .shape = input.at("shape").string(),
                  .low = number_in<double>(input.at("low")),
                  .high = number_in<double>(input.at("high")),
                  .bounded = flag_in(input.at("bounded")),
                  .contents = contents_in(input.at("structure"))};
  if (const auto dtype = input.find("dtype")) operand.dtype = static_cast<DType>(whole_in(*dtype));
  if (const auto unused = input.find("unused")) {
    operand.unused = Unused{static_cast<int>(whole_in(unused->at("dim"))),
                            unused->at("lengths").string(), unused->at("table").string()};
  }
  return operand;
}

Attribute attribute_in(JsonValue attribute) {
  return {.name = attribute.at("name").string(),
          .choices = list_in(attribute.at("choices"), attr_in),
          .follows = attribute.at("follows").string()};
}

Signature signature_in(JsonValue root) {
  Signature signature{.dims = list_in(root.at("dims"), dim_in),
                      .inputs = list_in(root.at("inputs"), operand_in),
                      .attrs = list_in(root.at("attrs"), attribute_in),
                      .batch_ranks = static_cast<std::uint32_t>(whole_in(root.at("batch_ranks")))};
  for (const JsonValue text : root.at("constraints")) {
    signature.constraints.emplace_back(text.string());
  }
  return signature;
}

// The share of calls in which all usual attributes keep their first choice.
constexpr double usual_share = 0.6;
// The first choices are nearest to the example's, and so most likely to go together.
constexpr std::size_t near_choices = 4;
constexpr double near_share = 0.6;

}  // namespace

Declaration::Declaration(std::string name, DTypeSet dtypes, std::string_view json) {
  const JsonTree tree(json, "the signature", 8);
  const JsonValue root = tree.root();
  Signature signature = signature_in(root);
  // The reference says what the results are. Until it is asked, they are like the first input.
  if (!signature.inputs.empty()) {
    signature.results = {{.name = "the result", .shape = signature.inputs[0].shape}};
  }
  spec = spec_of(std::move(name), dtypes, std::move(signature));
  spec.domain.dtypes = known_dtypes;
  for (const JsonValue input : root.at("inputs")) {
    inputs.push_back({flag_in(input.at("is_drawn_in_python")),
                      static_cast<int>(whole_in(input.at("gradient_of"))),
                      input.at("extra_of").string()});
  }
  for (const JsonValue group : root.at("twins")) twins.push_back(list_in(group, text_in));
  usual_dims = list_in(root.at("usual_dims"), text_in);
  may_refuse_broadcasts = flag_in(root.at("may_refuse_broadcasts"));
  for (std::size_t at = inputs.size(); const JsonValue attribute : root.at("attrs")) {
    Param& param = spec.params[at++];
    // A finding leaves out an attribute that has its default.
    if (flag_in(attribute.at("is_usual"))) {
      usual_attrs.push_back(param.name);
    } else if (const Attribute& own = spec.signature->attrs[at - 1 - inputs.size()];
               !own.follows.extents.empty() && !own.choices.empty()) {
      param.fallback = own.choices[0];
    } else {
      param.fallback.reset();
    }
  }
}

std::optional<Binding> Declaration::binding_near(const Binding& wished, const Domain& domain,
                                                 DType dtype, Random& random) const {
  CaseRequest request{.other_dims = OtherDims::small};
  for (int at = 0; at < std::ssize(signature().dims); ++at) {
    const auto extent = wished.extents.find(signature().dims[at].name);
    if (extent != wished.extents.end()) request.dims.push_back({at, extent->second});
  }
  std::optional<Binding> binding =
      draw_binding(signature(), request, {}, domain, dtype, true, random);
  if (binding && (signature().batch_ranks >> wished.batch.size() & 1U) != 0) {
    binding->batch = wished.batch;
  }
  return binding && !objection(signature(), *binding) ? binding : std::nullopt;
}

std::optional<Case> Declaration::call_at(const Binding& binding, DType dtype, Random& random,
                                         bool one_of_many) const {
  const double broadcast_share = !may_refuse_broadcasts ? 0.4 : one_of_many ? 0.15 : 0;
  const Domain anything;
  Draw draw({.shape = binding.batch, .extents = binding.extents}, anything, random.bits());
  Case test{.op = spec.name};
  for (const Operand& operand : signature().inputs) {
    const bool broadcasts = operand.shape.may_broadcast() && random.chance(broadcast_share);
    const Dims shape =
        drawn_shape(signature(), static_cast<int>(test.inputs.size()), draw, broadcasts);
    InputSpec input = InputSpec::tensor(operand.dtype.value_or(dtype), Layout::row_major(shape));
    if (operand.contents.kind == Contents::Kind::mask) {
      const double share = random.pick({0.1, 0.5, 0.5, 0.9});
      input.data = DataSpec::of(DataKind::bernoulli, share, 0, random.bits() >> 40U);
    } else if (operand.contents.kind >= Contents::Kind::indices) {
      const auto integers = draw_integers(signature(), binding.extents, test.inputs, shape, random);
      const auto fits = [&](std::int64_t value) { return holds(input.dtype, value); };
      if (!integers || !std::ranges::all_of(integers->as<std::int64_t>(), fits)) return {};
      input.data = DataSpec::custom(integers->converted(input.dtype));
    }
    test.inputs.push_back(std::move(input));
  }
  const bool all_usual = random.chance(usual_share);
  for (const auto& [name, choices, range, follows] : signature().attrs) {
    if (!follows.extents.empty()) continue;
    const bool is_usual = std::ranges::count(usual_attrs, name) > 0;
    if (is_usual && choices.size() == 1) continue;
    const bool is_near = is_usual && random.chance(near_share);
    const auto count = is_near ? std::min(choices.size(), near_choices) : choices.size();
    test.attrs.set(name, choices[is_usual && all_usual ? 0 : random.below(std::int64_t(count))]);
  }
  set_following(signature(), binding, test.attrs);
  return test;
}

void Declaration::set_extras(Case& test) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    InputSpec& input = test.inputs[i];
    if (inputs[i].extra_of.empty() || input.data.kind != DataKind::custom) continue;
    const Integers& extras = signature().inputs[i].contents.extra;
    const std::int64_t said = resolve_attrs(spec, test).integer(inputs[i].extra_of);
    Array indices = input.data.values.converted(i64).clone();
    std::ranges::replace_if(
        indices.as<std::int64_t>(),
        [&](std::int64_t index) { return std::ranges::count(extras, index) > 0; }, said);
    input.data.values = indices.converted(input.dtype);
  }
}

namespace {

std::pair<Binding, Case> small_call(const Declaration& declaration, const Domain& domain,
                                    std::uint64_t seed, bool has_other_extents) {
  const Signature& signature = declaration.signature();
  Random random(has_other_extents ? seed : 0);
  for (int attempt = 0; attempt < 64; ++attempt) {
    // Extents that differ from each other, so that mixing up two dims shows.
    Dims small{2, 3, 4, 5, 6, 7, 9};
    random.shuffle(small);
    Binding wished{.batch = Dims::filled(has_other_extents ? 1 + random.below(2) : 1, 3)};
    for (int i = 0; const Dim& dim : signature.dims) {
      std::int64_t extent = small[i++ % small.size()] << (attempt / 16);
      if (!dim.typical.empty() && !has_other_extents) extent = dim.typical[0];
      if (!dim.typical.empty() && has_other_extents) {
        extent = dim.stretches() ? std::min<std::int64_t>(dim.typical[0], 32) + extent
                                 : random.pick(dim.typical);
      }
      wished.extents[dim.name] = extent;
    }
    const DType dtype = declaration.spec.dtypes.list().at(0);
    const std::optional<Binding> found = declaration.binding_near(wished, domain, dtype, random);
    Random values(derive_seed(seed, attempt));
    if (auto test = found ? declaration.call_at(*found, dtype, values) : std::nullopt) {
      return {*found, *std::move(test)};
    }
  }
  throw Error("no call fits its dims, constraints and domain");
}

}  // namespace

std::string describe_dims(std::string_view json) {
  // The checks of the whole come later, when the dims have their limits.
  const JsonTree tree(json, "the signature", 8);
  std::vector<std::string> names;
  for (const std::string& name : dim_names(signature_in(tree.root()))) {
    names.push_back(json_string(name));
  }
  return strfmt(R"({{"dims":[{}]}})", join(names, ","));
}

std::string describe_call(const Declaration& declaration, const Domain& domain, std::uint64_t seed,
                          bool has_other_extents) {
  const auto [binding, test] = small_call(declaration, domain, seed, has_other_extents);
  std::vector<std::string> extents;
  for (const auto& [name, extent] : binding.extents) {
    extents.push_back(strfmt("{}:{}", json_string(name), extent));
  }
  Attrs attrs;
  set_following(declaration.signature(), binding, attrs);
  std::vector<std::string> following;
  for (const auto& [name, value] : attrs) {
    if (!std::holds_alternative<std::int64_t>(value)) throw Error(name + " must be one extent");
    following.push_back(json_string(name) + ":" + to_string(value));
  }
  std::vector<std::string> inputs;
  for (const InputSpec& input : test.inputs) {
    std::string integers = "null";
    if (input.data.kind == DataKind::custom) {
      const Array values = input.data.values.converted(i64);
      const std::span<const std::int64_t> all = values.as<std::int64_t>();
      integers = to_string(Attr(Integers(all.begin(), all.end())));
    }
    inputs.push_back(
        strfmt("[{},[{}],{}]", static_cast<int>(input.dtype), to_string(input.shape()), integers));
  }
  return strfmt(R"({{"extents":{{{}}},"batch":[{}],"following":{{{}}},"inputs":[{}]}})",
                join(extents, ","), to_string(binding.batch), join(following, ","),
                join(inputs, ","));
}

}  // namespace opcert::python
