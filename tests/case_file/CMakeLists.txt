opcert_add_test(case_file SOURCES case_file_test.cpp LIBRARIES opcert::specs)
