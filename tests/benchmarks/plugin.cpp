// The built-in backends as a shared library, for versus_pytorch.py.
#include <opcert/kernels/builtin.h>

// Null for `cuda` in a build without it.
extern "C" __attribute__((visibility("default"))) const opcert_backend* opcert_builtin(bool cuda) {
#if OPCERT_HAS_CUDA
  if (cuda) return opcert::cuda_builtin().backend;
#endif
  return cuda ? nullptr : opcert::host_builtin().backend;
}
