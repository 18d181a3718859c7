# How every opcert target is set up: include paths, language level, warnings and sanitizers.

# Headers are included as <opcert/FOLDER/name.h>, in the checkout as in an installation. Links in
# the build tree give the source folders that prefix.
if(NOT OPCERT_INCLUDE_DIR)
  set(OPCERT_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
endif()
file(MAKE_DIRECTORY ${OPCERT_INCLUDE_DIR}/opcert)
foreach(folder specs reference kernels harness)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${OPCERT_INCLUDE_DIR}/opcert/${folder} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/specs/backend.h ${OPCERT_INCLUDE_DIR}/opcert/backend.h
     SYMBOLIC)

# The short names by which users include the other entry points, as <opcert/plugin.h>.
set(OPCERT_ENTRY_HEADERS
  harness/custom/custom_op.h
  harness/gtest/gtest.h
  harness/plugin/cuda_plugin.h
  harness/plugin/plugin.h
  harness/plugin/view.h
  specs/generators.h)
foreach(header IN LISTS OPCERT_ENTRY_HEADERS)
  cmake_path(GET header FILENAME short_name)
  file(CONFIGURE OUTPUT ${OPCERT_INCLUDE_DIR}/opcert/${short_name}
       CONTENT "#pragma once\n#include <opcert/${header}>\n")
endforeach()

# Sets `result` to these headers and all of opcert's that they include, backend.h aside.
function(opcert_included_headers result)
  set(found "")
  set(pending ${ARGN})
  while(pending)
    list(POP_FRONT pending header)
    if(NOT header IN_LIST found)
      list(APPEND found ${header})
      file(STRINGS ${PROJECT_SOURCE_DIR}/${header} lines REGEX "^#include <opcert/.+/.+>")
      list(TRANSFORM lines REPLACE "^#include <opcert/([^>]+)>.*" "\\1")
      list(APPEND pending ${lines})
    endif()
  endwhile()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(opcert_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${OPCERT_INCLUDE_DIR}>)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CUDA_STANDARD 20
    CUDA_RUNTIME_LIBRARY Static
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  # Generated data and references must give the same bits on machines with and without FMA.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
  if(OPCERT_WARNINGS)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Werror>"
      # Designated initialisers leave members at their defaults on purpose.
      $<$<COMPILE_LANGUAGE:C,CXX>:-Wno-missing-field-initializers>
      # GCC 12 reports overlaps and uninitialised reads that are not there in std::string and
      # std::variant (GCC bugs 105329 and 80635).
      "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-maybe-uninitialized>"
      $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
  endif()
  if(OPCERT_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # With `kernels`, all else compiles as in any other build, and so comes from ccache.
    if(NOT OPCERT_SANITIZE STREQUAL "kernels" OR target MATCHES "^opcert_(kernels|host_runtime)$")
      target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizers};-O1;-g1>")
    endif()
    target_link_options(${target} PUBLIC ${sanitizers})
  endif()
endfunction()

# Compiles the target's sources as one unit for each folder. One with flags of its own stays apart.
function(opcert_unite_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPCERT_UNITY} UNITY_BUILD_MODE GROUP)
  if(OPCERT_UNITY AND OPCERT_WARNINGS)
    # These would take a file for a header, and its private names for those of the next file.
    target_compile_options(${target} PRIVATE -Wno-shadow
      "$<$<CXX_COMPILER_ID:GNU>:-Wshadow=local;-Wno-subobject-linkage>")
  endif()
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in_${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# opcert_add_library(specs a.cpp ...) makes the static library opcert_specs, alias opcert::specs.
function(opcert_add_library name)
  add_library(opcert_${name} STATIC ${ARGN})
  add_library(opcert::${name} ALIAS opcert_${name})
  set_target_properties(opcert_${name} PROPERTIES EXPORT_NAME ${name})
  opcert_configure_target(opcert_${name})
endfunction()

# opcert_add_folder(judge a.cpp ...) makes the object library opcert_judge_objects.
function(opcert_add_folder name)
  add_library(opcert_${name}_objects OBJECT ${ARGN})
  opcert_configure_target(opcert_${name}_objects)
  opcert_unite_folders(opcert_${name}_objects)
  target_link_libraries(opcert_${name}_objects PRIVATE opcert::reference)
endfunction()

# Puts the objects of these folders into a library or a program.
function(opcert_take_folders target)
  foreach(name IN LISTS ARGN)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:opcert_${name}_objects>)
  endforeach()
endfunction()
