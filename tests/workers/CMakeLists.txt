add_executable(unruly_worker unruly_worker.cpp)
opcert_configure_target(unruly_worker)
set_target_properties(unruly_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(unruly_worker PRIVATE opcert::harness opcert::kernels)

opcert_add_test(workers
  SOURCES ahead_test.cpp diagnosis_test.cpp isolation_test.cpp parts_test.cpp
    schedule_test.cpp triage_test.cpp
  LIBRARIES opcert::harness)
target_compile_definitions(workers_test PRIVATE UNRULY_WORKER="$<TARGET_FILE:unruly_worker>")
add_dependencies(workers_test unruly_worker)
