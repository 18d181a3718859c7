cmake_minimum_required(VERSION 3.22)
project(onednn_backend CXX)
find_package(opcert 0.1 REQUIRED)
find_package(dnnl 3 REQUIRED)

add_library(onednn MODULE backend.cpp)
target_compile_features(onednn PRIVATE cxx_std_17)
target_link_libraries(onednn PRIVATE opcert::backend DNNL::dnnl)
