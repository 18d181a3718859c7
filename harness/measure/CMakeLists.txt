opcert_add_folder(measure
  grader.cpp
  patterns.cpp
  resident_case.cpp
  sampler.cpp
  scanner.cpp
  service.cpp
  stopwatch.cpp
  swept_ops.cpp)
target_link_libraries(opcert_measure_objects PRIVATE opcert::kernels)
# Their loops meet every input, and are written to be vectorised.
set_source_files_properties(grader.cpp patterns.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-trapping-math")
