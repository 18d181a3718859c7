add_executable(opcert
  answers.cpp
  arguments.cpp
  backend_files.cpp
  case_paths.cpp
  check_command.cpp
  check_summary.cpp
  config.cpp
  journalling.cpp
  list_command.cpp
  main.cpp
  measure_command.cpp
  op_table.cpp
  out_folder.cpp
  ranks.cpp
  report_command.cpp
  run_command.cpp
  signals.cpp
  sweep_flags.cpp
  terminal.cpp)
add_executable(opcert::opcert ALIAS opcert)
opcert_configure_target(opcert)
opcert_unite_folders(opcert)
# The linker keeps the first copy of a template that it meets, so optimised ones must come first.
target_sources(opcert PRIVATE $<TARGET_OBJECTS:opcert_specs> $<TARGET_OBJECTS:opcert_reference>)
opcert_take_folders(opcert judge execution bench sweep)
target_link_libraries(opcert PRIVATE opcert::report CLI11::CLI11 nlohmann_json::nlohmann_json)
# It runs once, and the templates of CLI11 and JSON are slow to optimise.
target_compile_options(opcert PRIVATE -O0)

# An interpreter cannot load a sanitised library.
if(NOT OPCERT_SANITIZE)
  add_dependencies(opcert opcert_python)
  # So that a plug-in can bring a newer C++ library than the system's.
  target_link_options(opcert PRIVATE -static-libstdc++ LINKER:--gc-sections)
endif()
if(SKBUILD)
  install(TARGETS opcert DESTINATION opcert/bin COMPONENT wheel)
endif()
