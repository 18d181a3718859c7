# Runs under Slurm and MPI, and on several GPUs, with the helpers and the plug-in of tests/cli.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_library(mock_driver SHARED mock_driver.c)
opcert_configure_target(mock_driver)
# In a folder of its own, where no other program takes it for the driver.
set_target_properties(mock_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)

add_library(mock_gpu_backend MODULE ../cli/faulty_round.c)
opcert_configure_target(mock_gpu_backend)
target_link_options(mock_gpu_backend PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
target_link_libraries(mock_gpu_backend PRIVATE m mock_driver)

set(environment
  OPCERT=$<TARGET_FILE:opcert>
  FAULTY_ROUND=$<TARGET_FILE:cli_backend>
  MOCK_GPU_BACKEND=$<TARGET_FILE:mock_gpu_backend>
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)
foreach(name Ranks Launchers Gpus)
  add_test(NAME Cluster.${name} COMMAND Python3::Interpreter -B -m unittest cluster_test.${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Cluster.${name} PROPERTIES
    LABELS cli TIMEOUT 600 ENVIRONMENT "${environment}")
endforeach()
