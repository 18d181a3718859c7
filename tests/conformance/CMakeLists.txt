set(OPCERT_CONFORMANCE_PROFILE quick CACHE STRING "The profile of the conformance tests")
foreach(backend host cuda)
  opcert_add_conformance_tests(BACKEND ${backend} PROFILE ${OPCERT_CONFORMANCE_PROFILE})
endforeach()

opcert_add_test(paths SOURCES paths_test.cpp LIBRARIES opcert::harness LABEL conformance)

foreach(backend host cuda)
  add_test(NAME replay.${backend} COMMAND opcert replay ${PROJECT_SOURCE_DIR}/tests/cases
           --backend ${backend} --jobs 1 --out replay-${backend})
  set_tests_properties(replay.${backend} PROPERTIES LABELS "conformance;${backend}"
    SKIP_REGULAR_EXPRESSION "no CUDA device can be used|was built without CUDA")
endforeach()
