# In order: a folder includes only those before it. tests/structure checks that.
set(folders
  support judge device memory plugin custom execution tensor triage records policy certificate
  process measure workers run report stored sweep bench gtest python cli host_compiler)
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()

# These touch no element of a tensor, and optimising them further would only slow the build.
foreach(name tensor triage records policy certificate process workers run text stored)
  target_compile_options(opcert_${name}_objects PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

# All that runs and judges cases.
opcert_add_library(harness)
opcert_take_folders(opcert_harness
  support judge device memory execution tensor triage records policy certificate process measure
  workers run)
target_link_libraries(opcert_harness PUBLIC
  opcert::specs opcert::reference opcert::kernels opcert::plugin Threads::Threads ${CMAKE_DL_LIBS})

opcert_add_library(print)
opcert_take_folders(opcert_print text)
target_link_libraries(opcert_print PUBLIC opcert::harness)

# Writes and reads the files of a run.
opcert_add_library(report)
opcert_take_folders(opcert_report report stored)
target_link_libraries(opcert_report PUBLIC opcert::print pugixml::static ${OPCERT_CRYPTO_LIBRARY})
