# The host runtime: runs CUDA kernels on the CPU. It needs nothing else of opcert's but backend.h.
opcert_add_library(host_runtime
  host/async_copy.cpp
  host/block.cpp
  host/checks/access_checker.cpp
  host/checks/hooks.cpp
  host/checks/ordering.cpp
  host/checks/shadow.cpp
  host/checks/source_line.cpp
  host/device.cpp
  host/errors.cpp
  host/fiber.cpp
  host/grid.cpp
  host/memory.cpp
  host/rewritten.cpp
  host/shared_memory.cpp
  host/streams.cpp)
opcert_unite_folders(opcert_host_runtime)
# Apart, so that a program with the real thread sanitiser does not link them.
set_source_files_properties(host/checks/hooks.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Unoptimised, the checks would call the standard library's small functions, and might be linked to a
# kernel's instrumented copies of them.
target_compile_options(opcert_host_runtime PRIVATE $<$<CONFIG:,Debug>:-O1>)
target_include_directories(opcert_host_runtime SYSTEM
  PUBLIC $<BUILD_INTERFACE:${OPCERT_DLPACK_INCLUDE}>)
target_link_libraries(opcert_host_runtime PRIVATE Boost::context ${CMAKE_DL_LIBS})
# Boost enters a new fiber once without telling AddressSanitizer, which would then keep that frame's
# variables with those of the wrong stack.
set_source_files_properties(host/fiber.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)

# What an unchanged CUDA source needs beside it: stand-ins for CUDA's headers, the aliasing that
# nvcc tolerates, and a trap on each misaligned access, as on a GPU.
add_library(opcert_host_cuda INTERFACE)
add_library(opcert::host_cuda ALIAS opcert_host_cuda)
set_target_properties(opcert_host_cuda PROPERTIES EXPORT_NAME host_cuda)
target_link_libraries(opcert_host_cuda INTERFACE opcert::host_runtime)
include(host/stand_ins.cmake)
target_compile_options(opcert_host_cuda INTERFACE -fno-strict-aliasing -Wno-unknown-pragmas)
if(NOT OPCERT_SANITIZE)
  target_compile_options(opcert_host_cuda INTERFACE
    -fsanitize=alignment -fsanitize-undefined-trap-on-error)
endif()

# Compiled twice: as C++ for backend `host`, and by nvcc for backend `cuda`.
set(device_sources
  backend.cu
  custom_data.cu
  delay.cu
  indexing/bags.cu
  indexing/indexing.cu
  indexing/lookup.cu
  indexing/masks.cu
  indexing/subscripts.cu
  layers/attention.cu
  layers/convolution.cu
  layers/gate.cu
  layers/loss.cu
  layers/normalisation.cu
  layers/pooling.cu
  layers/resampling.cu
  movement/constant.cu
  movement/copy.cu
  movement/join.cu
  movement/remap.cu
  movement/shift.cu
  order/select.cu
  order/sort.cu
  pointwise/binary.cu
  pointwise/ternary.cu
  pointwise/unary.cu
  rows/product.cu
  rows/quantised.cu
  rows/reduction.cu
  rows/scan.cu
  rows/statistics.cu
)

# Compiled once: argument checks and the choice of paths.
set(plain_sources
  core/call.cpp
  core/loop.cpp
  core/tiling.cpp
  core/view.cpp
  layers/arguments.cpp
  movement/plans.cpp
  pointwise/map.cpp
  rows/plan.cpp
  rows/split.cpp
)

opcert_add_library(kernels ${plain_sources} ${device_sources})
set_source_files_properties(${device_sources} PROPERTIES LANGUAGE CXX)
target_link_libraries(opcert_kernels PUBLIC opcert::specs opcert::host_runtime)
target_compile_definitions(opcert_kernels PUBLIC OPCERT_HAS_CUDA=$<BOOL:${OPCERT_HAS_CUDA}>)
set_source_files_properties(backend.cu ${CMAKE_CURRENT_BINARY_DIR}/cuda/backend.cu PROPERTIES
  COMPILE_DEFINITIONS OPCERT_KERNELS_VERSION="${PROJECT_VERSION}")
# Kernels read one memory as elements and as vectors. They never read errno.
target_compile_options(opcert_kernels PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing;-fno-math-errno>")

if(OPCERT_HAS_CUDA)
  target_sources(opcert_kernels PRIVATE order/radix.cu)
  # A source has one language, so nvcc gets each through a file that only includes it.
  foreach(source IN LISTS device_sources)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/cuda/${source})
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include <opcert/kernels/${source}>\n")
    target_sources(opcert_kernels PRIVATE ${wrapper})
  endforeach()
  target_sources(opcert_kernels PRIVATE shared_poison.cu)
  # The paths that only a GPU has.
  target_sources(opcert_kernels PRIVATE
    tensor_cores/attention.cu
    tensor_cores/convolution.cu
    tensor_cores/cublas.cpp
    tensor_cores/product.cu
    tensor_cores/staging.cu)
  target_link_libraries(opcert_kernels PUBLIC CUDA::cudart_static PRIVATE ${CMAKE_DL_LIBS})
endif()
