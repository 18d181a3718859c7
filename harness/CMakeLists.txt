opcert_add_library(harness
  catalogue.cpp
  outcome.cpp)
target_link_libraries(opcert_harness PUBLIC opcert::specs)
