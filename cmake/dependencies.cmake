# The libraries that opcert is built on. All are Debian packages; `./dev` installs them.

find_package(Threads REQUIRED)
# Eigen 5 would refuse a request for 3.4.
find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "opcert needs Eigen 3.4 or 5, not ${Eigen3_VERSION}")
endif()
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(rapidcheck REQUIRED)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)

find_path(OPCERT_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)
find_path(OPCERT_RANDOM123_INCLUDE Random123/philox.h REQUIRED)

find_path(OPCERT_TOML_INCLUDE toml++/toml.h REQUIRED)
find_package(pugixml REQUIRED)

find_path(OPCERT_OPENSSL_INCLUDE openssl/sha.h REQUIRED)
find_library(OPCERT_CRYPTO_LIBRARY NAMES libcrypto.a crypto REQUIRED)
