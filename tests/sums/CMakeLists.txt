# The zoo uses it too.
add_library(sum_orders STATIC orders.cpp)
opcert_configure_target(sum_orders)
target_include_directories(sum_orders PUBLIC ${PROJECT_SOURCE_DIR}/tests)

opcert_add_test(sums SOURCES quantised_test.cpp typical_test.cpp LIBRARIES sum_orders opcert::harness)
target_include_directories(sums_test SYSTEM PRIVATE
  $<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>)
