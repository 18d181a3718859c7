opcert_add_test(report SOURCES policy_test.cpp report_test.cpp LIBRARIES opcert::report)
