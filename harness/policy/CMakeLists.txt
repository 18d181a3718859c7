opcert_add_library(policy
  decision.cpp
  known_file.cpp
  settings.cpp
  toml_file.cpp)
target_link_libraries(opcert_policy PUBLIC opcert::harness)
target_include_directories(opcert_policy SYSTEM PRIVATE ${OPCERT_TOML_INCLUDE})
# The files are a few lines long, and toml++ takes three times as long to compile when optimised.
set_source_files_properties(toml_file.cpp PROPERTIES COMPILE_OPTIONS -O0)
