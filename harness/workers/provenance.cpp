#include <opcert/harness/workers/provenance.h>

#include <opcert/specs/strfmt.h>

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <string_view>

namespace opcert::workers {
namespace {

using Versions = std::map<std::string, std::string>;

// A library's whole version is in the name of the file that its soname links to.
int note_library(dl_phdr_info* object, std::size_t /*size*/, void* versions) {
  constexpr std::string_view suffix = ".so.";
  std::error_code ignored;
  const std::string file = std::filesystem::canonical(object->dlpi_name, ignored).filename();
  if (const std::size_t at = file.find(suffix); at != std::string::npos) {
    (*static_cast<Versions*>(versions))[file.substr(0, at)] = file.substr(at + suffix.size());
  }
  return 0;
}

// " (CUDA 12.4)"
std::string newest_cuda_of_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return "";
  const auto ask = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"));
  int number = 0;
  const bool known = ask != nullptr && ask(&number) == 0;
  dlclose(driver);
  return known ? strfmt(" (CUDA {}.{})", number / 1000, number % 1000 / 10) : "";
}

}  // namespace

void add_provenance(BackendInfo& backend) {
  dl_iterate_phdr(note_library, &backend.libraries);
  if (backend.memory == OPCERT_MEMORY_HOST) return;
  if (const auto cuda = backend.libraries.find("libcuda"); cuda != backend.libraries.end()) {
    backend.driver = "NVIDIA " + cuda->second + newest_cuda_of_driver();
  }
#ifdef OPCERT_CUDA_TOOLKIT
  // It is linked statically, and so is in no list of the loader's.
  if (backend.name == "cuda") backend.libraries["cudart"] = OPCERT_CUDA_TOOLKIT;
#endif
}

std::vector<std::string> LoadedFiles::take_new() {
  std::vector<std::string> files = others_ ? others_() : std::vector<std::string>();
  std::vector<std::string> names;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &names);
  for (const std::string& name : names) {
    // The program and the kernel's own library have no path.
    if (name.find('/') == std::string::npos || !libraries_.insert(name).second) continue;
    std::error_code ignored;
    files.push_back(std::filesystem::absolute(name, ignored));
  }
  return files;
}

std::string file_of_native_backend(const std::string& backend) {
  if (!backend.empty() && backend != "host" && backend != "cuda") return backend;
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

}  // namespace opcert::workers
