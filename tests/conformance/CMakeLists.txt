set(OPCERT_CONFORMANCE_PROFILE quick CACHE STRING "The profile of the conformance tests")
foreach(backend host cuda)
  opcert_add_conformance_tests(BACKEND ${backend} PROFILE ${OPCERT_CONFORMANCE_PROFILE})
endforeach()

opcert_add_test(paths SOURCES paths_test.cpp LIBRARIES opcert::harness LABEL conformance)
