function(zoo_target target)
  opcert_configure_target(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

add_library(zoo_specimens STATIC
  faults/arguments.cpp
  faults/attention.cpp
  faults/combinations.cpp
  faults/dense.cpp
  faults/dispatch.cpp
  faults/execution.cpp
  faults/fast_paths.cpp
  faults/indices.cpp
  faults/layers.cpp
  faults/layouts.cpp
  faults/moments.cpp
  faults/pointwise.cpp
  faults/precision.cpp
  faults/rows.cpp
  faults/sizes.cpp
  faults/threads.cpp
  faults/triggers.cpp
  faults/unusual.cpp
  faults/values.cpp
  job.cpp
  rows.cpp
  zoo.cpp)
zoo_target(zoo_specimens)
target_link_libraries(zoo_specimens PUBLIC sum_orders opcert::kernels Threads::Threads)
find_package(OpenMP COMPONENTS CXX QUIET)
if(OpenMP_CXX_FOUND)
  target_link_libraries(zoo_specimens PRIVATE OpenMP::OpenMP_CXX)
endif()
# The faults have to reach opcert as they would in any other build.
target_compile_options(zoo_specimens PRIVATE -O1 -fno-sanitize=all)

add_library(zoo MODULE plugin.cpp)
zoo_target(zoo)
target_link_libraries(zoo PRIVATE zoo_specimens)

add_executable(zoo_worker worker.cpp)
zoo_target(zoo_worker)
target_link_libraries(zoo_worker PRIVATE opcert::harness)

add_library(zoo_trial STATIC trial.cpp trigger.cpp)
zoo_target(zoo_trial)
target_link_libraries(zoo_trial PUBLIC zoo_specimens opcert::harness)
add_dependencies(zoo_trial zoo zoo_worker)

add_executable(zoo_table table.cpp)
zoo_target(zoo_table)
target_link_libraries(zoo_table PRIVATE zoo_trial)

opcert_add_test(zoo SOURCES zoo_test.cpp LIBRARIES zoo_trial LABEL zoo)
opcert_add_test(zoo_layers SOURCES layers_test.cpp LIBRARIES zoo_trial LABEL zoo)

if(OPCERT_HAS_CUDA)
  add_library(zoo_cuda MODULE cuda_plugin.cu)
  zoo_target(zoo_cuda)
  target_include_directories(zoo_cuda SYSTEM PRIVATE ${OPCERT_DLPACK_INCLUDE})
  add_dependencies(zoo_test zoo_cuda)
endif()
