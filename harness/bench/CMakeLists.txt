target_sources(opcert_harness PRIVATE sampler.cpp stopwatch.cpp)
target_sources(opcert PRIVATE bench.cpp chart.cpp present.cpp timer.cpp)
# It runs once, and JSON's templates are slow to optimise.
set_source_files_properties(present.cpp TARGET_DIRECTORY opcert PROPERTIES COMPILE_OPTIONS -O0)

# The built-in workloads go into the program as a string.
set(workloads ${PROJECT_SOURCE_DIR}/specs/workloads.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${workloads})
file(READ ${workloads} text)
file(CONFIGURE OUTPUT workloads.inc CONTENT "R\"json(@text@)json\"\n" @ONLY)
target_include_directories(opcert PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Google Benchmark is a shared library, which opcert itself must start without.
find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "opcert: no Google Benchmark, so no `opcert bench`")
  return()
endif()
add_executable(opcert_bench timer_main.cpp)
opcert_configure_target(opcert_bench)
set_target_properties(opcert_bench PROPERTIES OUTPUT_NAME opcert-bench)
target_link_libraries(opcert_bench PRIVATE benchmark::benchmark)
add_dependencies(opcert opcert_bench)
if(SKBUILD)
  install(TARGETS opcert_bench DESTINATION opcert/bin COMPONENT wheel)
elseif(OPCERT_INSTALL)
  install(TARGETS opcert_bench COMPONENT program)
endif()
