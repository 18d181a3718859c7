opcert_add_folder(stored
  consistency.cpp
  diff.cpp
  libraries.cpp
  merge.cpp
  read_finding.cpp
  reader.cpp
  regroup.cpp
  replan.cpp
  rerun.cpp
  run_facts.cpp
  verify.cpp)
target_link_libraries(opcert_stored_objects PRIVATE nlohmann_json::nlohmann_json)
