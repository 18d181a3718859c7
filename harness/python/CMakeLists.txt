# The package, with the library that it loads inside it. The build tree has it where an installation
# does, as links to the sources.
set(package_dir lib/opcert/python/opcert)
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/opcert
  opcert/*.py opcert/py.typed)
foreach(file IN LISTS package_files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${package_dir}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/opcert/${file}
    ${PROJECT_BINARY_DIR}/${package_dir}/${file} SYMBOLIC)
endforeach()

add_library(opcert_python MODULE
  api.cpp
  check.cpp
  declaration.cpp
  fused.cpp
  fused_calls.cpp
  fused_cases.cpp
  gradients.cpp
  hosted.cpp
  messages.cpp
  numpy_allocator.cpp
  skewed_calls.cpp stand_ins.cpp)
opcert_configure_target(opcert_python)
opcert_unite_folders(opcert_python)
set_target_properties(opcert_python PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${package_dir})
target_link_libraries(opcert_python PRIVATE opcert::print)
# It shares a process with PyTorch, which has a CUDA runtime and an fmt of its own.
target_link_options(opcert_python PRIVATE LINKER:--exclude-libs,ALL)
if(NOT OPCERT_SANITIZE)
  # Conda's interpreters bring an older C++ library than the compiler's.
  target_link_options(opcert_python PRIVATE -static-libstdc++ LINKER:--gc-sections)
endif()

if(SKBUILD)
  install(TARGETS opcert_python DESTINATION opcert COMPONENT wheel)
elseif(NOT OPCERT_SANITIZE)
  install(TARGETS opcert_python DESTINATION ${package_dir})
  install(DIRECTORY opcert/ DESTINATION ${package_dir}
    FILES_MATCHING PATTERN *.py PATTERN py.typed PATTERN __pycache__ EXCLUDE)
endif()
