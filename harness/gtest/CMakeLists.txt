opcert_add_library(gtest matcher.cpp suite.cpp)
target_link_libraries(opcert_gtest PUBLIC opcert::print)
