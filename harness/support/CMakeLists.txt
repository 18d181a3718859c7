opcert_add_folder(support
  float_mode.cpp
  sha256.cpp
  staged_file.cpp
  text.cpp
  thread_pool.cpp
  version.cpp)
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS OPCERT_VERSION="${PROJECT_VERSION}")
# Apart, so that only a program which hashes files needs OpenSSL.
set_source_files_properties(sha256.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(opcert_support_objects SYSTEM PRIVATE ${OPCERT_OPENSSL_INCLUDE})
