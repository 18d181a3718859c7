// Loads cuBLASLt, and describes a product to it. Its matrices are column-major, so it is asked for
// the transpose of the result.
#include <opcert/kernels/tensor_cores/cublas.h>

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#endif

namespace opcert::kernels::cublas {
namespace {

// Whether the lines along `dim` are contiguous and do not overlap.
bool runs_along(const View& matrices, int dim) {
  const int other = 3 - dim;
  return (matrices.shape[dim] == 1 || matrices.strides[dim] == 1) &&
         (matrices.shape[other] == 1 || matrices.strides[other] >= matrices.shape[dim]) &&
         matrices.strides[0] >= 0;
}

}  // namespace

bool is_row_major(const View& matrices) { return runs_along(matrices, 2); }
bool is_plain(const View& matrices) { return runs_along(matrices, 2) || runs_along(matrices, 1); }

#if __has_include(<cublasLt.h>)

namespace {

constexpr std::uint64_t most_workspace = std::uint64_t{32} << 20U;

void* open_library() {
  const std::string name = "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR);
  void* const library = dlopen(name.c_str(), RTLD_LAZY);
  // CUDA's own installer leaves its folder off the loader's path.
  return library != nullptr ? library
                            : dlopen(("/usr/local/cuda/lib64/" + name).c_str(), RTLD_LAZY);
}

struct Library {
  void* file = open_library();
  bool complete = file != nullptr;

  void* find(const char* name) {
    void* const function = complete ? dlsym(file, name) : nullptr;
    complete = function != nullptr;
    return function;
  }

#define OPCERT_FIND(name) reinterpret_cast<decltype(&(name))>(find(#name))
  decltype(&cublasLtCreate) create = OPCERT_FIND(cublasLtCreate);
  decltype(&cublasLtGetStatusString) status_text = OPCERT_FIND(cublasLtGetStatusString);
  decltype(&cublasLtMatrixLayoutInit_internal) init_layout =
      OPCERT_FIND(cublasLtMatrixLayoutInit_internal);
  decltype(&cublasLtMatrixLayoutSetAttribute) set_layout =
      OPCERT_FIND(cublasLtMatrixLayoutSetAttribute);
  decltype(&cublasLtMatmulDescInit_internal) init_operation =
      OPCERT_FIND(cublasLtMatmulDescInit_internal);
  decltype(&cublasLtMatmulDescSetAttribute) set_operation =
      OPCERT_FIND(cublasLtMatmulDescSetAttribute);
  decltype(&cublasLtMatmulPreferenceInit_internal) init_preference =
      OPCERT_FIND(cublasLtMatmulPreferenceInit_internal);
  decltype(&cublasLtMatmulPreferenceSetAttribute) set_preference =
      OPCERT_FIND(cublasLtMatmulPreferenceSetAttribute);
  decltype(&cublasLtMatmulAlgoGetHeuristic) choose = OPCERT_FIND(cublasLtMatmulAlgoGetHeuristic);
  decltype(&cublasLtMatmul) multiply = OPCERT_FIND(cublasLtMatmul);
#undef OPCERT_FIND
};

const Library& library() {
  static const Library loaded;
  return loaded;
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuBLASLt: ") + library().status_text(status));
}

// A handle serves one device. It is never destroyed, since that would wait for the device.
cublasLtHandle_t handle() {
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  int device = 0;
  cudaGetDevice(&device);
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& own = handles[device];
  if (own == nullptr) check(library().create(&own));
  return own;
}

cudaDataType type_of(DType dtype) {
  switch (dtype) {
    case i8: return CUDA_R_8I;
    case i32: return CUDA_R_32I;
    case e4m3fn: return CUDA_R_8F_E4M3;
    case e5m2: return CUDA_R_8F_E5M2;
    case f16: return CUDA_R_16F;
    case bf16: return CUDA_R_16BF;
    case f32: return CUDA_R_32F;
    case f64: return CUDA_R_64F;
    default: throw std::logic_error("cuBLASLt has no " + std::string(name(dtype)));
  }
}

cublasLtMatrixLayoutOpaque_t layout_of(const View& matrices) {
  const int along = is_row_major(matrices) ? 2 : 1;
  const std::int64_t length = matrices.shape[along];
  const std::int64_t lines = matrices.shape[3 - along];
  cublasLtMatrixLayoutOpaque_t layout{};
  check(library().init_layout(&layout, sizeof layout, type_of(matrices.dtype), length, lines,
                              lines > 1 ? matrices.strides[3 - along] : length));
  if (const auto batch = static_cast<std::int32_t>(matrices.shape[0]); batch > 1) {
    check(library().set_layout(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch));
    check(library().set_layout(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                               matrices.strides.data(), sizeof(std::int64_t)));
  }
  return layout;
}

// Nothing if this version of the library lacks a part of it.
std::optional<cublasLtMatmulDescOpaque_t> operation_of(const Product& product, DType sums) {
  cublasLtMatmulDescOpaque_t operation{};
  const cublasComputeType_t compute = sums == f64   ? CUBLAS_COMPUTE_64F
                                      : sums == i32 ? CUBLAS_COMPUTE_32I
                                                    : CUBLAS_COMPUTE_32F;
  check(library().init_operation(&operation, sizeof operation, compute, type_of(sums)));
  bool known = true;
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    known = known && library().set_operation(&operation, attribute, &value, sizeof value) ==
                         CUBLAS_STATUS_SUCCESS;
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, is_row_major(product.columns) ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, is_row_major(product.a) ? CUBLAS_OP_N : CUBLAS_OP_T);
  if (product.bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
    set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, type_of(product.out.dtype));
  }
  if (product.a_scales != nullptr) {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, product.column_scales);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, product.a_scales);
    set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, static_cast<std::int8_t>(product.fast_accumulation));
  }
  if (product.scales_rows) {
#if CUBLAS_VERSION >= 120900
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
#else
    known = false;
#endif
  }
  return known ? std::optional(operation) : std::nullopt;
}

