// Rounds f16 values to the nearest integer, ties to even. Both tensors may have any layout.
#pragma once

#include <opcert/view.h>

#include <cuda_fp16.h>
#include <cuda_runtime.h>

void my_round(opcert::View<const __half> x, opcert::View<__half> y, cudaStream_t stream);
