target_sources(opcert_harness PRIVATE grader.cpp patterns.cpp scanner.cpp subjects.cpp)
