add_library(executor_plugin MODULE plugin.c)
add_library(executor_not_a_plugin MODULE plugin.c)
target_compile_definitions(executor_not_a_plugin PRIVATE WITHOUT_ENTRY)
foreach(library executor_plugin executor_not_a_plugin)
  opcert_configure_target(${library})
  target_include_directories(${library} SYSTEM PRIVATE ${OPCERT_DLPACK_INCLUDE})
endforeach()

opcert_add_test(executor
  SOURCES calls_test.cpp memory_test.cpp scale_test.cpp tensor_test.cpp
  LIBRARIES opcert::harness)
add_dependencies(executor_test executor_plugin executor_not_a_plugin)
target_compile_definitions(executor_test PRIVATE
  PLUGIN="$<TARGET_FILE:executor_plugin>"
  NOT_A_PLUGIN="$<TARGET_FILE:executor_not_a_plugin>")
if(OPCERT_HAS_CUDA)
  target_sources(executor_test PRIVATE cuda_test.cpp)
endif()

# A program of its own, since it brings a stand-in for the CUDA runtime.
opcert_add_test(overlap SOURCES overlap_test.cpp LIBRARIES opcert::harness)
