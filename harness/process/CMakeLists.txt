opcert_add_folder(process
  channel.cpp
  cluster.cpp
  cores.cpp
  gpus.cpp
  spawn.cpp
  supervisor_handle.cpp
  watchdog.cpp)
