// The two launches that the harness uses beside the ops; builtin.h describes them.
#pragma once

#include <opcert/kernels/custom_data.h>
#include <opcert/kernels/runtime.h>

#include <cstdint>

namespace opcert::kernels::inline OPCERT_RUNTIME {

const char* write_data(const DataLaunch& batch);
const char* delay(void* stream, std::int64_t microseconds);

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
