# End-to-end tests of the opcert program. They are in Python, whose own JSON, XML and HTML parsers
# read the reports as a user's tools would.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_library(cli_backend MODULE faulty_round.c)
opcert_configure_target(cli_backend)
target_link_libraries(cli_backend PRIVATE m)

foreach(test
    commands_test.Commands commands_test.BadInput commands_test.Terminal commands_test.Signals
    files_test.Reports files_test.KnownFailures files_test.Config
    passing_test.Evidence passing_test.KnownEntries passing_test.Processes
    keeping_test.Findings keeping_test.Certificates keeping_test.Journals)
  string(REGEX REPLACE ".*\\." "Cli." name ${test})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest ${test}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS cli TIMEOUT 600
    ENVIRONMENT "OPCERT=$<TARGET_FILE:opcert>;FAULTY_ROUND=$<TARGET_FILE:cli_backend>")
endforeach()
