find_package(benchmark REQUIRED)

add_executable(kernel_benchmarks kernel_benchmarks.cpp)
opcert_configure_target(kernel_benchmarks)
target_include_directories(kernel_benchmarks PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(kernel_benchmarks PRIVATE opcert::kernels benchmark::benchmark)

# One round of each, so that they keep working.
add_test(NAME kernel_benchmarks.host
  COMMAND kernel_benchmarks --benchmark_filter=^host/ --benchmark_min_time=0.001)
set_tests_properties(kernel_benchmarks.host PROPERTIES
  LABELS benchmark FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")

add_library(opcert_builtin MODULE plugin.cpp)
opcert_configure_target(opcert_builtin)
target_link_libraries(opcert_builtin PRIVATE opcert::kernels)
