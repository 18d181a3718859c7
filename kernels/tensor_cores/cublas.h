// cuBLASLt's matrix product. The library is loaded at the first call, and opcert runs without it.
#pragma once

#include <opcert/kernels/core/call.h>

#include <optional>

namespace opcert::kernels::cublas {

// out = alpha * scales * a * columns^T + beta * addend + bias. The matrices are plain, and those of
// the addend and `out` are row-major. Sums are kept in f32, f64 or i32 throughout.
struct Product {
  View a;        // (batch, M, K)
  View columns;  // (batch, N, K)
  View out;      // (batch, M, N)
  // With the strides of `out`, but apart from it: some kernels would round the product first.
  std::optional<View> addend;
  double alpha = 1;
  double beta = 0;
  const void* bias = nullptr;  // N elements of out's dtype

  // For fp8 factors: one f32 each, or one for each row.
  const void* a_scales = nullptr;
  const void* column_scales = nullptr;
  bool scales_rows = false;
  bool fast_accumulation = false;
};

bool is_available();

// Whether the rows or the columns of (batch, rows, columns) are contiguous and do not overlap.
bool is_plain(const View& matrices);
bool is_row_major(const View& matrices);

// False, with nothing queued, if the library has no kernel for it.
bool multiply(const Call& call, const Product& product);

}  // namespace opcert::kernels::cublas
