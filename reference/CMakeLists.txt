opcert_add_library(reference
  blocks.cpp
  bound.cpp
  bounded.cpp
  cast.cpp
  copy.cpp
  join.cpp
  numbers.cpp
  estimates.cpp
  piecewise.cpp
  product.cpp
  reduction.cpp
  row.cpp
  row_view.cpp
  scan.cpp
  rearrange.cpp
  reference.cpp
  pointwise/binary.cpp
  pointwise/complex.cpp
  pointwise/driver.cpp
  pointwise/ternary.cpp
  pointwise/unary.cpp
  round.cpp
  shift.cpp)
target_link_libraries(opcert_reference PUBLIC opcert::specs)
target_include_directories(opcert_reference SYSTEM PRIVATE
  $<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>)
