opcert_add_test(host_runtime SOURCES host_runtime_test.cpp LIBRARIES opcert::host_cuda)

opcert_add_test(kernels SOURCES backend_test.cpp paths_test.cpp LIBRARIES opcert::kernels)
target_compile_options(kernels_test PRIVATE -fno-strict-aliasing)
