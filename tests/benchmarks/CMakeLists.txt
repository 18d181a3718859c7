add_library(opcert_builtin MODULE plugin.cpp)
opcert_configure_target(opcert_builtin)
target_link_libraries(opcert_builtin PRIVATE opcert::kernels)
