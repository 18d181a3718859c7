opcert_add_library(specs
  array.cpp
  attrs.cpp
  case.cpp
  case_file_numbers.cpp
  case_file_read.cpp
  case_file_tensors.cpp
  case_file_write.cpp
  data.cpp
  decimal.cpp
  dims.cpp
  domain.cpp
  draw.cpp
  dtype.cpp
  element_source.cpp
  error.cpp
  json_tree.cpp
  json_value.cpp
  fingerprint.cpp
  fuzzer.cpp
  generate/arrangements.cpp
  generate/case_space.cpp
  generate/dispatch.cpp
  generate/dressing.cpp
  generate/fast_paths.cpp
  generate/flavours.cpp
  generate/pairs.cpp
  generate/sections.cpp
  generate/shapes.cpp
  generate/sharing.cpp
  generate/sizes.cpp
  generate/sketching.cpp
  layout.cpp
  op_spec.cpp
  ops/binary.cpp
  ops/constant.cpp
  ops/copy.cpp
  ops/families.cpp
  ops/along.cpp
  ops/indexing.cpp
  ops/join.cpp
  ops/movement.cpp
  ops/order.cpp
  ops/pointwise.cpp
  ops/product.cpp
  ops/reduction.cpp
  ops/row.cpp
  ops/scan.cpp
  ops/round.cpp
  ops/ternary.cpp
  ops/unary.cpp
  ops/shift.cpp
  operand_traits.cpp
  plan.cpp
  random.cpp
  rules.cpp
  scalar.cpp
  simplify/data.cpp
  simplify/edit.cpp
  simplify/geometry.cpp
  simplify/simplify.cpp
  strfmt.cpp
  traits.cpp
  value_classes.cpp
  values.cpp)
target_include_directories(opcert_specs SYSTEM
  PUBLIC $<BUILD_INTERFACE:${OPCERT_DLPACK_INCLUDE}>
  PRIVATE ${OPCERT_RANDOM123_INCLUDE})
# Only strfmt.cpp compiles fmt; the other files need just its declarations.
# Looked up now, since a project that adds opcert as a subdirectory does not see fmt's target.
get_target_property(fmt_include fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(opcert_specs SYSTEM PUBLIC "$<BUILD_INTERFACE:${fmt_include}>")
target_include_directories(opcert_specs SYSTEM PRIVATE
  $<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>)

# Apart from the rest, because Debian's RapidCheck is not position-independent: this links into
# programs only.
opcert_add_library(generators generators.cpp)
target_link_libraries(opcert_generators PUBLIC opcert::specs rapidcheck)
