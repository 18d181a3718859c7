#include <opcert/specs/traits/named_dims.h>

#include <opcert/specs/signature/binding.h>

namespace opcert {

std::vector<std::string> dim_names(const OpSpec& op) {
  std::vector<std::string> names;
  if (!op.signature) return names;
  for (const Dim& dim : op.signature->dims) names.push_back(dim.name);
  if (op.signature->is_batched()) names.emplace_back(whole_batch);
  return names;
}

std::vector<NamedDim> named_dims(const OpSpec& op, const Case& test) {
  std::vector<NamedDim> dims;
  const std::optional<Binding> binding = binding_of(op, test);
  if (!binding) return dims;
  for (const std::string& name : dim_names(op)) {
    dims.push_back(
        {name, name == whole_batch ? binding->batch.product() : binding->extents.at(name)});
  }
  return dims;
}

}  // namespace opcert
