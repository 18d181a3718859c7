// A finding of a Python backend as a script that needs only PyTorch and the kernel. It fails while
// the fault is there.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>
#include <opcert/specs/op_spec.h>

#include <string>
#include <vector>

namespace opcert::python {

struct ScriptSubject {
  std::string backend;  // "torch:cuda", "python:mine.py"
  std::vector<std::string> imports;
  opcert_memory_kind memory = OPCERT_MEMORY_HOST;
  bool dispatched = false;  // the file registers its kernels with PyTorch, which is then called
  bool is_own_op = false;   // it is an opcert.Op, which gives all results of a call as a list
};

// Empty if the operands are too large to be written out.
std::string format_script(const OpSpec& op, const Finding& finding, const ScriptSubject& subject);

// The same for a finding of a run, which is empty too if the backend is not in Python.
std::string format_script(const RunOptions& options, const Report& report, const Finding& finding);

}  // namespace opcert::python
