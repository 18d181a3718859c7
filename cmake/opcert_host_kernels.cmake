# opcert_target_host_kernels(target [UNCHECKED] source.cu...)
#
# Adds CUDA sources to a target, compiled by the C++ compiler to run on opcert's host runtime, with
# no GPU and no CUDA Toolkit. The target's other sources, and targets that link it, then get the
# host runtime for <cuda_runtime.h>. The same files may be sources of another target for nvcc.
#
# Each load and store of their kernels is checked, for races above all, unless UNCHECKED is given.
function(opcert_target_host_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg UNCHECKED "" "")
  if(NOT TARGET ${target} OR NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: opcert_target_host_kernels(target [UNCHECKED] source.cu...)")
  endif()
  if(CMAKE_VERSION VERSION_LESS 3.25 OR NOT CMAKE_GENERATOR MATCHES "Ninja|Makefiles")
    message(FATAL_ERROR "opcert_target_host_kernels needs CMake 3.25, with Ninja or Make")
  endif()

  # Without a build type nvcc still optimises kernels, and a suite needs that more on a CPU.
  set(options "$<$<CONFIG:>:-O2>"
    "$<$<STREQUAL:$<TARGET_PROPERTY:CUDA_STANDARD>,17>:-std=gnu++17>")
  if(NOT arg_UNCHECKED)
    # The host runtime takes the place of the sanitiser's library. Line tables place its findings.
    # Code that is generated only at the link would not be instrumented.
    list(APPEND options -fsanitize=thread -fno-lto "$<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:-g1>")
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
      list(APPEND options -Wno-tsan --param=tsan-distinguish-volatile=1
                          --param=tsan-instrument-func-entry-exit=0)
    else()
      list(APPEND options -Wno-unused-command-line-argument -mllvm -tsan-distinguish-volatile=1
           -mllvm -tsan-instrument-read-before-write=1 -mllvm -tsan-instrument-func-entry-exit=0)
    endif()
  endif()

  # A source has one language, so the C++ compiler gets each through a file that only includes it.
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM stem)
    string(MD5 digest "${source}")
    string(SUBSTRING ${digest} 0 6 digest)
    set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/${target}.host/${stem}-${digest}.cu.cpp")
    file(CONFIGURE OUTPUT "${wrapper}" @ONLY
         CONTENT "#include <cuda_runtime.h>\n#include \"@source@\"\n")
    target_sources(${target} PRIVATE "${wrapper}")
    set_source_files_properties("${wrapper}" TARGET_DIRECTORY ${target} PROPERTIES
                                COMPILE_OPTIONS "${options}")
  endforeach()
  # Not by target_link_libraries, which would force its keyword form on the caller.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES opcert::host_cuda)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES opcert::host_cuda)

  get_target_property(launcher ${target} CXX_COMPILER_LAUNCHER)
  if(NOT launcher)
    set(launcher "")
  endif()
  if(NOT launcher MATCHES "opcert::hostcc")
    set_property(TARGET ${target} PROPERTY
                 CXX_COMPILER_LAUNCHER "$<TARGET_FILE:opcert::hostcc>" ${launcher})
    add_dependencies(${target} opcert::hostcc)
  endif()
endfunction()

# opcert's headers are C++20. CMake learnt nvcc's flag for that in 3.25.2; Debian 12 has 3.25.1.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()
