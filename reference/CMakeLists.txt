opcert_add_library(reference
  bounded.cpp
  expected.cpp
  reference.cpp
  arrays/blocks.cpp
  arrays/cast.cpp
  arrays/matrices.cpp
  arrays/minifloats.cpp
  arrays/numbers.cpp
  arrays/piecewise.cpp
  arrays/rearrange.cpp
  arrays/row_view.cpp
  arrays/take.cpp
  bounds/estimates.cpp
  bounds/interval.cpp
  bounds/products.cpp
  bounds/random_sum.cpp
  ops/copy.cpp
  ops/gate.cpp
  ops/indexing.cpp
  ops/join.cpp
  ops/loss.cpp
  ops/movement.cpp
  ops/normalisation.cpp
  ops/order.cpp
  ops/product.cpp
  ops/quantised.cpp
  ops/reduction.cpp
  ops/round.cpp
  ops/row.cpp
  ops/scan.cpp
  ops/shift.cpp
  pointwise/binary.cpp
  pointwise/complex.cpp
  pointwise/driver.cpp
  pointwise/screen.cpp
  pointwise/ternary.cpp
  pointwise/unary.cpp)
opcert_unite_folders(opcert_reference)
target_link_libraries(opcert_reference PUBLIC opcert::specs)
target_include_directories(opcert_reference SYSTEM PRIVATE
  $<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>)
# Every reference spends time in its conversions, which GCC vectorises only at this level.
set_source_files_properties(arrays/numbers.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# Its loops meet every input of a sweep, and are written to be vectorised.
set_source_files_properties(pointwise/screen.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
