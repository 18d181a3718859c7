opcert_add_library(specs
  array.cpp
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
  layout.cpp
  op_spec.cpp
  ops/copy.cpp
  ops/families.cpp
  ops/join.cpp
  ops/round.cpp
  ops/shift.cpp
  random.cpp
  rules.cpp
  scalar.cpp
  strfmt.cpp
  values.cpp)
target_include_directories(opcert_specs SYSTEM
  PUBLIC $<BUILD_INTERFACE:${OPCERT_DLPACK_INCLUDE}>
  PRIVATE ${OPCERT_RANDOM123_INCLUDE})
# Only strfmt.cpp compiles fmt; the other files need just its declarations.
target_include_directories(opcert_specs SYSTEM PUBLIC
  $<BUILD_INTERFACE:$<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>>)
