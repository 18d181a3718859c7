#include <opcert/harness/judge/catalogue.h>

#include <opcert/specs/error.h>

#include <algorithm>
#include <utility>

namespace opcert {

Catalogue Catalogue::builtin() {
  Catalogue catalogue;
  const std::vector<Reference> references = builtin_references();
  for (OpSpec& spec : builtin_specs()) {
    const auto reference = std::ranges::find(references, spec.name, &Reference::op);
    if (reference == references.end()) throw Error("op " + spec.name + " has no reference");
    catalogue.add({std::move(spec), *reference});
  }
  for (const Reference& reference : references) {
    if (catalogue.find(reference.op) == nullptr) throw Error("op " + reference.op + " has no spec");
  }
  return catalogue;
}

void Catalogue::add(Op op) {
  if (find(op.spec.name) != nullptr) throw Error("there already is an op " + op.spec.name);
  ops_.push_back(std::move(op));
}

const Op* Catalogue::find(std::string_view name) const {
  const auto op = std::ranges::find_if(ops_, [&](const Op& one) { return one.spec.name == name; });
  return op == ops_.end() ? nullptr : &*op;
}

const Op& Catalogue::at(std::string_view name) const {
  if (const Op* op = find(name)) return *op;
  std::vector<std::string> names;
  names.reserve(ops_.size());
  for (const Op& op : ops_) names.push_back(op.spec.name);
  throw Error(unknown_name("op", name, names));
}

}  // namespace opcert
