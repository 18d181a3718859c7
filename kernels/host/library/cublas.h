// <cublas_v2.h> and <cublasLt.h>, for files that mention them. Setting up succeeds, and a call that
// would compute something is a fault that names it.
#pragma once

#include <opcert/kernels/host/library/half_math.h>

// NOLINTBEGIN: the names are cuBLAS's.
namespace opcert::host_cuda {

enum cublasStatus_t {
  CUBLAS_STATUS_SUCCESS = 0,
  CUBLAS_STATUS_NOT_INITIALIZED = 1,
  CUBLAS_STATUS_ALLOC_FAILED = 3,
  CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_ARCH_MISMATCH = 8,
  CUBLAS_STATUS_MAPPING_ERROR = 11,
  CUBLAS_STATUS_EXECUTION_FAILED = 13,
  CUBLAS_STATUS_INTERNAL_ERROR = 14,
  CUBLAS_STATUS_NOT_SUPPORTED = 15,
  CUBLAS_STATUS_LICENSE_ERROR = 16
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasPointerMode_t { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
enum cublasMath_t {
  CUBLAS_DEFAULT_MATH,
  CUBLAS_TENSOR_OP_MATH,
  CUBLAS_PEDANTIC_MATH,
  CUBLAS_TF32_TENSOR_OP_MATH
};
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT, CUBLAS_GEMM_DFALT = 0, CUBLAS_GEMM_DEFAULT_TENSOR_OP };
enum cublasComputeType_t {
  CUBLAS_COMPUTE_16F,
  CUBLAS_COMPUTE_32F,
  CUBLAS_COMPUTE_32F_PEDANTIC,
  CUBLAS_COMPUTE_32F_FAST_16F,
  CUBLAS_COMPUTE_32F_FAST_16BF,
  CUBLAS_COMPUTE_32F_FAST_TF32,
  CUBLAS_COMPUTE_64F,
  CUBLAS_COMPUTE_32I
};
enum cublasLtEpilogue_t {
  CUBLASLT_EPILOGUE_DEFAULT,
  CUBLASLT_EPILOGUE_BIAS,
  CUBLASLT_EPILOGUE_RELU,
  CUBLASLT_EPILOGUE_RELU_BIAS,
  CUBLASLT_EPILOGUE_GELU,
  CUBLASLT_EPILOGUE_GELU_BIAS,
  CUBLASLT_EPILOGUE_GELU_AUX,
  CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
  CUBLASLT_EPILOGUE_DGELU,
  CUBLASLT_EPILOGUE_BGRADA,
  CUBLASLT_EPILOGUE_BGRADB
};
enum cublasLtMatmulDescAttributes_t {
  CUBLASLT_MATMUL_DESC_TRANSA,
  CUBLASLT_MATMUL_DESC_TRANSB,
  CUBLASLT_MATMUL_DESC_SCALE_TYPE,
  CUBLASLT_MATMUL_DESC_EPILOGUE,
  CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
  CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
  CUBLASLT_MATMUL_DESC_BIAS_POINTER,
  CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE,
  CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
  CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
  CUBLASLT_MATMUL_DESC_D_SCALE_POINTER
};
enum cublasLtMatrixLayoutAttribute_t {
  CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
  CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET
};
enum cublasLtMatmulPreferenceAttributes_t { CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES };

using cublasDataType_t = cudaDataType;
using cublasHandle_t = struct cublasContext*;
using cublasLtHandle_t = struct cublasLtContext*;
using cublasLtMatmulDesc_t = struct cublasLtMatmulDescOpaque_t*;
using cublasLtMatrixLayout_t = struct cublasLtMatrixLayoutOpaque_t*;
using cublasLtMatmulPreference_t = struct cublasLtMatmulPreferenceOpaque_t*;
struct cublasLtMatmulAlgo_t {};
struct cublasLtMatmulHeuristicResult_t {
  cublasLtMatmulAlgo_t algo;
  std::size_t workspaceSize;
  cublasStatus_t state;
};

inline const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "the host runtime lacks cuBLAS";
}
inline const char* cublasGetStatusName(cublasStatus_t status) {
  return cublasGetStatusString(status);
}

#define OPCERT_SETS_UP(name)                         \
  template <class... Arguments>                      \
  cublasStatus_t cublas##name(const Arguments&...) { \
    return CUBLAS_STATUS_SUCCESS;                    \
  }
#define OPCERT_OBJECT(name) \
  OPCERT_SETS_UP(name##Create) OPCERT_SETS_UP(name##Destroy) OPCERT_SETS_UP(name##SetAttribute)
#define OPCERT_COMPUTES(name)                              \
  template <class... Arguments>                            \
  cublasStatus_t cublas##name(const Arguments&...) {       \
    host::lacks("cuBLAS, and cublas" #name " was called"); \
    return CUBLAS_STATUS_NOT_SUPPORTED;                    \
  }
#define OPCERT_ROUTINE(name) \
  OPCERT_COMPUTES(H##name) OPCERT_COMPUTES(S##name) OPCERT_COMPUTES(D##name)
OPCERT_OBJECT()
OPCERT_OBJECT(Lt)
OPCERT_OBJECT(LtMatmulDesc)
OPCERT_OBJECT(LtMatrixLayout)
OPCERT_OBJECT(LtMatmulPreference)
OPCERT_SETS_UP(SetStream)
OPCERT_SETS_UP(SetMathMode)
OPCERT_SETS_UP(SetPointerMode)
OPCERT_SETS_UP(SetWorkspace)
OPCERT_ROUTINE(gemm)
OPCERT_ROUTINE(gemmEx)
OPCERT_ROUTINE(gemmBatched)
OPCERT_ROUTINE(gemmStridedBatched)
OPCERT_ROUTINE(gemv)
OPCERT_ROUTINE(geam)
OPCERT_ROUTINE(ger)
OPCERT_ROUTINE(axpy)
OPCERT_ROUTINE(scal)
OPCERT_ROUTINE(copy)
OPCERT_ROUTINE(dot)
OPCERT_ROUTINE(nrm2)
OPCERT_ROUTINE(asum)
OPCERT_COMPUTES(GemmEx)
OPCERT_COMPUTES(GemmBatchedEx)
OPCERT_COMPUTES(GemmStridedBatchedEx)
OPCERT_COMPUTES(SetMatrix)
OPCERT_COMPUTES(GetMatrix)
OPCERT_COMPUTES(SetVector)
OPCERT_COMPUTES(GetVector)
OPCERT_COMPUTES(LtMatmul)
OPCERT_COMPUTES(LtMatmulAlgoGetHeuristic)
#undef OPCERT_ROUTINE
#undef OPCERT_COMPUTES
#undef OPCERT_OBJECT
#undef OPCERT_SETS_UP

}  // namespace opcert::host_cuda
// NOLINTEND
