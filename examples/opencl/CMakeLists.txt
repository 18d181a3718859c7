cmake_minimum_required(VERSION 3.22)
project(opencl_backend C)
find_package(opcert 0.1 REQUIRED)
find_package(OpenCL REQUIRED)
enable_testing()

add_library(opencl_backend MODULE backend.c)
target_link_libraries(opencl_backend PRIVATE opcert::backend OpenCL::OpenCL)
opcert_add_conformance_tests(BACKEND opencl_backend PROFILE quick)
