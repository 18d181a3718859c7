// What a worker can tell of the software that its backend is made of.
#pragma once

#include <opcert/harness/execution/backend.h>

#include <functional>
#include <set>
#include <string>
#include <vector>

namespace opcert::workers {

// Adds the driver and the shared libraries that this process has loaded.
void add_provenance(BackendInfo& backend);

// The files of code that this process has loaded, of which there may be more after any call.
class LoadedFiles {
 public:
  // For `others`, see LoadedBackend::new_files.
  explicit LoadedFiles(std::function<std::vector<std::string>()> others = nullptr)
      : others_(std::move(others)) {}

  // The absolute paths of those that no earlier call gave.
  std::vector<std::string> take_new();

 private:
  std::function<std::vector<std::string>()> others_;
  std::set<std::string, std::less<>> libraries_;
};

// The file that holds a built-in backend or a plug-in, given the text after --backend.
std::string file_of_native_backend(const std::string& backend);

}  // namespace opcert::workers
