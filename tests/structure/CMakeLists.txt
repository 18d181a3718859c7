find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME Structure COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/structure_test.py)
set_tests_properties(Structure PROPERTIES LABELS structure ENVIRONMENT OPCERT=$<TARGET_FILE:opcert>)
