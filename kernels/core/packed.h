// Four elements as they are stored, and as floats. 16-bit values stay two to a register and
// convert in pairs, which takes a GPU far fewer instructions.
#pragma once

#include <opcert/kernels/core/run.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr int quad_size = 4;
using Quad = Run<float, quad_size>;

// `Stored` is float, a 16-bit float or Bool.
template <class Stored>
struct alignas(sizeof(Stored) * quad_size) Packed {
  __device__ __forceinline__ static Packed of(const Quad& quad) {
    if constexpr (is_16_bit_float<Stored>) {
      return {{pair(quad[0], quad[1]), pair(quad[2], quad[3])}};
    } else {
      Run<Stored, quad_size> run;
      OPCERT_UNROLL
      for (int k = 0; k < quad_size; ++k) run[k] = convert<Stored>(quad[k]);
      return same_bits<Packed>(run);
    }
  }

  __device__ __forceinline__ Quad widened() const {
    if constexpr (is_16_bit_float<Stored>) {
      return {low(words[0]), high(words[0]), low(words[1]), high(words[1])};
    } else {
      const auto run = same_bits<Run<Stored, quad_size>>(words);
      Quad quad;
      OPCERT_UNROLL
      for (int k = 0; k < quad_size; ++k) quad[k] = convert<float>(run[k]);
      return quad;
    }
  }

  __device__ __forceinline__ static unsigned pair(float a, float b) {
    return std::is_same_v<Stored, __half> ? same_bits<unsigned>(__floats2half2_rn(a, b))
                                          : same_bits<unsigned>(__floats2bfloat162_rn(a, b));
  }
  // The float in a word's low bits, which are all of them for f32.
  __device__ __forceinline__ static float low(unsigned word) {
    return std::is_same_v<Stored, __half> ? __low2float(same_bits<__half2>(word))
                                          : __uint_as_float(word << (32 - 8 * sizeof(Stored)));
  }
  __device__ __forceinline__ static float high(unsigned word) {
    return std::is_same_v<Stored, __half> ? __high2float(same_bits<__half2>(word))
                                          : __uint_as_float(word & 0xFFFF0000U);
  }

  Fixed<unsigned, sizeof(Stored) * quad_size / sizeof(unsigned)> words;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
