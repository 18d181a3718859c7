# A user's project that gets opcert from git, with the examples as its parts.
cmake_minimum_required(VERSION 3.25)
project(fetching C CXX)
enable_testing()

include(FetchContent)
FetchContent_Declare(opcert GIT_REPOSITORY ${OPCERT_URL} GIT_TAG main OVERRIDE_FIND_PACKAGE)
FetchContent_MakeAvailable(opcert)

foreach(example c_plugin cuda_gtest fused_ops opencl)
  add_subdirectory(${opcert_SOURCE_DIR}/examples/${example} ${example})
endforeach()
