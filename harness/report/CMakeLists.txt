# Findings as text, which the GoogleTest and Python layers show too.
opcert_add_library(print
  finding_text.cpp
  tensor_text.cpp
  text.cpp)
target_link_libraries(opcert_print PUBLIC opcert::harness)

# A whole run, on the terminal and in files.
opcert_add_library(report
  html.cpp
  html_findings.cpp
  html_matrix.cpp
  json.cpp
  junit.cpp
  manifest.cpp
  markdown.cpp
  out_dir.cpp
  overview.cpp
  page.cpp
  page_style.cpp
  run_record.cpp
  staged_file.cpp
  summary.cpp)
target_link_libraries(opcert_report
  PUBLIC opcert::policy opcert::print
  PRIVATE nlohmann_json::nlohmann_json pugixml::static)
set_source_files_properties(run_record.cpp PROPERTIES
  COMPILE_DEFINITIONS OPCERT_VERSION="${PROJECT_VERSION}")
# It runs once per report, and JSON's templates are slow to optimise.
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -O0)
