opcert_add_test(rows SOURCES bounded_test.cpp rows_test.cpp LIBRARIES opcert::harness)
target_include_directories(rows_test SYSTEM PRIVATE
  $<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>)
