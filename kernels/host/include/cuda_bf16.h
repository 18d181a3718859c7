// Stands in for CUDA's header of this name when a kernel is compiled for the host runtime.
#pragma once

#include <opcert/kernels/host/cuda.h>
