opcert_add_folder(memory
  block.cpp
  device.cpp
  loader.cpp
  poison.cpp
  readback_buffers.cpp
  workspace.cpp)
target_link_libraries(opcert_memory_objects PRIVATE opcert::kernels)
