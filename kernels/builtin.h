// What the kernels offer to the harness, once for each of their two compilations.
#pragma once

#include <opcert/backend.h>
#include <opcert/kernels/custom_data.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace opcert {

// The two launches queue their work and return null, or the runtime's message if that fails.
struct Builtin {
  const opcert_backend* backend;
  const char* (*write_data)(const DataLaunch& launch);
  // Keeps a stream busy: the slow producer that shows work launched on another stream.
  const char* (*delay)(void* stream, std::int64_t microseconds);
};

Builtin host_builtin();

// Defined only in a build with CUDA, where OPCERT_HAS_CUDA is 1.
Builtin cuda_builtin();

// Every name that the kernels pass to `note_path`, sorted. A GPU has the host's paths, and more.
std::vector<std::string_view> builtin_paths(bool with_gpu_paths = false);

}  // namespace opcert
