opcert_add_folder(execution
  backend.cpp
  backend_caller.cpp
  call_record.cpp
  column_judge.cpp
  device_runner.cpp
  executor.cpp
  pipeline.cpp
  plugin_loading.cpp
  prepared_case.cpp
  preparer.cpp
  rechecker.cpp
  returned.cpp)
target_link_libraries(opcert_execution_objects PRIVATE opcert::kernels)
