// The checks of a declaration, and what a spec takes from it.
#include <opcert/specs/signature/signature.h>

#include <opcert/specs/signature/contents.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cctype>
#include <set>

namespace opcert {
namespace {

template <class... Arguments>
void require(bool holds, fmt::format_string<const Arguments&...> complaint,
             const Arguments&... arguments) {
  if (!holds) throw Error(strfmt(complaint, arguments...));
}

std::vector<const Expression*> sizes_in(std::span<const Operand> operands) {
  std::vector<const Expression*> sizes;
  for (const Operand& operand : operands) {
    for (const Shape::Extent& extent : operand.shape.extents) sizes.push_back(&extent.size);
  }
  return sizes;
}

std::vector<const Expression*> expressions_of(const Signature& signature) {
  std::vector<const Expression*> all = sizes_in(signature.inputs);
  for (const Expression* size : sizes_in(signature.results)) all.push_back(size);
  for (const Operand& input : signature.inputs) all.push_back(&input.contents.limit);
  for (const Attribute& attribute : signature.attrs) {
    for (const Shape::Extent& extent : attribute.follows.extents) all.push_back(&extent.size);
  }
  for (const Expression& constraint : signature.constraints) all.push_back(&constraint);
  all.push_back(&signature.work);
  return all;
}

// An integer attribute that an expression names is a dim, whose extents are its choices.
void add_unlisted_dims(Signature& signature) {
  for (const std::string& name : dim_names(signature)) {
    const auto attribute = std::ranges::find(signature.attrs, name, &Attribute::name);
    const bool is_attribute = attribute != signature.attrs.end();
    if (is_attribute && attribute->follows.extents.empty()) attribute->follows = name;
    if (std::ranges::count(signature.dims, name, &Dim::name) > 0) continue;
    Dim& dim = signature.dims.emplace_back(Dim{.name = name});
    if (!is_attribute) continue;
    require(!attribute->range, "a shape has attribute {}, which must then be an integer", name);
    for (const Attr& choice : attribute->choices) {
      require(std::holds_alternative<std::int64_t>(choice),
              "a shape has attribute {}, which must then be an integer", name);
      dim.role = DimRole::fixed;
      dim.typical.push_back(std::get<std::int64_t>(choice));
    }
  }
}

void check_names(const Signature& signature) {
  std::set<std::string> names;
  const auto add = [&](const std::string& name) {
    require(!name.empty(), "an operand or attribute has no name");
    require(names.insert(name).second, "the name {} is used twice", name);
  };
  for (const Operand& input : signature.inputs) add(input.name);
  for (const Operand& result : signature.results) {
    if (result.updates < 0) add(result.name);
  }
  for (const auto& [name, choices, range, follows] : signature.attrs) {
    add(name);
    require(!choices.empty() || range || !follows.extents.empty(), "attribute {} has no values",
            name);
    require(!range || range->first <= range->second, "attribute {} has an empty range", name);
    for (const Attr& value : choices) {
      require(value.index() == choices[0].index() && value.index() != 0,
              "the values of attribute {} must be of one type, and not None", name);
    }
  }
  names.clear();
  for (const Dim& dim : signature.dims) add(dim.name);
}

// A call must say what every dim is: each is in turn the last unknown one of an extent.
void check_dims(const Signature& signature) {
  std::vector<const Expression*> given = sizes_in(signature.inputs);
  for (const Attribute& attribute : signature.attrs) {
    for (const Shape::Extent& extent : attribute.follows.extents) given.push_back(&extent.size);
  }
  std::set<std::string> known;
  for (const Dim& dim : signature.dims) {
    require(dim.multiple_of >= 1 && dim.least >= 0 && dim.admits(dim.nearest(1)),
            "dim {} can have no extent", dim.name);
    for (const std::int64_t extent : dim.typical) {
      require(dim.admits(extent), "dim {} cannot have its typical extent {}", dim.name, extent);
    }
    if (dim.nearest(0) == dim.nearest(std::int64_t{1} << 40)) known.insert(dim.name);
  }
  const auto is_unknown = [&](const std::string& name) { return !known.contains(name); };
  for (std::size_t round = 0; round < signature.dims.size(); ++round) {
    for (const Expression* size : given) {
      if (std::ranges::count_if(size->names(), is_unknown) != 1) continue;
      known.insert(*std::ranges::find_if(size->names(), is_unknown));
    }
  }
  for (const Dim& dim : signature.dims) {
    require(!is_unknown(dim.name), "no input or attribute gives dim {} its extent", dim.name);
  }
}

void check_input(const Signature& signature, int input) {
  using enum Contents::Kind;
  const Operand& operand = signature.inputs[input];
  const Contents& contents = operand.contents;
  require(operand.low <= operand.high, "{} has `low` above `high`", operand.name);
  require(contents.kind < indices || !contents.limit.empty(), "{} needs a limit", operand.name);
  require(contents.kind < indices || is_integer(operand.dtype.value_or(f32)),
          "{} must have an integer dtype", operand.name);
  require(!contents.sorted || contents.extra.empty(), "{} cannot be sorted and have extra values",
          operand.name);
  require(contents.least >= 0, "{} cannot have lengths below 0", operand.name);
  require(contents.kind < sizes || operand.shape.named_rank() > 0, "{} needs a dim", operand.name);
  const auto kind_of = [&](const std::string& name) {
    return signature.inputs[find_operand(signature.inputs, "input", name)].contents.kind;
  };
  if (!contents.covers.empty()) {
    require(contents.kind >= lengths && kind_of(contents.covers) >= lengths &&
                find_operand(signature.inputs, "input", contents.covers) < input,
            "{} must be lengths that come after those of {}", operand.name, contents.covers);
  }
  if (!operand.unused) return;
  const Unused& unused = *operand.unused;
  require(!operand.shape.batched && unused.dim >= 1 && unused.dim < operand.shape.named_rank(),
          "the unused part of {} must lie along a dim after its first, without \"...\"",
          operand.name);
  require(kind_of(unused.lengths) >= lengths, "{} holds no lengths", unused.lengths);
  require(unused.table.empty() || kind_of(unused.table) == indices, "{} holds no indices",
          unused.table);
}

// The plan's shape is that of one operand, less the dims that do not stretch.
void set_ranks(const Signature& signature, OpSpec& spec) {
  const auto stretches = [&](const Shape::Extent& extent) {
    return std::ranges::any_of(extent.size.names(),
                               [&](const auto& name) { return signature.dim(name).stretches(); });
  };
  int widest = 0;
  for (const auto* operands : {&signature.inputs, &signature.results}) {
    for (const Operand& one : *operands) {
      if (one.shape.batched) widest = std::max(widest, one.shape.named_rank());
    }
  }
  int most_batch = max_rank - widest;
  while (most_batch > 0 && (signature.batch_ranks >> most_batch & 1U) == 0) --most_batch;
  spec.most_rank = 0;
  for (const Operand& input : signature.inputs) {
    const auto named = static_cast<int>(std::ranges::count_if(input.shape.extents, stretches));
    spec.most_rank = std::max(spec.most_rank, named + (input.shape.batched ? most_batch : 0));
  }
  spec.least_rank = std::ranges::any_of(signature.inputs[0].shape.extents, stretches) ? 1 : 0;
}

// Where only one dim may be lacking, as an image's batch, there is nothing to broadcast it to.
bool broadcasts(const Signature& signature, const Case& test) {
  std::int64_t free = 0;
  for (const Operand& input : signature.inputs) {
    free += std::ranges::count_if(input.shape.extents, &Shape::Extent::broadcasts);
    free += input.shape.batch_broadcasts ? max_rank : 0;
  }
  // A vector may stand for a matrix, and then fits no binding.
  std::set<int> ranks;
  for (std::size_t i = 0; i < std::min(signature.inputs.size(), test.inputs.size()); ++i) {
    const Shape& shape = signature.inputs[i].shape;
    if (!shape.batch_broadcasts || !test.inputs[i].is_tensor()) continue;
    ranks.insert(std::max(test.inputs[i].layout.rank() - shape.named_rank(), 0));
  }
  if (ranks.size() > 1) return true;
  const auto binding = free == 0 ? std::nullopt : binding_of(signature, test.inputs, test.attrs);
  for (std::size_t i = 0; binding && i < signature.inputs.size(); ++i) {
    if (!signature.inputs[i].shape.may_broadcast() || !test.inputs[i].is_tensor()) continue;
    const Dims& shape = test.inputs[i].shape();
    const Dims full = shape_at(signature.inputs[i].shape, *binding).value_or(shape);
    if (free > 1 ? shape != full : shape.product() != full.product()) return true;
  }
  return false;
}

}  // namespace

bool Dim::admits(std::int64_t extent) const {
  if (role == DimRole::fixed) return std::ranges::count(typical, extent) > 0;
  return extent >= least && extent <= most && extent % multiple_of == 0;
}

std::int64_t Dim::nearest(std::int64_t extent) const {
  if (role == DimRole::fixed) {
    const auto distance = [&](std::int64_t one) { return std::abs(one - extent); };
    return typical.empty() ? 0 : std::ranges::min(typical, {}, distance);
  }
  // Upwards, so that what was past a threshold stays so.
  const std::int64_t above = (std::max(extent, least) + multiple_of - 1) / multiple_of;
  return std::min(above, most / multiple_of) * multiple_of;
}

const Dim& Signature::dim(std::string_view name) const {
  const auto found = std::ranges::find(dims, name, &Dim::name);
  if (found != dims.end()) return *found;
  std::vector<std::string> names;
  names.reserve(dims.size());
  for (const Dim& one : dims) names.push_back(one.name);
  throw Error(unknown_name("dim", name, names));
}

bool Signature::is_batched() const {
  return std::ranges::any_of(inputs, [](const Operand& input) { return input.shape.batched; });
}

std::vector<std::string> dim_names(const Signature& signature) {
  std::vector<std::string> names;
  for (const Expression* one : expressions_of(signature)) {
    for (const std::string& name : one->names()) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

int find_operand(std::span<const Operand> operands, std::string_view what, std::string_view name) {
  const auto found = std::ranges::find(operands, name, &Operand::name);
  if (found != operands.end()) return static_cast<int>(found - operands.begin());
  std::vector<std::string> names;
  for (const Operand& operand : operands) names.push_back(operand.name);
  throw Error(unknown_name(what, name, names));
}

void attach(OpSpec& spec, Signature signature) {
  require(!signature.inputs.empty(), "it has no input");
  for (const Dim& dim : signature.dims) {
    require(dim.multiple_of >= 1, "dim {} must be a multiple of 1 or more", dim.name);
  }
  add_unlisted_dims(signature);
  check_names(signature);
  check_dims(signature);
  for (int i = 0; i < std::ssize(signature.inputs); ++i) check_input(signature, i);
  for (const Operand& result : signature.results) {
    require(!result.shape.batched || signature.is_batched(), "{} has \"...\", and so an input must",
            result.name);
  }
  if (!signature.is_batched()) signature.batch_ranks = 1;
  set_ranks(signature, spec);
  const auto is_constrained = [](const Operand& input) {
    return input.bounded || has_structure(input.contents);
  };
  const bool has_constrained = std::ranges::any_of(signature.inputs, is_constrained);
  spec.signature = std::make_shared<const Signature>(std::move(signature));
  spec.broadcasts = [own = spec.signature](const Case& test) { return broadcasts(*own, test); };
  if (!has_constrained) return;
  spec.check_contents = [own = spec.signature](const Case& test) {
    // With extents that do not fit, the call is invalid whatever it holds.
    if (const auto binding = binding_of(*own, test.inputs, test.attrs)) {
      check_contents(*own, binding->extents, test);
    }
  };
}

}  // namespace opcert
