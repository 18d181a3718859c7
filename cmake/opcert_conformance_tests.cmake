# Read by ctest, with the variables that opcert_add_conformance_tests sets: adds the tests.

set(no_gpu "(^|\n)opcert: [^\n]*(no CUDA device can be used|was built without CUDA)")

# A test is the whole of its op, inside a Slurm or MPI job too. And the options of a project's
# opcert.toml, which is found from a build folder below it, are not meant for it.
set(no_config --no-config)
if(options MATCHES "--config" OR EXISTS "${folder}/opcert.toml")
  set(no_config "")
endif()
list(PREPEND options --shard 0/1 ${no_config})

if(NOT ops)
  execute_process(COMMAND "${program}" list ops --json ${no_config} --backend "${backend}"
                  OUTPUT_VARIABLE listing ERROR_VARIABLE complaint RESULT_VARIABLE status)
  set(any_op FALSE)
  if(complaint MATCHES "${no_gpu}" AND backend STREQUAL "cuda")
    set(any_op TRUE)
    execute_process(COMMAND "${program}" list ops --json ${no_config}
                    OUTPUT_VARIABLE listing RESULT_VARIABLE status)
  endif()
  if(status EQUAL 0)
    string(JSON count LENGTH "${listing}")
    math(EXPR last "${count} - 1")
    foreach(index RANGE ${last})
      string(JSON entry GET "${listing}" ${index})
      string(JSON op GET "${entry}" name)
      string(JSON supported GET "${entry}" supported)
      if(supported OR any_op)
        list(APPEND ops "${op}")
      endif()
    endforeach()
  endif()
endif()

# A backend that does not load, or has no op, must fail a test and not just have none.
if(NOT ops)
  add_test("conformance.${prefix}" "${program}" run --backend "${backend}" ${options}
           --out "${reports}")
  set(tests "conformance.${prefix}")
endif()
foreach(op IN LISTS ops)
  add_test("conformance.${prefix}.${op}" "${program}" run --backend "${backend}" --ops "${op}"
           --jobs 1 ${options} --out "${reports}/${op}")
  list(APPEND tests "conformance.${prefix}.${op}")
endforeach()
set_tests_properties(${tests} PROPERTIES LABELS "conformance;${prefix}"
                     SKIP_REGULAR_EXPRESSION "${no_gpu}")
unset(tests)
