opcert_add_test(properties SOURCES properties_test.cpp LIBRARIES opcert::harness opcert::generators
                LABEL property)
