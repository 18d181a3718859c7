#include <opcert/harness/device/openmp.h>

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

namespace opcert::detail {
namespace {

std::uint64_t libraries_ever_loaded() {
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* result) {
        *static_cast<std::uint64_t*>(result) = library->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

// The program's own is empty.
std::vector<std::string> library_paths() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* result) {
        static_cast<std::vector<std::string>*>(result)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

template <class Function>
bool find_function(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace

void OpenMpRuntimes::look_in(const char* library) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return;
  Loaded found{};
  if (find_function(handle, "omp_set_num_threads", found.set_threads) &&
      find_function(handle, "omp_get_max_threads", found.get_threads) &&
      find_function(handle, "omp_set_dynamic", found.set_dynamic) &&
      find_function(handle, "omp_get_dynamic", found.get_dynamic) &&
      std::ranges::count(loaded_, found.set_threads, &Loaded::set_threads) == 0) {
    loaded_.push_back(found);
    return;  // the handle keeps these functions loaded
  }
  dlclose(handle);
}

void OpenMpRuntimes::refresh() {
  const std::uint64_t count = libraries_ever_loaded();
  if (std::exchange(libraries_seen_, count) == count) return;
  for (const std::string& path : library_paths()) look_in(path.empty() ? nullptr : path.c_str());
}

OpenMpRuntimes::Threads::Threads(OpenMpRuntimes& runtimes, int count) : runtimes_(runtimes) {
  runtimes_.refresh();
  for (Loaded& runtime : runtimes_.loaded_) {
    runtime.threads_outside = runtime.get_threads();
    runtime.dynamic_outside = runtime.get_dynamic();
    runtime.set_threads(count);
    runtime.set_dynamic(0);  // or a busy machine would get one thread
  }
}

OpenMpRuntimes::Threads::~Threads() {
  // Backwards, since two libraries may stand for one runtime.
  for (const Loaded& runtime : std::views::reverse(runtimes_.loaded_)) {
    runtime.set_threads(runtime.threads_outside);
    runtime.set_dynamic(runtime.dynamic_outside);
  }
}

}  // namespace opcert::detail
