// The paths that only a GPU has. Each returns false for a call that it cannot take, and the op's
// general path then runs.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/core/fixed.h>
#include <opcert/kernels/runtime.h>

#include <optional>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr const char* cublas_path = "product.cublas";
inline constexpr const char* staged_cublas_path = "product.cublas_staged";
inline constexpr const char* quantised_cublas_path = "product.cublas_quantised";
inline constexpr const char* attention_path = "attention.mma";
inline constexpr const char* masked_attention_path = "attention.mma_masked";
inline constexpr const char* convolution_path = "convolution.mma";

// out = alpha * scales * a * columns^T + beta * addend
struct MatrixProduct {
  View a;        // (..., M, K), with the batch dims of `out`
  View columns;  // (..., N, K)
  View out;      // (..., M, N)
  std::optional<View> addend;
  double alpha = 1;
  double beta = 1;

  // Of fp8 factors: vectors of f32, with one element each, or with M and N.
  struct Scales {
    View a;
    View columns;
    bool fast_accumulation;
  };
  std::optional<Scales> scales;
};
bool multiply_with_cublas(const Call& call, MatrixProduct product);

// Every tensor has the result's batch dims, except that keys and values may have fewer heads.
struct Attention {
  View query;
  View key;
  View value;
  std::optional<View> mask;
  View out;
  double scale;
  bool causal;
};
bool attend_on_tensor_cores(const Call& call, const Attention& attention);

struct Convolution {
  View x;  // this, the weight and `out` have three spatial dims
  View weight;
  std::optional<View> bias;
  View out;
  Fixed<std::int64_t, 3> stride;
  Fixed<std::int64_t, 3> padding;
  Fixed<std::int64_t, 3> dilation;
  std::int64_t groups;
  bool transposed;
};
bool convolve_on_tensor_cores(const Call& call, const Convolution& convolution);

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
