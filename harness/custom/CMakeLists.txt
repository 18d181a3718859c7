opcert_add_library(custom custom_op.cpp operands.cpp)
opcert_unite_folders(opcert_custom)
target_link_libraries(opcert_custom PUBLIC opcert::plugin opcert::reference Eigen3::Eigen)
