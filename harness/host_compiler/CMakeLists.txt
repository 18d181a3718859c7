add_executable(opcert_hostcc main.cpp rewrite.cpp tokens.cpp)
add_executable(opcert::hostcc ALIAS opcert_hostcc)
set_target_properties(opcert_hostcc PROPERTIES OUTPUT_NAME opcert-hostcc EXPORT_NAME hostcc)
opcert_configure_target(opcert_hostcc)
