// Shape patterns, and the checks of a declaration.
#include <opcert/harness/custom/signature.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>

namespace opcert::custom {
namespace {

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

bool is_name(std::string_view text) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && (text[0] < '0' || text[0] > '9') && std::ranges::all_of(text, is_plain);
}

std::optional<Pattern::Term> parse_term(std::string_view text) {
  if (is_name(text)) return Pattern::Term{1, std::string(text)};
  constexpr std::int64_t most_factor = 1 << 20;
  std::int64_t factor = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), factor).ptr;
  if (factor < 1 || factor > most_factor) return std::nullopt;
  const std::string_view rest = trimmed(text.substr(end - text.data()));
  if (rest.empty()) return Pattern::Term{factor, ""};
  if (rest[0] != '*' || !is_name(trimmed(rest.substr(1)))) return std::nullopt;
  return Pattern::Term{factor, std::string(trimmed(rest.substr(1)))};
}

template <class... Arguments>
void require(bool holds, fmt::format_string<const Arguments&...> complaint,
             const Arguments&... arguments) {
  if (!holds) throw Error(strfmt(complaint, arguments...));
}

void check_names(const Signature& op) {
  std::set<std::string> names;
  const auto add = [&](const std::string& name) {
    require(is_name(name), "\"{}\" is no name of letters, digits and underscores", name);
    require(names.insert(name).second, "the name {} is used twice", name);
  };
  for (const Operand& input : op.inputs) add(input.name);
  for (const Operand& result : op.results) {
    if (result.updates < 0) add(result.name);
  }
  for (const auto& [name, values] : op.attrs) {
    add(name);
    require(!values.empty(), "attribute {} has no values", name);
    for (const Attr& value : values) {
      require(value.index() == values[0].index() && value.index() != 0,
              "the values of attribute {} must be of one type, and not None", name);
    }
  }
}

void check_dims(const Signature& op) {
  std::set<std::string> known{""};
  for (const Operand& input : op.inputs) {
    if (input.options.optional) continue;
    for (const Pattern::Term& term : input.pattern.terms) known.insert(term.dim);
  }
  const auto require_known = [&](const std::string& dim) {
    require(known.contains(dim), "no input that every call has gives dim {} its extent", dim);
  };
  for (const auto* operands : {&op.inputs, &op.results}) {
    for (const Operand& operand : *operands) {
      require(!operand.pattern.batched || op.inputs[0].pattern.batched,
              "{} has \"...\", and so the first input must", operand.name);
      require_known(operand.index_limit);
    }
  }
  for (const Operand& result : op.results) {
    require(result.pattern.batched == op.inputs[0].pattern.batched,
            "the first input has \"...\", and so {} must", result.name);
    for (const Pattern::Term& term : result.pattern.terms) require_known(term.dim);
  }
  for (const auto& [dim, range] : op.bounds) {
    require_known(dim);
    require(range.first >= 0 && range.first <= range.second, "dim {} can have no extent", dim);
  }
}

}  // namespace

Pattern Pattern::parse(std::string_view text) {
  Pattern pattern;
  if (trimmed(text).empty()) return pattern;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(',', begin), text.size());
    const std::string_view word = trimmed(text.substr(begin, end - begin));
    if (begin == 0 && word == "...") {
      pattern.batched = true;
    } else {
      const std::optional<Term> term = parse_term(word);
      require(term.has_value(), "\"{}\" in shape \"{}\" is not like n, 4, 2*n or a leading ...",
              word, text);
      pattern.terms.push_back(*term);
    }
    begin = end + 1;
  }
  require(pattern.terms.size() <= max_rank, "shape \"{}\" has more than 8 dims", text);
  return pattern;
}

bool Pattern::match(const Dims& shape, Binding& binding) const {
  const int leading = shape.size() - static_cast<int>(terms.size());
  if (leading < 0 || (leading > 0 && !batched)) return false;
  if (batched) {
    const Dims batch(std::span(shape.data(), leading));
    if (binding.batch.value_or(batch) != batch) return false;
    binding.batch = batch;
  }
  for (int i = 0; i < std::ssize(terms); ++i) {
    const auto& [factor, dim] = terms[i];
    const std::int64_t extent = shape[leading + i];
    const std::int64_t bound =
        dim.empty() ? 1 : binding.extents.emplace(dim, extent / factor).first->second;
    if (extent != factor * bound) return false;
  }
  return true;
}

Dims Pattern::item_shape(const Binding& binding) const {
  Dims shape;
  for (const auto& [factor, dim] : terms) {
    shape.push_back(dim.empty() ? factor : factor * binding.extents.at(dim));
  }
  return shape;
}

Dims Pattern::shape(const Binding& binding) const {
  Dims shape = batched ? binding.batch.value() : Dims{};
  for (const std::int64_t extent : item_shape(binding)) shape.push_back(extent);
  return shape;
}

bool Signature::is_pointwise() const {
  const auto is_flat = [](const Operand& operand) {
    return operand.pattern.batched && operand.pattern.terms.empty();
  };
  return std::ranges::all_of(inputs, is_flat) && std::ranges::all_of(results, is_flat);
}

void Signature::check() const {
  require(!dtypes.empty() && (dtypes - floating_dtypes).empty(),
          "its dtypes must be among f16, bf16, f32 and f64");
  require(!inputs.empty(), "it has no input");
  require(!results.empty(), "it has no output, and updates no input");
  require(!inputs[0].options.dtype && !inputs[0].options.optional,
          "its first input must have the op's dtype, and cannot be optional");
  check_names(*this);
  check_dims(*this);
  for (const Operand& input : inputs) {
    const DType dtype = input.options.dtype.value_or(f32);
    require(input.index_limit.empty() ? !is_complex(dtype) : is_integer(dtype), "{} cannot be {}",
            input.name, opcert::name(dtype));
    require(input.options.low <= input.options.high, "{} has `low` above `high`", input.name);
  }
  for (const Operand& result : results) {
    require(is_floating(result.options.dtype.value_or(f32)) && !result.options.optional,
            "{} is written, and so must be of a floating dtype and not optional", result.name);
  }
  require(!in_place || std::ranges::count(results, -1, &Operand::updates) == 1,
          "a call in place needs exactly one output");
}

int find_operand(std::span<const Operand> operands, std::string_view what, std::string_view name) {
  const auto found = std::ranges::find(operands, name, &Operand::name);
  if (found != operands.end()) return static_cast<int>(found - operands.begin());
  std::vector<std::string> names;
  for (const Operand& operand : operands) names.push_back(operand.name);
  throw Error(unknown_name(what, name, names));
}

}  // namespace opcert::custom
