opcert_add_test(specs SOURCES basics_test.cpp domain_test.cpp plan_test.cpp sections_test.cpp signature_test.cpp suite_test.cpp LIBRARIES opcert::specs)
