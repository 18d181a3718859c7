// Host memory as a device.
#include <opcert/harness/device/machine.h>
#include <opcert/harness/device/runtime.h>
#include <opcert/harness/device/traps.h>

#include <unistd.h>

namespace opcert::detail {
namespace {

class HostMapping final : public Mapping {
 public:
  HostMapping(std::int64_t bytes, std::int64_t zone)
      : zone_(zone), pages_(bytes + 2 * zone, false), watch_(pages_.data() + zone, bytes, zone) {
    device = image = pages_.data() + zone;
    size = bytes;
  }

  void commit(std::int64_t offset, std::int64_t bytes) override {
    pages_.open(zone_ + offset, bytes);
  }
  std::optional<Trap> take_trap() override { return watch_.take(); }
  bool intact() const override { return !watch_.sprung(); }

 private:
  std::int64_t zone_;
  Pages pages_;
  Watch watch_;
};

class HostRuntime final : public Runtime {
 public:
  DLDevice device() const override { return {kDLCPU, 0}; }
  std::string name() const override { return "the CPU (no GPU)"; }
  Builtin builtin() const override { return host_builtin(); }
  std::int64_t granule() const override { return page_; }

  std::unique_ptr<Mapping> reserve(std::int64_t size, bool /*pinned*/) override {
    try {
      return std::make_unique<HostMapping>(size, zone_bytes(size));
    } catch (const NoRoom&) {
      // Under `ulimit -v`, narrow zones are better than none.
      return std::make_unique<HostMapping>(size, 16 * page_);
    }
  }

 private:
  std::int64_t page_ = sysconf(_SC_PAGESIZE);
};

}  // namespace

std::unique_ptr<Runtime> host_runtime() { return std::make_unique<HostRuntime>(); }

}  // namespace opcert::detail
