opcert_add_folder(workers
  in_process_worker.cpp
  launch.cpp
  probing.cpp
  protocol.cpp
  provenance.cpp
  python_interpreter.cpp
  session.cpp
  session_listed.cpp
  session_rehearsal.cpp
  spares.cpp
  supervisor_main.cpp
  worker.cpp
  worker_handle.cpp
  worker_main.cpp)
if(OPCERT_HAS_CUDA)
  set_source_files_properties(provenance.cpp PROPERTIES
    COMPILE_DEFINITIONS OPCERT_CUDA_TOOLKIT="${CUDAToolkit_VERSION}")
endif()
