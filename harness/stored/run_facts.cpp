#include <opcert/harness/stored/run_facts.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {

std::map<std::string, std::string> run_facts(const RunOptions& options,
                                             const BackendInfo& backend) {
  std::vector<std::string> ops = options.ops;
  std::ranges::sort(ops);
  std::vector<std::string> dtypes;
  for (const DType dtype : options.dtypes.list()) dtypes.emplace_back(name(dtype));
  std::string accuracy(name(options.accuracy));
  for (const auto& [op, own] : options.op_accuracy) accuracy += strfmt(",{}={}", op, name(own));
  std::vector<std::string> libraries;
  libraries.reserve(backend.libraries.size());
  for (const auto& [library, number] : backend.libraries) {
    libraries.push_back(strfmt("{} {}", library, number));
  }
  // Such a name has the file's path in it, which may differ from one machine to the next.
  const bool named_by_path = backend.name.starts_with("python:") || backend.name == backend.file;

  return {{"--accuracy", accuracy},
          {"--dtypes", join(dtypes, ",")},
          {"--import", join(options.imports, ",")},
          {"--ops", join(ops, ",")},
          {"--probe-outside", options.probe_outside ? "on" : "off"},
          {"--profile", std::string(name(std::get<PlanWork>(options.work).profile))},
          {"--seed", std::to_string(options.seed)},
          {"backend", named_by_path && !backend.sha256.empty() ? "a file" : backend.name},
          {"backend's SHA-256", backend.sha256},
          {"backend's version", backend.version},
          {"code that the backend loads", backend.code_digest},
          {"device", backend.device},
          {"driver", backend.driver},
          {"list of libraries", join(libraries, ", ")}};
}

}  // namespace opcert
