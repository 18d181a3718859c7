opcert_add_folder(sweep
  calls.cpp
  plot.cpp
  present.cpp
  sweep.cpp)
target_link_libraries(opcert_sweep_objects PRIVATE nlohmann_json::nlohmann_json pugixml::static)
# The workers do the work, and JSON's templates are slow to optimise.
target_compile_options(opcert_sweep_objects PRIVATE -O0)
