// The ways in which right kernels add up terms, bit for bit.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace opcert::test {

using Floats = std::vector<float>;

struct Order {
  std::string_view name;
  float (*sum)(Floats terms);
};
// Serial, pairwise, in lanes, in blocks, and sorted in several ways.
std::span<const Order> orders();

// Products are exact. A block of them and the total are aligned to the largest exponent, and each
// is cut towards zero; so is their sum. After Khattak and Mikaitis, "Accurate Models of NVIDIA
// Tensor Cores".
struct TensorCore {
  // Of finite factors, whose dtypes' least normal values have these exponents.
  float dot(std::span<const float> a, std::span<const float> b, float total, int least_a,
            int least_b) const;

  std::string_view name;
  int block;
  int term_bits;  // below the largest exponent
  int sum_bits;   // below the sum's own
};
inline constexpr TensorCore volta{"Volta", 4, 23, 23};
inline constexpr TensorCore ampere{"Ampere", 8, 24, 23};
inline constexpr TensorCore ampere_tf32{"Ampere TF32", 4, 24, 23};
inline constexpr TensorCore hopper{"Hopper", 16, 25, 23};
inline constexpr TensorCore ada_fp8{"Ada fp8", 16, 13, 13};
inline constexpr TensorCore hopper_fp8{"Hopper fp8", 32, 13, 13};

// Rounded to the 11 bits of TF32.
float to_tf32(float x);

// As f32 from three products of TF32 parts.
float dot_3xtf32(std::span<const float> a, std::span<const float> b);

}  // namespace opcert::test
