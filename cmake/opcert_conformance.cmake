# opcert_add_conformance_tests(BACKEND backend [OPS op...] [PROFILE quick|standard|full]
#                              [PREFIX name] [OPTIONS argument...])
#
# Adds one ctest test for each op, named conformance.PREFIX.OP, with the labels `conformance` and
# PREFIX. BACKEND is the target of a plug-in, or anything that `opcert --backend` takes. Without OPS
# the tests are for every op that the backend has, which is asked when ctest starts. Where the
# backend needs a GPU and there is none, they show as skipped.
function(opcert_add_conformance_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "BACKEND;PROFILE;PREFIX" "OPS;OPTIONS")
  if(NOT arg_BACKEND OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: opcert_add_conformance_tests(BACKEND backend [OPS op...] "
                        "[PROFILE profile] [PREFIX name] [OPTIONS argument...])")
  endif()
  if(NOT arg_PROFILE)
    set(arg_PROFILE standard)
  endif()
  if(NOT arg_PREFIX)
    string(MAKE_C_IDENTIFIER "${arg_BACKEND}" arg_PREFIX)
  endif()
  if(TARGET ${arg_BACKEND})
    set(arg_BACKEND "$<TARGET_FILE:${arg_BACKEND}>")
  endif()

  set(base "${CMAKE_CURRENT_BINARY_DIR}/conformance-${arg_PREFIX}")
  file(GENERATE OUTPUT "${base}-$<CONFIG>.cmake" CONTENT "
set(program [==[$<TARGET_FILE:opcert::opcert>]==])
set(backend [==[${arg_BACKEND}]==])
set(ops [==[${arg_OPS}]==])
set(prefix [==[${arg_PREFIX}]==])
set(options [==[--profile;${arg_PROFILE};${arg_OPTIONS}]==])
set(reports [==[${base}]==])
set(folder [==[${CMAKE_CURRENT_BINARY_DIR}]==])
include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/opcert_conformance_tests.cmake]==])
")
  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(multi_config)
    set(config "\${CTEST_CONFIGURATION_TYPE}")
  else()
    set(config "${CMAKE_BUILD_TYPE}")
  endif()
  file(WRITE "${base}.cmake" "include(\"${base}-${config}.cmake\")\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${base}.cmake")
endfunction()
