opcert_add_folder(certificate
  certificate.cpp
  fault_scopes.cpp
  grading.cpp
  plan_summary.cpp)
