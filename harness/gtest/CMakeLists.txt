opcert_add_library(gtest matcher.cpp suite.cpp tables.cpp)
opcert_unite_folders(opcert_gtest)
target_link_libraries(opcert_gtest PUBLIC opcert::print)
