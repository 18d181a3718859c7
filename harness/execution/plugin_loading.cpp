#include <opcert/harness/execution/plugin_loading.h>

#include <opcert/harness/plugin/plugin.h>
#include <opcert/specs/strfmt.h>

#include <dlfcn.h>

#include <algorithm>
#include <cctype>

namespace opcert {
namespace {

const char* what_is_amiss(const Op& op) {
  const OpSpec& spec = op.spec;
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (spec.name.empty() || !std::ranges::all_of(spec.name, is_plain)) {
    return "its name must be of letters, digits and underscores";
  }
  if (!spec.rule) return "it has no rule";
  if (!op.reference.expect) return "it has no reference";
  if (spec.dtypes.empty()) return "it has no dtypes";
  if (spec.forms.empty()) return "it has no call form";
  if (spec.variants.empty()) return "it has no variant to draw calls with";
  if (spec.least_rank < 0 || spec.least_rank > spec.most_rank || spec.most_rank > max_rank) {
    return "its ranks are no range within 0 to 8";
  }
  return nullptr;
}

// A mistake in the reference is the user's set-up error, and no crash of the kernel under test.
Reference guarded(Reference reference, const std::string& op) {
  reference.op = op;
  reference.expect = [op, expect = std::move(reference.expect)](const Call& call,
                                                                const Range& range) {
    try {
      return expect(call, range);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      throw Error(strfmt("the reference of {} failed: {}", op, error.what()));
    }
  };
  return reference;
}

}  // namespace

void add_custom_ops(Catalogue& catalogue, std::span<const Op> ops) {
  for (const Op& op : ops) {
    const std::string& name = op.spec.name;
    const char* fault =
        catalogue.find(name) != nullptr ? "opcert has an op of this name" : what_is_amiss(op);
    if (fault != nullptr) throw Error(strfmt("custom op \"{}\": {}", name, fault));
    catalogue.add({op.spec, guarded(op.reference, name)});
  }
}

void add_custom_ops_of(Catalogue& catalogue, const std::string& backend) {
  if (backend.empty() || backend == "host" || backend == "cuda") return;
  const std::string path = backend.find('/') != std::string::npos ? backend : "./" + backend;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return;
  const auto entry =
      reinterpret_cast<decltype(&opcert_custom_ops_v1)>(dlsym(library, "opcert_custom_ops_v1"));
  const CustomOpList* list = entry != nullptr ? entry() : nullptr;
  if (list == nullptr || list->count == 0) return;
  const std::string_view build = list->build != nullptr ? list->build : "of an unknown version";
  if (build != build_id()) {
    throw Error(
        strfmt("{} has custom ops that were compiled against opcert {}, and this is opcert {}; "
               "build it again",
               backend, build, build_id()));
  }
  try {
    add_custom_ops(catalogue, {list->ops, list->count});
  } catch (const Error& error) {
    throw Error(strfmt("{}: {}", backend, error.what()));
  }
}

}  // namespace opcert
