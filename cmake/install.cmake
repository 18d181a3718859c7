# What `cmake --install` and CPack deliver: the program, the libraries, public headers and a package
# for find_package.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(libraries backend specs generators reference host_runtime host_cuda kernels harness plugin
              custom print gtest)
list(TRANSFORM libraries PREPEND opcert_)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/opcert)
set(header_dir ${CMAKE_INSTALL_INCLUDEDIR}/opcert)

# All that an installation needs, without the tests.
add_custom_target(opcert_installables)
add_dependencies(opcert_installables opcert opcert_hostcc ${libraries})

target_include_directories(opcert_host_cuda INTERFACE
  $<INSTALL_INTERFACE:${header_dir}/cuda_stand_ins>)
install(DIRECTORY ${OPCERT_INCLUDE_DIR}/opcert/cuda_stand_ins DESTINATION ${header_dir}
        COMPONENT development)
install(TARGETS opcert EXPORT opcert COMPONENT program)
install(TARGETS opcert_hostcc ${libraries} EXPORT opcert
  RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/opcert COMPONENT development
  ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/opcert COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT opcert NAMESPACE opcert:: FILE opcertTargets.cmake
        DESTINATION ${package_dir} COMPONENT development)

# Public is what these include.
file(GLOB stand_ins RELATIVE ${PROJECT_SOURCE_DIR} kernels/host/library/*.h)
opcert_included_headers(headers ${OPCERT_ENTRY_HEADERS} ${stand_ins}
  harness/execution/executor.h kernels/runtime.h specs/files/case_file.h specs/draw.h specs/rules.h)
foreach(header IN LISTS headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${header_dir}/${folder} COMPONENT development)
endforeach()
list(TRANSFORM OPCERT_ENTRY_HEADERS REPLACE "^.*/" "${OPCERT_INCLUDE_DIR}/opcert/"
     OUTPUT_VARIABLE short_names)
install(FILES specs/backend.h ${short_names} DESTINATION ${header_dir} COMPONENT development)

configure_package_config_file(cmake/opcertConfig.cmake.in package/opcertConfig.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(package/opcertConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/package/opcertConfig.cmake
  ${PROJECT_BINARY_DIR}/package/opcertConfigVersion.cmake
  cmake/opcert_conformance.cmake
  cmake/opcert_conformance_tests.cmake
  cmake/opcert_host_kernels.cmake
  DESTINATION ${package_dir} COMPONENT development)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT documents
        PATTERN "build*" EXCLUDE)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_VENDOR opcert)
  set(CPACK_PACKAGE_CONTACT opcert)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git" "/\\\\.venv[^/]*/" "/build[^/]*/" "/out/")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libdlpack-dev)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
      "libboost-context-dev, libeigen3-dev, libgmock-dev, librapidcheck-dev")
  include(CPack)
endif()
