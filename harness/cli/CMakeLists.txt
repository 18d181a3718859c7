add_executable(opcert
  arguments.cpp
  case_paths.cpp
  journalling.cpp
  list_command.cpp
  main.cpp
  measure_command.cpp
  op_table.cpp
  ranks.cpp
  report_command.cpp
  run_command.cpp
  signals.cpp
  sweep_flags.cpp
  terminal.cpp)
add_executable(opcert::opcert ALIAS opcert)
opcert_configure_target(opcert)
target_link_libraries(opcert PRIVATE opcert::report pugixml::static CLI11::CLI11 nlohmann_json::nlohmann_json)
# They run once, and the templates of CLI11 and JSON are slow to optimise.
set_source_files_properties(arguments.cpp list_command.cpp PROPERTIES COMPILE_OPTIONS -O0)
