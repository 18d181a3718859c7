# End-to-end tests of verdicts, stored reports, shards and resuming.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_library(quirky_backend MODULE quirky.cpp)
opcert_configure_target(quirky_backend)
target_link_libraries(quirky_backend PRIVATE opcert::kernels)

foreach(test
    verdicts_test.Verdicts verdicts_test.Eligibility stored_test.Verify stored_test.Reading
    stored_test.Diff cluster_test.Merge cluster_test.Resume cluster_test.Addresses
    releases_test.Releases)
  string(REGEX REPLACE ".*\\." "Certificate." name ${test})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest ${test}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS cli TIMEOUT 600
    ENVIRONMENT "OPCERT=$<TARGET_FILE:opcert>;QUIRKY=$<TARGET_FILE:quirky_backend>")
endforeach()
