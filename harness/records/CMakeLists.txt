opcert_add_folder(records
  plan_results.cpp
  report.cpp)
