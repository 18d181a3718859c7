opcert_add_test(formats SOURCES formats_test.cpp LIBRARIES opcert::harness)

# CUDA's conversions also run on the host, so this needs its headers (12.8 or later) and no GPU.
find_package(CUDAToolkit 12.8 QUIET)
if(CUDAToolkit_FOUND)
  opcert_add_test(cuda_conversions SOURCES cuda_conversions_test.cpp LIBRARIES opcert::specs)
  target_include_directories(cuda_conversions_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
