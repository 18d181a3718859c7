opcert_add_test(judge SOURCES judge_test.cpp LIBRARIES opcert::harness)
