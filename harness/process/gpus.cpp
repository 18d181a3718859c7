#include <opcert/harness/process/gpus.h>

#include <opcert/harness/process/cluster.h>

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <sstream>

namespace opcert::workers {
namespace {

// Whether the driver has the function, and it succeeds. A build without CUDA has no header for it.
template <class... Arguments>
bool ask(void* driver, const char* function, Arguments... arguments) {
  void* address = ::dlsym(driver, function);
  return address != nullptr && reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) == 0;
}

// What CUDA_VISIBLE_DEVICES calls each device that the driver counts.
std::vector<std::string> visible_names(int count) {
  std::vector<std::string> names;
  if (const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES")) {
    std::istringstream list(chosen);
    // The driver stops at the first entry that it does not know.
    for (std::string entry; std::ssize(names) < count && std::getline(list, entry, ',');) {
      names.push_back(entry);
    }
    return names;
  }
  names.reserve(count);
  for (int i = 0; i < count; ++i) names.push_back(std::to_string(i));
  return names;
}

}  // namespace

std::vector<std::string> gpus_to_share(bool cuda_memory) {
  const std::unique_ptr<void, int (*)(void*)> library(
      ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), ::dlclose);
  void* driver = library.get();
  int count = 0;
  if (driver == nullptr || !ask(driver, "cuDeviceGetCount", &count) || count < 2) return {};

  const std::vector<std::string> names = visible_names(count);
  std::vector<std::string> gpus;
  std::string first_model;
  for (int i = 0; i < std::ssize(names); ++i) {
    int device = 0;
    unsigned flags = 0;
    int in_use = 0;
    std::array<char, 256> model{};
    if (!ask(driver, "cuDeviceGet", &device, i) ||
        !ask(driver, "cuDeviceGetName", model.data(), static_cast<int>(model.size() - 1), device) ||
        !ask(driver, "cuDevicePrimaryCtxGetState", device, &flags, &in_use)) {
      return {};
    }
    if (i == 0 ? in_use == 0 && !cuda_memory : in_use != 0) return {};
    if (i == 0) first_model = model.data();
    // A report speaks of one device.
    if (first_model == model.data()) gpus.push_back(names[i]);
  }
  return gpus;
}

GpuShare::GpuShare(const std::string& backend, std::vector<std::string> gpus) {
  // "torch:cuda:0" asks for that GPU.
  const bool names_one = backend.starts_with("torch:") && std::ranges::count(backend, ':') > 1;
  if (!names_one && gpus.size() > 1) gpus_ = std::move(gpus);
}

int GpuShare::own_count() const {
  return std::max(static_cast<int>(gpus_.size()) / node_rank().count, 1);
}

std::string GpuShare::of(int slot) const {
  if (gpus_.empty()) return "";
  // Ranks start evenly apart. Launchers also give each rank several GPUs that no other sees, so a
  // rank with more workers than its share goes on to the following GPUs.
  const std::size_t start = static_cast<std::size_t>(own_count()) * node_rank().index;
  return gpus_[(start + slot) % gpus_.size()];
}

bool GpuShare::first_is_placed() const { return gpus_.empty() || of(0) == gpus_.front(); }

}  // namespace opcert::workers
