cmake_minimum_required(VERSION 3.22)
project(c_plugin C)
find_package(opcert 0.1 REQUIRED)
enable_testing()

add_library(mine MODULE plugin.c)
target_link_libraries(mine PRIVATE opcert::backend m)
opcert_add_conformance_tests(BACKEND mine OPS round)
