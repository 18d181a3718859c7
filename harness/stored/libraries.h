// The shared libraries that a plug-in came with, by which a certificate names what was tested.
#pragma once

#include <opcert/harness/execution/backend.h>

namespace opcert {

// For BackendInfo::library_hashes. Empty for opcert's own backends and for those in Python.
std::map<std::string, std::string> hash_libraries(const BackendInfo& backend,
                                                  const std::string& argument);

// The C and C++ runtimes and a GPU's driver, which differ from machine to machine.
bool belongs_to_system(std::string_view library);

}  // namespace opcert