// In bytes, of each matrix.
std::uint32_t alignment_of(const View& matrices) {
  const std::uintptr_t step =
      matrices.shape[0] > 1 ? matrices.strides[0] * size_of(matrices.dtype) : 0;
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(matrices.data) | step | 256U;
  return bits & -bits;
}

cublasLtMatmulPreferenceOpaque_t preference_of(const Product& product) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(library().init_preference(&preference, sizeof preference));
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(library().set_preference(&preference, attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace);
  // The other schemes round the parts of a split sum to the result's dtype.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.columns));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.a));
  const std::uint32_t least =
      std::min(alignment_of(product.out), alignment_of(product.addend.value_or(product.out)));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, least);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, least);
  return preference;
}

// alpha and beta have the dtype of the sums.
union Coefficient {
  Coefficient(double value, DType sums) : wide(value) {
    if (sums == f32) narrow = static_cast<float>(value);
    if (sums == i32) whole = static_cast<std::int32_t>(value);
  }

  double wide;
  float narrow;
  std::int32_t whole;
};

}  // namespace

bool is_available() { return library().complete; }

bool multiply(const Call& call, const Product& product) {
  const DType sums = product.out.dtype == f64 || product.out.dtype == i32 ? product.out.dtype : f32;
  std::optional operation = operation_of(product, sums);
  if (!operation) return false;
  auto first = layout_of(product.columns);
  auto second = layout_of(product.a);
  const View addend = product.addend.value_or(product.out);
  auto third = layout_of(addend);
  auto out = layout_of(product.out);
  auto preference = preference_of(product);
  cublasLtMatmulHeuristicResult_t chosen{};
  int found = 0;
  if (library().choose(handle(), &*operation, &first, &second, &third, &out, &preference, 1,
                       &chosen, &found) != CUBLAS_STATUS_SUCCESS ||
      found == 0) {
    return false;
  }
  void* const workspace = chosen.workspaceSize > 0 ? call.scratch(chosen.workspaceSize) : nullptr;
  const Coefficient alpha(product.alpha, sums);
  const Coefficient beta(product.beta, sums);
  const cublasStatus_t status = library().multiply(
      handle(), &*operation, &alpha, product.columns.data, &first, product.a.data, &second, &beta,
      addend.data, &third, product.out.data, &out, &chosen.algo, workspace, chosen.workspaceSize,
      static_cast<cudaStream_t>(call.stream()));
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check(status);
  return true;
}

#else

bool is_available() { return false; }
bool multiply(const Call& /*call*/, const Product& /*product*/) { return false; }

#endif

}  // namespace opcert::kernels::cublas
