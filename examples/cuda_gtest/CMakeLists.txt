cmake_minimum_required(VERSION 3.25)
project(cuda_gtest CXX)
find_package(opcert 0.1 REQUIRED)
find_package(GTest REQUIRED)
enable_testing()

# On any machine: the kernel runs on opcert's host runtime.
add_executable(round_host_test round_test.cpp)
opcert_target_host_kernels(round_host_test round.cu)
target_link_libraries(round_host_test PRIVATE opcert::gtest GTest::gmock_main)
add_test(NAME round_host COMMAND round_host_test)

add_executable(int4_host_test int4_matmul_test.cpp)
opcert_target_host_kernels(int4_host_test int4_matmul.cu)
target_link_libraries(int4_host_test PRIVATE opcert::gtest GTest::gmock_main)
add_test(NAME int4_host COMMAND int4_host_test)

# Where there is nvcc: the same files on the GPU. Without one the tests skip.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_executable(cuda_test round_test.cpp round.cu int4_matmul_test.cpp int4_matmul.cu)
  target_link_libraries(cuda_test PRIVATE opcert::gtest GTest::gmock_main CUDA::cudart_static)
  # A ctest test for each of its tests, so that one which skips cannot hide another's failure.
  include(GoogleTest)
  gtest_discover_tests(cuda_test TEST_PREFIX cuda. DISCOVERY_MODE PRE_TEST)
endif()
