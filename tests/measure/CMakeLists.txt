# Tests of `opcert sweep` and `opcert bench`.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

opcert_add_test(grader SOURCES grader_test.cpp LIBRARIES opcert::harness)

add_library(flawed_plugin MODULE flawed.c)
opcert_configure_target(flawed_plugin)
target_link_libraries(flawed_plugin PRIVATE m)

add_library(own_ops_plugin MODULE own_ops.cpp)
opcert_configure_target(own_ops_plugin)
target_link_libraries(own_ops_plugin PRIVATE opcert::custom)
target_compile_options(own_ops_plugin PRIVATE -O0)

set(plugins FLAWED=$<TARGET_FILE:flawed_plugin> OWN_OPS=$<TARGET_FILE:own_ops_plugin>)
function(opcert_add_measure_test name)
  add_test(NAME Measure.${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Measure.${name} PROPERTIES LABELS cli TIMEOUT 600 SKIP_RETURN_CODE 77
    ENVIRONMENT "OPCERT=$<TARGET_FILE:opcert>;${plugins}")
endfunction()

opcert_add_measure_test(SweepResults Python3::Interpreter -B -m unittest sweep_test.Results)
opcert_add_measure_test(SweepFaults Python3::Interpreter -B -m unittest sweep_test.Faults)
opcert_add_measure_test(Bench Python3::Interpreter -B -m unittest bench_test.Bench)
if(NOT OPCERT_SANITIZE)
  opcert_add_measure_test(Python ../python/with_torch.sh python -B -m unittest bench_test.Python)
  opcert_add_measure_test(Cuda ../python/with_torch.sh python -B -m unittest bench_test.Cuda)
  set_tests_properties(Measure.Cuda PROPERTIES SKIP_REGULAR_EXPRESSION "skipped=")
endif()
