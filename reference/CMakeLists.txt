opcert_add_library(reference
  blocks.cpp
  bound.cpp
  bounded.cpp
  cast.cpp
  copy.cpp
  indexing.cpp
  join.cpp
  movement.cpp
  numbers.cpp
  estimates.cpp
  order.cpp
  piecewise.cpp
  product.cpp
  reduction.cpp
  row.cpp
  row_view.cpp
  scan.cpp
  rearrange.cpp
  take.cpp
  reference.cpp
  pointwise/binary.cpp
  pointwise/complex.cpp
  pointwise/driver.cpp
  pointwise/screen.cpp
  pointwise/ternary.cpp
  pointwise/unary.cpp
  round.cpp
  shift.cpp)
target_link_libraries(opcert_reference PUBLIC opcert::specs)
target_include_directories(opcert_reference SYSTEM PRIVATE
  $<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>)
# Every reference spends time in its conversions, which GCC vectorises only at this level.
set_source_files_properties(numbers.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# Its loops meet every input of a sweep, and are written to be vectorised.
set_source_files_properties(pointwise/screen.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
