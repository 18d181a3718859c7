# All that a plug-in in C needs.
add_library(opcert_backend INTERFACE)
add_library(opcert::backend ALIAS opcert_backend)
set_target_properties(opcert_backend PROPERTIES EXPORT_NAME backend)
target_include_directories(opcert_backend INTERFACE
  $<BUILD_INTERFACE:${OPCERT_INCLUDE_DIR}> $<BUILD_INTERFACE:${OPCERT_DLPACK_INCLUDE}>)

opcert_add_library(plugin build_id.cpp kernel_call.cpp plugin.cpp)
opcert_unite_folders(opcert_plugin)
target_link_libraries(opcert_plugin PUBLIC opcert::specs)

# Two checkouts with one version number can differ in the types that custom ops pass to the program.
opcert_included_headers(op_headers harness/judge/catalogue.h specs/signature/signature.h)
set(digests "")
foreach(header IN LISTS op_headers)
  file(SHA256 ${PROJECT_SOURCE_DIR}/${header} digest)
  string(APPEND digests ${digest})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
endforeach()
string(SHA256 digest ${digests})
string(SUBSTRING ${digest} 0 8 digest)
set_source_files_properties(build_id.cpp PROPERTIES
  COMPILE_DEFINITIONS "OPCERT_VERSION=\"${PROJECT_VERSION}\";OPCERT_HEADER_DIGEST=\"${digest}\"")
