opcert_add_test(judge SOURCES judge_test.cpp typical_test.cpp LIBRARIES opcert::harness)
