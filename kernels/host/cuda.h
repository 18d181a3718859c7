// CUDA C++ for a plain C++ compiler: the core of the host runtime, under CUDA's global names.
#pragma once

#include <opcert/kernels/host/api.h>
#include <opcert/kernels/host/atomics.h>
#include <opcert/kernels/host/fast_math.h>
#include <opcert/kernels/host/half.h>
#include <opcert/kernels/host/intrinsics.h>
#include <opcert/kernels/host/sync.h>
#include <opcert/kernels/host/types.h>

using namespace opcert::host_cuda;  // NOLINT: CUDA's names are global
