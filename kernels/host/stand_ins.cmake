# Stand-ins for CUDA's headers: each only includes a header of kernels/host/library.
set(folder ${OPCERT_INCLUDE_DIR}/opcert/cuda_stand_ins)

function(opcert_stand_in header)
  foreach(name IN LISTS ARGN)
    file(CONFIGURE OUTPUT ${folder}/${name}
         CONTENT "#pragma once\n#include <opcert/kernels/host/library/${header}>\n")
  endforeach()
endfunction()

opcert_stand_in(runtime.h
  builtin_types.h cuda_profiler_api.h cuda_runtime.h cuda_runtime_api.h device_functions.h
  device_launch_parameters.h driver_types.h library_types.h math_constants.h vector_functions.h
  vector_types.h)
opcert_stand_in(half_math.h cuda_bf16.h cuda_fp16.h)
opcert_stand_in(fp8.h cuda_fp8.h)
opcert_stand_in(wmma.h mma.h)
opcert_stand_in(groups.h
  cooperative_groups.h cooperative_groups/memcpy_async.h cooperative_groups/reduce.h
  cooperative_groups/scan.h)
opcert_stand_in(pipeline.h cuda/barrier cuda/pipeline cuda_pipeline.h cuda_pipeline_primitives.h)
opcert_stand_in(atomic_ref.h cuda/atomic)

set(names algorithm array bit cassert cfloat climits cmath cstddef cstdint functional limits tuple
          type_traits utility)
list(TRANSFORM names PREPEND cuda/std/)
opcert_stand_in(standard.h cuda/cmath cuda/functional ${names})

set(names cub util_ptx util_type version thread/thread_operators
          block/block_load block/block_reduce block/block_scan block/block_store
          warp/warp_load warp/warp_reduce warp/warp_scan warp/warp_store)
list(TRANSFORM names REPLACE ".+" "cub/\\0.cuh")
opcert_stand_in(cub_block.h ${names})

opcert_stand_in(cublas.h cublas_api.h cublas_v2.h cublasLt.h)
opcert_stand_in(other_libraries.h
  cuda.h curand.h curand_kernel.h nvToolsExt.h nvtx3/nvToolsExt.h nvtx3/nvToolsExtCudaRt.h)

target_include_directories(opcert_host_cuda INTERFACE $<BUILD_INTERFACE:${folder}>)
