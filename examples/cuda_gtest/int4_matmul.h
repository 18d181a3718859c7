// y = x w, for x of [M,K] and y of [M,N] in f32. The weights are int4 in tiles of 32 by 16, and
// each column of a tile has a scale.
#pragma once

#include <opcert/view.h>

#include <cuda_fp16.h>
#include <cuda_runtime.h>

void int4_matmul(opcert::View<const float> x, opcert::View<const uint8_t> tiles,
                 opcert::View<const __half> scales, opcert::View<float> y, cudaStream_t stream);
