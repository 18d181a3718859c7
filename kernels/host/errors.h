// Errors of the host runtime. Like CUDA's latest error, they are kept for each thread of the host.
#pragma once

#include <opcert/kernels/host/api.h>

#include <optional>
#include <string>

namespace opcert::host {

// How the message of a race starts.
inline constexpr const char* race_prefix = "a race on ";

// Makes `error` the one that cudaGetLastError reports, and returns it.
host_cuda::cudaError_t set_error(host_cuda::cudaError_t error, std::string message);

// The same for a fault of a running kernel. On a GPU that outlasts cudaGetLastError, so it is also
// kept for the two functions that follow.
host_cuda::cudaError_t set_fault(host_cuda::cudaError_t error, std::string message);

// What a call that waits for the device returns.
host_cuda::cudaError_t error_after_waiting();

// The first fault since this was last called, whatever the program has done about it.
std::optional<std::string> take_fault();

// A fault for a feature of CUDA that the host runtime does not have.
host_cuda::cudaError_t lacks(const char* feature);

}  // namespace opcert::host
