opcert_add_library(harness
  catalogue.cpp
  judge.cpp
  verdict.cpp
  outcome.cpp)
target_link_libraries(opcert_harness PUBLIC opcert::specs)
target_link_libraries(opcert_harness PUBLIC opcert::reference)

target_sources(opcert_harness PRIVATE
  run/batch_runner.cpp
  run/group.cpp
  run/grouping.cpp
  run/op_queue.cpp
  run/runner.cpp
  run/schedule.cpp
  run/selection.cpp
  run/triage_runner.cpp
  workers/channel.cpp
  workers/cluster.cpp
  workers/gpus.cpp
  workers/cores.cpp
  workers/launch.cpp
  workers/probing.cpp
  workers/protocol.cpp
  workers/serve.cpp
  workers/session.cpp
  workers/supervise.cpp
  workers/supervisor.cpp
  workers/watchdog.cpp
  workers/worker.cpp)
target_link_libraries(opcert_harness PUBLIC Threads::Threads)

target_sources(opcert_harness PRIVATE
  backend.cpp
  device/cuda_runtime.cpp
  device/hold.cpp
  device/host_runtime.cpp
  device/machine.cpp
  device/own_memory.cpp
  device/float_mode.cpp
  device/traps.cpp
  execution/admission.cpp
  execution/attempt.cpp
  execution/bridge.cpp
  execution/crew.cpp
  execution/pass.cpp
  execution/returned.cpp
  execution/rig.cpp
  execution/scrutiny.cpp
  execution/trial.cpp
  executor.cpp
  memory/block.cpp
  memory/inbox.cpp
  memory/loader.cpp
  memory/poison.cpp
  memory/workspace.cpp
  tensor/builder.cpp
  tensor/check.cpp
  tensor/tensor.cpp)
target_link_libraries(opcert_harness PUBLIC opcert::kernels ${CMAKE_DL_LIBS})

target_sources(opcert_harness PRIVATE plugin/loading.cpp)
target_link_libraries(opcert_harness PUBLIC opcert::plugin)
add_subdirectory(plugin)
add_subdirectory(custom)
add_subdirectory(gtest)
add_subdirectory(host_compiler)

target_sources(opcert_harness PRIVATE
  certificate/survey.cpp
  ledger.cpp
  run/journal.cpp
  workers/provenance.cpp)
if(OPCERT_HAS_CUDA)
  set_source_files_properties(workers/provenance.cpp PROPERTIES
    COMPILE_DEFINITIONS OPCERT_CUDA_TOOLKIT="${CUDAToolkit_VERSION}")
endif()

add_subdirectory(policy)
add_subdirectory(report)
add_subdirectory(certificate)
add_subdirectory(cli)
add_subdirectory(measure)
add_subdirectory(sweep)
add_subdirectory(bench)
add_subdirectory(python)
target_sources(opcert_harness PRIVATE
  triage/experiment.cpp
  triage/inquire_call.cpp
  triage/inquire_operands.cpp
  triage/inquire_sizes.cpp
  triage/inquiry.cpp
  triage/triage.cpp)
