// What a worker can tell of the software that its backend is made of.
#pragma once

#include <opcert/harness/execution/backend.h>

#include <string>

namespace opcert::workers {

// Adds the driver and the shared libraries that this process has loaded.
void add_provenance(BackendInfo& backend);

// The file that holds a built-in backend or a plug-in, given the text after --backend.
std::string file_of_native_backend(const std::string& backend);

}  // namespace opcert::workers
