# Findings and runs as text, which the GoogleTest and Python layers show too.
opcert_add_folder(text
  text/faults.cpp
  text/finding_text.cpp
  text/progress_bar.cpp
  text/run_record.cpp
  text/summary.cpp
  text/tensor_text.cpp
  text/verdict_text.cpp)

opcert_add_folder(report
  files/findings_dir.cpp
  files/junit.cpp
  files/manifest.cpp
  files/markdown.cpp
  files/marks_text.cpp
  files/out_dir.cpp
  files/report_json.cpp
  html/html.cpp
  html/html_findings.cpp
  html/html_matrix.cpp
  html/overview.cpp
  html/page.cpp
  html/page_style.cpp
  script/script.cpp
  script/script_text.cpp
  script/script_values.cpp)
target_link_libraries(opcert_report_objects PRIVATE nlohmann_json::nlohmann_json pugixml::static)
# It runs once per report, and JSON's templates are slow to optimise.
target_compile_options(opcert_report_objects PRIVATE -O0)
