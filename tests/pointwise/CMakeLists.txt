find_library(OPCERT_MPFR_LIBRARY mpfr REQUIRED)
opcert_add_test(pointwise SOURCES pointwise_test.cpp LIBRARIES opcert::harness ${OPCERT_MPFR_LIBRARY})
