# report.html in a real browser, summary.md and junit.xml, with the helpers and the plug-in of tests/cli.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_executable(sample_report sample_report.cpp)
opcert_configure_target(sample_report)
target_compile_options(sample_report PRIVATE -O0)
target_link_libraries(sample_report PRIVATE opcert::report)

set(environment
  SAMPLE_REPORT=$<TARGET_FILE:sample_report>
  OPCERT=$<TARGET_FILE:opcert>
  FAULTY_ROUND=$<TARGET_FILE:cli_backend>
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)
foreach(name InBrowser OtherFormats)
  add_test(NAME Pages.${name} COMMAND Python3::Interpreter -B -m unittest pages_test.${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Pages.${name} PROPERTIES
    LABELS cli TIMEOUT 600 ENVIRONMENT "${environment}")
endforeach()
