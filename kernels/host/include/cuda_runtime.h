// Stands in for CUDA's header of this name when a kernel is compiled for the host runtime.
#pragma once

#include <opcert/kernels/host/cuda.h>
#include <opcert/kernels/host/device_api.h>
#include <opcert/kernels/host/launch_syntax.h>

#define OPCERT_HOST_RUNTIME 1
