opcert_add_library(harness
  catalogue.cpp
  judge.cpp
  verdict.cpp
  outcome.cpp)
target_link_libraries(opcert_harness PUBLIC opcert::specs)
target_link_libraries(opcert_harness PUBLIC opcert::reference)
