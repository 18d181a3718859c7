# Verdicts, and all that is done with a stored report.
target_sources(opcert_report PRIVATE
  certificate.cpp
  consistency.cpp
  diff.cpp
  grading.cpp
  marks_text.cpp
  merge.cpp
  objections.cpp
  read_finding.cpp
  reader.cpp
  regroup.cpp
  replan.cpp
  rerun.cpp
  run_facts.cpp
  sha256.cpp
  verdict_text.cpp
  verify.cpp)
target_include_directories(opcert_report SYSTEM PRIVATE ${OPCERT_OPENSSL_INCLUDE})
target_link_libraries(opcert_report PRIVATE ${OPCERT_CRYPTO_LIBRARY})
