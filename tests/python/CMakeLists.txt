# Tests of the Python layer. with_torch.sh runs them in $OPCERT_PYTHON, which `./dev test` sets.
if(OPCERT_SANITIZE)
  return()
endif()

function(opcert_add_python_test name)
  add_test(NAME Python.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with_torch.sh ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(package_path ${PROJECT_BINARY_DIR}/lib/opcert/python)
  # PyTorch's products have other faults with AMX, and the tests should not depend on the machine.
  set(variables OPCERT=$<TARGET_FILE:opcert> PYTHONPATH=${package_path} OMP_NUM_THREADS=1
    OMP_WAIT_POLICY=passive ONEDNN_MAX_CPU_ISA=AVX512_CORE_BF16)
  set_tests_properties(Python.${name} PROPERTIES LABELS python TIMEOUT 1500 SKIP_RETURN_CODE 77
    ENVIRONMENT "${variables}")
endfunction()

foreach(test
    backend_test.Files backend_test.BadInput backend_test.Devices triton_test.Triton
    dispatcher_test.Allocations dispatcher_test.Origins dispatcher_test.Extension
    wrappers_test.Wrappers wrappers_test.Compiled
    certificate_test.Certificates passing_test.Passing
    check_test.Catalogued bounds_test.Rules
    fused_test.Norms fused_test.Gradients attention_test.Attention fused_test.Products
    fused_test.Integers references_test.References quantised_test.Quantised
    declared_test.Declared declared_test.Properties settings_test.Settings
    examples_test.Examples examples_test.EmptyCalls
    arguments_test.Arguments stand_ins_test.StandIns stand_ins_test.Limits skews_test.Skews
    own_op_test.InAFile own_op_test.Isolated own_op_test.OfTheCatalogue problems_test.Problems
    interpreter_test.Interpreter compile_ahead_test.CompileAhead compile_ahead_test.Order
    libraries_test.Libraries
    frameworks_test.NumPy frameworks_test.Jax frameworks_test.CuPy pytest_test.Pytest
    accuracy_test.OwnAccuracy formats_test.Formats record_test.Record)
  string(REGEX REPLACE ".*\\." "" name ${test})
  opcert_add_python_test(${name} python -B -m unittest ${test})
endforeach()

# PyTorch is the outside check of every reference.
opcert_add_python_test(TorchCpu $<TARGET_FILE:opcert> run --backend torch:cpu --profile quick
  --known known/torch-cpu.toml --out ${CMAKE_CURRENT_BINARY_DIR}/torch-cpu)
opcert_add_python_test(Regressions $<TARGET_FILE:opcert> replay ../cases/regressions.json
  --backend torch:cpu --ops log --out ${CMAKE_CURRENT_BINARY_DIR}/regressions)
# PyTorch's inaccurate bf16 results for these happen to equal the poison.
opcert_add_python_test(PoisonByChance $<TARGET_FILE:opcert> replay known/poison-by-chance.json
  --backend torch:cpu --known known/torch-cpu.toml --out ${CMAKE_CURRENT_BINARY_DIR}/poison)
opcert_add_python_test(MathAttention $<TARGET_FILE:opcert> replay ../cases/regressions.json
  --backend python:backends/attention_math.py --ops scaled_dot_product_attention
  --out ${CMAKE_CURRENT_BINARY_DIR}/attention)
# Any run checks the conditions of every entry, which needs no GPU.
foreach(file torch-cuda attention-cudnn attention-efficient attention-flash)
  opcert_add_python_test(Known.${file} $<TARGET_FILE:opcert> run --backend host --profile quick
    --ops neg --dtypes f32 --known known/${file}.toml --out ${CMAKE_CURRENT_BINARY_DIR}/${file})
endforeach()
opcert_add_python_test(Reproductions python -B known/reproduce.py known/torch-cpu.toml)

# What depends on PyTorch's and Triton's insides, again on the oldest releases that opcert supports.
opcert_add_python_test(Oldest --oldest python -B -m unittest
  dispatcher_test.Allocations dispatcher_test.Origins triton_test wrappers_test record_test)
