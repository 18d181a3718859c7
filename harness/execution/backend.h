// The kernels under test, behind the C interface of <opcert/backend.h>.
#pragma once

#include <opcert/backend.h>
#include <opcert/specs/domain.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

struct BackendInfo {
  std::string name;
  std::string version;
  std::string device;  // "NVIDIA H100 80GB HBM3"; for `host`, words that say it is no GPU
  opcert_memory_kind memory = OPCERT_MEMORY_HOST;

  // Known only of a backend in a worker.
  std::string file;    // the plug-in, the Python file, or opcert itself for its own kernels
  std::string sha256;  // of `file`, in hex; the command line fills it in
  std::string driver;  // "NVIDIA 550.54.15"; empty if it is not known
  std::map<std::string, std::string> libraries;  // the versions of the shared ones that are loaded
  std::vector<std::string> loaded_files;         // the libraries and modules that it came with
  std::string code_digest;  // of those, in a shard's report; the command line fills it in
  // So are a plug-in's libraries: the SHA-256 of each, by the name of its file.
  std::map<std::string, std::string> library_hashes;
};

// Copies share one started backend. Every way to make one throws Error with the cause if it cannot
// run here.
class Backend {
 public:
  // "host", "cuda", the path of a plug-in, or "" for cuda where there is a GPU and else host.
  static Backend load(std::string_view name);
  // `owner` keeps alive whatever the table points to.
  explicit Backend(const opcert_backend* table, std::shared_ptr<void> owner = nullptr);

  const BackendInfo& info() const { return info_; }
  // At this header's size, with zeros for what an older plug-in lacks.
  const opcert_backend& table() const { return table_; }

  // Nothing if the backend lacks the op.
  std::optional<Domain> domain(const std::string& op) const;

 private:
  opcert_backend table_{};
  BackendInfo info_;
  std::shared_ptr<void> owner_;
};

struct OpSummary {
  std::string name;
  std::string family;
  std::string torch_path;
  DTypeSet dtypes;
  std::vector<CallForm> forms;
  std::optional<Domain> domain;  // nothing if the backend lacks the op
};
struct BackendSummary {
  BackendInfo info;
  std::vector<OpSummary> ops;  // the catalogue, with the backend's own ops
};

}  // namespace opcert
