#include <opcert/specs/signature/binding.h>

#include <opcert/specs/rules.h>
#include <opcert/specs/signature/contents.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

// What a call says of the dims: an extent of an input, or an attribute that follows them.
class Equations {
 public:
  explicit Equations(const Signature& signature) : signature_(signature) {}

  bool add(const Operand& operand, const Dims& given) {
    const Shape& shape = operand.shape;
    const int leading = given.size() - shape.named_rank();
    if (leading > 0 && !shape.batched) return false;
    for (int dim = 0; dim < shape.named_rank(); ++dim) {
      const auto& [size, broadcasts] = shape.extents[dim];
      if (leading + dim < 0 && !broadcasts) return false;
      if (leading + dim < 0 || (broadcasts && given[leading + dim] == 1)) continue;
      list_.push_back({&size, given[leading + dim], &operand.name});
    }
    if (!shape.batched) return true;
    const Dims batch(std::span(given.data(), std::max(leading, 0)));
    const std::optional<Dims> joint = broadcast_shapes(binding_.batch, batch);
    if (!joint) return false;
    binding_.batch = *joint;
    if (!shape.batch_broadcasts) {
      if (whole_batch_.value_or(batch) != batch) return false;
      whole_batch_ = batch;
    }
    return whole_batch_.value_or(*joint) == *joint;
  }

  // One integer stands for a whole list. None, an empty list and text say nothing.
  bool add(const Attribute& attribute, const Attrs& attrs) {
    const Attr* value = attrs.find(attribute.name);
    if (attribute.follows.extents.empty() || value == nullptr ||
        !(std::holds_alternative<std::int64_t>(*value) ||
          std::holds_alternative<Integers>(*value))) {
      return true;
    }
    const Integers given = attrs.integers(attribute.name);
    if (given.size() > 1 && given.size() != attribute.follows.extents.size()) return false;
    for (std::size_t i = 0; i < attribute.follows.extents.size() && !given.empty(); ++i) {
      list_.push_back(
          {&attribute.follows.extents[i].size, given[i % given.size()], &attribute.name});
    }
    return true;
  }

  // Returns the name of an input or attribute that no extents fit, if there is one.
  const std::string* solve() {
    Extents& extents = binding_.extents;
    for (const Equation& one : list_) {
      if (one.size->is_name()) extents.emplace(one.size->names()[0], one.extent);
    }
    while (extents.size() < signature_.dims.size()) {
      if (solve_one(true) || solve_one(false)) continue;
      const Dim& open = *std::ranges::find_if(
          signature_.dims, [&](const Dim& dim) { return !extents.contains(dim.name); });
      extents.emplace(open.name, open.nearest(1));
    }
    const auto unmet = std::ranges::find_if(
        list_, [&](const Equation& one) { return one.size->value(extents) != one.extent; });
    return unmet == list_.end() ? nullptr : unmet->owner;
  }

  Binding& binding() { return binding_; }

 private:
  struct Equation {
    const Expression* size;
    std::int64_t extent;
    const std::string* owner;
  };

  // Binds a dim that is the last unknown one of an equation; with `unique`, only if no other extent
  // would do there.
  bool solve_one(bool unique) {
    Extents& extents = binding_.extents;
    for (const Equation& one : list_) {
      const auto is_unknown = [&](const std::string& name) { return !extents.contains(name); };
      if (std::ranges::count_if(one.size->names(), is_unknown) != 1) continue;
      const Dim& dim = signature_.dim(*std::ranges::find_if(one.size->names(), is_unknown));
      const std::int64_t found =
          one.size->solve(dim.name, dim.least, one.extent, extents).value_or(dim.least);
      std::int64_t& extent = extents[dim.name] = found + 1;
      const bool is_only = one.size->value(extents) != one.extent;
      if (unique && !is_only) {
        extents.erase(dim.name);
        continue;
      }
      extent = is_only ? found : dim.nearest(found);
      return true;
    }
    return false;
  }

  const Signature& signature_;
  std::vector<Equation> list_;
  Binding binding_;
  std::optional<Dims> whole_batch_;  // of the inputs that do not broadcast there
};

