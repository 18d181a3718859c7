// Ops and calls as JSON for the Python side, which parses that several times as fast as it reads
// structs through ctypes.
#pragma once

#include <opcert/backend.h>
#include <opcert/harness/execution/prepared_case.h>

#include <span>
#include <string>

namespace opcert::python {

// {"dtypes": [[name, PyTorch's name, bit in a domain], ...],
//  "ops": [{name, torch_path, dtypes, storage_only, forms, params}, ...]}
std::string describe_ops(std::span<const OpSpec> ops);

// [op, form, seed, stream, owed, inputs, outs, attrs]
//   owed    for each result, whether the call must return it; null for an invalid call
//   inputs  null, a number, {"re", "im"}, or a view: [base, bytes, dtype, offset, shape, strides]
//   attrs   only those given
void write_call(std::string& json, const opcert_call& call, const detail::PreparedCase& prepared);

// [op, inputs, attrs], where a tensor is [dtype, shape]
std::string describe_call(const Case& test, const Attrs& attrs);

}  // namespace opcert::python
