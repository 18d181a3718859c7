# The package as users get it: installed, packed, or fetched from git. A sanitised one would need
# its users to be sanitised too.
if(NOT OPCERT_INSTALL OR OPCERT_SANITIZE)
  return()
endif()
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# Never built: it gives clang-tidy a compile command.
if(DEFINED ENV{OPCERT_ONEDNN})
  add_library(onednn_example OBJECT EXCLUDE_FROM_ALL ../../examples/onednn/backend.cpp)
  opcert_configure_target(onednn_example)
  target_include_directories(onednn_example SYSTEM PRIVATE $ENV{OPCERT_ONEDNN}/include)
  target_link_libraries(onednn_example PRIVATE opcert::backend)
endif()

set(nvcc NOTFOUND)
if(OPCERT_HAS_CUDA)
  set(nvcc ${CMAKE_CUDA_COMPILER})
endif()

foreach(test Installation CPlugin OpenCl OneDnn CudaGtest FusedOps FetchContent)
  add_test(NAME Package.${test} COMMAND Python3::Interpreter -B -m unittest package_test.${test}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Package.${test} PROPERTIES LABELS package TIMEOUT 1800
    ENVIRONMENT "OPCERT_BUILD=${PROJECT_BINARY_DIR};OPCERT_NVCC=${nvcc}")
endforeach()
set_tests_properties(Package.OneDnn PROPERTIES SKIP_REGULAR_EXPRESSION "skipped=1")
