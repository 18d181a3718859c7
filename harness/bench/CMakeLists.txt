opcert_add_folder(bench
  bench.cpp
  chart.cpp
  present.cpp
  timer.cpp)
target_link_libraries(opcert_bench_objects PRIVATE nlohmann_json::nlohmann_json pugixml::static)
# The workers do the timing, and JSON's templates are slow to optimise.
target_compile_options(opcert_bench_objects PRIVATE -O0)

# The built-in workloads go into the program as strings.
foreach(size device host)
  set(workloads ${PROJECT_SOURCE_DIR}/specs/workloads/${size}.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${workloads})
  file(READ ${workloads} text)
  file(CONFIGURE OUTPUT ${size}_workloads.inc CONTENT "R\"json(@text@)json\"\n" @ONLY)
endforeach()
target_include_directories(opcert_bench_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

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
add_dependencies(opcert_bench_objects opcert_bench)
if(SKBUILD)
  install(TARGETS opcert_bench DESTINATION opcert/bin COMPONENT wheel)
elseif(OPCERT_INSTALL)
  install(TARGETS opcert_bench COMPONENT program)
endif()
