opcert_add_test(reference SOURCES reference_test.cpp LIBRARIES opcert::harness)
