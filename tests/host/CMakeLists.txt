# CUDA sources as opcert-hostcc compiles them. clang-tidy would see them before they are rewritten.
opcert_add_test(host_cuda LIBRARIES opcert::backend)
opcert_target_host_kernels(host_cuda_test launch_test.cu library_test.cu races_test.cu syntax_test.cu)
set_target_properties(host_cuda_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Optimised, as C++17, and in a plug-in.
add_library(host_faults MODULE faults_plugin.cpp)
opcert_target_host_kernels(host_faults faults.cu)
target_link_libraries(host_faults PRIVATE opcert::plugin)
set_target_properties(host_faults PROPERTIES CUDA_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)

opcert_add_test(host_faults SOURCES faults_test.cpp LIBRARIES opcert::gtest)
target_compile_definitions(host_faults_test PRIVATE PLUGIN="$<TARGET_FILE:host_faults>")
add_dependencies(host_faults_test host_faults)
