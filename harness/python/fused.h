// An op that is not in the catalogue, made from an example call and a reference in Python.
#pragma once

#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/python/api.h>

#include <string>

namespace opcert::python {

// Its calls vary the extents of the first example. Extents that are equal in the examples stay
// equal, and so do halves and doubles of the first's; the others stay as they are.
//
// `fused` must outlive the result.
Op fused_op(const std::string& name, const opcert_py_fused& fused);

Dims shape_of(const opcert_py_array& array);

}  // namespace opcert::python
