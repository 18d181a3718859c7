opcert_add_folder(policy
  decision.cpp
  evidence.cpp
  known_file.cpp
  settings.cpp
  toml_file.cpp)
target_include_directories(opcert_policy_objects SYSTEM PRIVATE ${OPCERT_TOML_INCLUDE})
# The files are a few lines long, and toml++ takes three times as long to compile when optimised.
set_source_files_properties(toml_file.cpp PROPERTIES COMPILE_OPTIONS -O0)
