opcert_add_folder(device
  cuda_runtime.cpp
  default_stream_blocker.cpp
  host_runtime.cpp
  machine.cpp
  openmp.cpp
  own_memory.cpp
  traps.cpp)
target_link_libraries(opcert_device_objects PRIVATE opcert::kernels)
# Apart, so that a test can link a stand-in for it.
set_source_files_properties(cuda_runtime.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
