cmake_minimum_required(VERSION 3.22)
project(opcert VERSION 0.5.0 LANGUAGES C CXX
        DESCRIPTION "Test and verification harness for tensor kernels")

option(OPCERT_TESTS "Build opcert's own tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(OPCERT_WARNINGS "Compile opcert with strict warnings, as errors" ${PROJECT_IS_TOP_LEVEL})
option(OPCERT_INSTALL "Give opcert rules for installing it" ${PROJECT_IS_TOP_LEVEL})
option(OPCERT_CUDA "Build the cuda backend if nvcc is found" ON)
option(OPCERT_UNITY "Compile each folder as one unit, which is several times quicker" ON)
set(OPCERT_SANITIZE OFF CACHE STRING "What to build with ASan and UBSan: OFF, kernels or all")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/opcert_conformance.cmake)
include(cmake/opcert_host_kernels.cmake)

add_subdirectory(specs)
add_subdirectory(reference)
add_subdirectory(kernels)
add_subdirectory(harness)

if(OPCERT_INSTALL)
  include(cmake/install.cmake)
endif()
if(OPCERT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
