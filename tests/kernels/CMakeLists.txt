opcert_add_test(host_runtime SOURCES host_runtime_test.cpp LIBRARIES opcert::host_cuda)

opcert_add_test(kernels SOURCES backend_test.cpp paths_test.cpp LIBRARIES opcert::kernels)
target_compile_options(kernels_test PRIVATE -fno-strict-aliasing)

# A small case for each way in which the kernels divide their work; also for compute-sanitizer.
foreach(backend host cuda)
  add_test(NAME geometries.${backend}
    COMMAND opcert replay ${CMAKE_CURRENT_SOURCE_DIR}/geometries.json
            --backend ${backend} --jobs 1 --out geometries-${backend})
  set_tests_properties(geometries.${backend} PROPERTIES LABELS "conformance;${backend}"
    SKIP_REGULAR_EXPRESSION "no CUDA device can be used|was built without CUDA")
endforeach()
