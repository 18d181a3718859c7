opcert_add_library(specs
  array.cpp
  attribute_limits.cpp
  attrs.cpp
  case.cpp
  data.cpp
  decimal.cpp
  dims.cpp
  domain.cpp
  draw.cpp
  dtype.cpp
  element_source.cpp
  error.cpp
  fingerprint.cpp
  float_format.cpp
  layout.cpp
  op_spec.cpp
  own_accuracy.cpp
  random.cpp
  rules.cpp
  scalar.cpp
  strfmt.cpp
  values.cpp
  files/case_file_numbers.cpp
  files/case_file_read.cpp
  files/case_file_tensors.cpp
  files/case_file_write.cpp
  files/json_tree.cpp
  files/json_value.cpp
  files/read_file.cpp
  generate/case_space.cpp
  generate/complete.cpp
  generate/data_classes.cpp
  generate/layout_classes.cpp
  generate/named_extents.cpp
  generate/shapes.cpp
  generate/sharing.cpp
  ops/along.cpp
  ops/arange.cpp
  ops/attention.cpp
  ops/bag.cpp
  ops/binary.cpp
  ops/constant.cpp
  ops/convolution.cpp
  ops/copy.cpp
  ops/families.cpp
  ops/gate.cpp
  ops/indexing.cpp
  ops/join.cpp
  ops/layer.cpp
  ops/linear.cpp
  ops/loss.cpp
  ops/movement.cpp
  ops/nonzero.cpp
  ops/normalisation.cpp
  ops/order.cpp
  ops/pointwise.cpp
  ops/pooling.cpp
  ops/product.cpp
  ops/quantised.cpp
  ops/reduction.cpp
  ops/resampling.cpp
  ops/round.cpp
  ops/row.cpp
  ops/scaling.cpp
  ops/scan.cpp
  ops/shift.cpp
  ops/subscripts.cpp
  ops/ternary.cpp
  ops/unary.cpp
  ops/window.cpp
  plan/case_grid.cpp
  plan/fuzzer.cpp
  plan/pairs.cpp
  plan/plan.cpp
  plan/sections_of_calls.cpp
  plan/sections_of_dims.cpp
  plan/sections_of_paths.cpp
  plan/sections_of_sizes.cpp
  plan/size_classes.cpp
  signature/binding.cpp
  signature/contents.cpp
  signature/declared_spec.cpp
  signature/drawing.cpp
  signature/expression.cpp
  signature/signature.cpp
  simplify/data.cpp
  simplify/edit.cpp
  simplify/geometry.cpp
  simplify/rebind.cpp
  simplify/simplify.cpp
  traits/conditions.cpp
  traits/named_dims.cpp
  traits/operand_traits.cpp
  traits/traits.cpp
  traits/value_classes.cpp)
opcert_unite_folders(opcert_specs)
target_include_directories(opcert_specs SYSTEM
  PUBLIC $<BUILD_INTERFACE:${OPCERT_DLPACK_INCLUDE}>
  PRIVATE ${OPCERT_RANDOM123_INCLUDE})
# Only strfmt.cpp compiles fmt; the other files need just its declarations.
set_source_files_properties(strfmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Looked up now, since a project that adds opcert as a subdirectory does not see fmt's target.
get_target_property(fmt_include fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(opcert_specs SYSTEM PUBLIC "$<BUILD_INTERFACE:${fmt_include}>")
target_include_directories(opcert_specs SYSTEM PRIVATE
  $<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>)

# Apart from the rest, because Debian's RapidCheck is not position-independent: this links into
# programs only.
opcert_add_library(generators plan/generators.cpp)
target_link_libraries(opcert_generators PUBLIC opcert::specs rapidcheck)
