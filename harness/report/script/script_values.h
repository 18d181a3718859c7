// A case's values as Python source.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/specs/case.h>

#include <optional>
#include <string>
#include <vector>

namespace opcert::python {

// `inf` and `nan` are those of the math module.
std::string literal(const Scalar& value, DType dtype = f64);
std::string tuple(const Dims& dims);

// Statements that give each operand's value to its name, on the device that the variable `device`
// holds. Every storage gets `margin` more elements at each end. Nothing if that is too much text.
std::optional<std::string> operand_statements(const Case& test,
                                              const std::vector<std::string>& names,
                                              std::int64_t margin);

// What holds of `got`, the first wrong element, once it is right.
std::string condition(const Mismatch& mismatch);

}  // namespace opcert::python
