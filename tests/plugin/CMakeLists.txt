find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

opcert_add_test(plugin
  SOURCES custom_op_test.cpp gtest_test.cpp kit_test.cpp named_dims_test.cpp
  LIBRARIES opcert::custom opcert::gtest)

opcert_add_test(no_gpu SOURCES no_gpu_test.cpp LIBRARIES opcert::gtest)

add_library(odd_plugin MODULE odd_plugin.c)
opcert_configure_target(odd_plugin)
target_link_libraries(odd_plugin PRIVATE opcert::backend m)

foreach(test BadPlugins ProbeOutside Guides)
  add_test(NAME Plugin.${test} COMMAND Python3::Interpreter -B -m unittest program_test.${test}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Plugin.${test} PROPERTIES LABELS cli TIMEOUT 600
    ENVIRONMENT "OPCERT=$<TARGET_FILE:opcert>;ODD_PLUGIN=$<TARGET_FILE:odd_plugin>")
endforeach()
