#include <opcert/kernels/host/errors.h>

#include <utility>

namespace opcert {
namespace {

using host_cuda::cudaError_t;
using host_cuda::cudaSuccess;

struct Errors {
  cudaError_t pending = cudaSuccess;
  cudaError_t described = cudaSuccess;
  std::string message = "no error";
  cudaError_t for_next_wait = cudaSuccess;
  std::optional<std::string> first_fault;
};

Errors& errors() {
  thread_local Errors instance;
  return instance;
}

}  // namespace

cudaError_t host::set_error(cudaError_t error, std::string message) {
  errors().message = std::move(message);
  return errors().pending = errors().described = error;
}

cudaError_t host::set_fault(cudaError_t error, std::string message) {
  if (!errors().first_fault) errors().first_fault = message;
  errors().for_next_wait = error;
  return set_error(error, std::move(message));
}

cudaError_t host::error_after_waiting() {
  return std::exchange(errors().for_next_wait, cudaSuccess);
}

std::optional<std::string> host::take_fault() {
  if (errors().first_fault) errors().pending = errors().for_next_wait = cudaSuccess;
  return std::exchange(errors().first_fault, std::nullopt);
}

cudaError_t host::lacks(const char* feature) {
  return set_fault(host_cuda::cudaErrorNotSupported,
                   std::string("the host runtime lacks ") + feature);
}

namespace host_cuda {

cudaError_t cudaGetLastError() { return std::exchange(errors().pending, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return errors().pending; }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == errors().described) return errors().message.c_str();
#define OPCERT_CASE(name, value, text) \
  case name: return text;
  switch (error) { OPCERT_CUDA_ERRORS(OPCERT_CASE) }
#undef OPCERT_CASE
  return "unknown error";
}

const char* cudaGetErrorName(cudaError_t error) {
#define OPCERT_CASE(name, value, text) \
  case name: return #name;
  switch (error) { OPCERT_CUDA_ERRORS(OPCERT_CASE) }
#undef OPCERT_CASE
  return "cudaErrorUnknown";
}

}  // namespace host_cuda
}  // namespace opcert
