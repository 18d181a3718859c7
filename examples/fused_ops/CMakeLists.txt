cmake_minimum_required(VERSION 3.25)
project(fused_ops CXX)
find_package(opcert 0.1 REQUIRED)
enable_testing()

# What the ops are: one declaration serves every build of the kernels.
add_library(fused_specs STATIC ops.cpp)
set_target_properties(fused_specs PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(fused_specs PRIVATE -O1)  # Eigen is slow without
target_link_libraries(fused_specs PUBLIC opcert::custom)

add_library(fused_host MODULE plugin.cpp)
opcert_target_host_kernels(fused_host kernels.cu)
target_link_libraries(fused_host PRIVATE fused_specs)
opcert_add_conformance_tests(BACKEND fused_host PROFILE quick)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_library(fused_cuda MODULE plugin.cpp kernels.cu)
  target_link_libraries(fused_cuda PRIVATE fused_specs CUDA::cudart_static)
  opcert_add_conformance_tests(BACKEND fused_cuda OPS add_rms_norm rotary_embedding silu_and_mul)
endif()
