// The kernels under test, behind the C interface of <opcert/backend.h>.
#pragma once

#include <opcert/backend.h>
#include <opcert/specs/domain.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace opcert {

struct BackendInfo {
  std::string name;
  std::string version;
  std::string device;  // "NVIDIA H100 80GB HBM3"; for `host`, words that say it is no GPU
  opcert_memory_kind memory = OPCERT_MEMORY_HOST;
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

}  // namespace opcert