double elements_of(const Shape& shape, const Binding& binding) {
  double count = shape.batched ? static_cast<double>(binding.batch.product()) : 1;
  for (const Shape::Extent& extent : shape.extents) {
    count *= static_cast<double>(extent.size.value(binding.extents).value_or(0));
  }
  return count;
}

}  // namespace

std::optional<Dims> shape_at(const Shape& shape, const Binding& binding) {
  Dims dims = shape.batched ? binding.batch : Dims{};
  if (dims.size() + shape.named_rank() > max_rank) return std::nullopt;
  for (const Shape::Extent& extent : shape.extents) {
    dims.push_back(extent.size.value(binding.extents).value_or(-1));
    if (dims.back() < 0) return std::nullopt;
  }
  return dims;
}

bool is_feasible(const Operand& operand, const Binding& binding) {
  const std::optional<Dims> shape = shape_at(operand.shape, binding);
  return shape && is_feasible(operand.contents, *shape, binding.extents);
}

std::optional<std::string> objection(const Signature& signature, const Binding& binding) {
  if ((signature.batch_ranks >> binding.batch.size() & 1U) == 0) {
    return strfmt("\"...\" cannot stand for {} dims", binding.batch.size());
  }
  for (const Dim& dim : signature.dims) {
    const auto found = binding.extents.find(dim.name);
    if (found == binding.extents.end()) return strfmt("{} has no extent", dim.name);
    if (!dim.admits(found->second)) return strfmt("{} cannot be {}", dim.name, found->second);
  }
  for (const Expression& constraint : signature.constraints) {
    if (constraint.value(binding.extents).value_or(0) == 0) {
      return strfmt("{} does not hold", constraint.text());
    }
  }
  for (const auto* operands : {&signature.inputs, &signature.results}) {
    for (const Operand& operand : *operands) {
      if (!is_feasible(operand, binding))
        return strfmt("the extents leave no valid {}", operand.name);
    }
  }
  return std::nullopt;
}

std::optional<Binding> binding_of(const Signature& signature, std::span<const InputSpec> inputs,
                                  const Attrs& attrs, std::string* why) {
  const auto refuse = [&](std::string reason) {
    if (why != nullptr) *why = std::move(reason);
    return std::nullopt;
  };
  const auto misfit = [&](const std::string& name) {
    const auto at =
        std::ranges::find(signature.inputs, name, &Operand::name) - signature.inputs.begin();
    return refuse(at < std::ssize(inputs) ? strfmt("the shape [{}] of {} does not fit",
                                                   to_string(inputs[at].shape()), name)
                                          : strfmt("{} does not fit the shapes", name));
  };
  if (inputs.size() != signature.inputs.size()) return refuse("it has another number of inputs");
  Equations equations(signature);
  for (const Attribute& attribute : signature.attrs) {
    if (!equations.add(attribute, attrs)) return misfit(attribute.name);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Operand& operand = signature.inputs[i];
    if (inputs[i].is_tensor() && !equations.add(operand, inputs[i].shape())) {
      return misfit(operand.name);
    }
  }
  if (const std::string* owner = equations.solve()) return misfit(*owner);
  if (auto reason = objection(signature, equations.binding())) return refuse(std::move(*reason));
  return std::move(equations.binding());
}

std::optional<Binding> binding_of(const OpSpec& op, const Case& test, std::string* why) {
  if (!op.signature) return std::nullopt;
  return binding_of(*op.signature, test.inputs, resolve_attrs(op, test), why);
}

double largest_operand(const Signature& signature, const Binding& binding) {
  double most = 0;
  for (const auto* operands : {&signature.inputs, &signature.results}) {
    for (const Operand& one : *operands) most = std::max(most, elements_of(one.shape, binding));
  }
  return most;
}

double work_at(const Signature& signature, const Binding& binding) {
  auto work = static_cast<double>(binding.batch.product());
  if (signature.work.empty()) {
    for (const auto& entry : binding.extents) {
      work *= static_cast<double>(std::max<std::int64_t>(entry.second, 1));
    }
  } else {
    work *= static_cast<double>(signature.work.value(binding.extents).value_or(Domain::no_limit));
  }
  return std::max(work, largest_operand(signature, binding));
}

}  // namespace opcert
