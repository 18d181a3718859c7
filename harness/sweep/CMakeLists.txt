target_sources(opcert_harness PRIVATE grader.cpp patterns.cpp scanner.cpp subjects.cpp)
# Their loops meet every input, and are written to be vectorised.
set_source_files_properties(grader.cpp patterns.cpp TARGET_DIRECTORY opcert_harness
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

target_sources(opcert PRIVATE calls.cpp plot.cpp present.cpp sweep.cpp)
# It runs once, and JSON's templates are slow to optimise.
set_source_files_properties(present.cpp TARGET_DIRECTORY opcert PROPERTIES COMPILE_OPTIONS -O0)
