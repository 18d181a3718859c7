opcert_add_test(reference SOURCES choices_test.cpp reference_test.cpp LIBRARIES opcert::harness)
