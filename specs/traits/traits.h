// The features and measures of a case.
#pragma once

#include <opcert/specs/op_spec.h>
#include <opcert/specs/traits/conditions.h>

#include <string>

namespace opcert {

// Looks at the values too, so it costs about as much as generating them.
Traits traits_of(const OpSpec& op, const Case& test);
Traits traits_without_values(const OpSpec& op, const Case& test);

// The measure of a named dim: its name, unless another measure has that. And that of one dim of an
// input, counted from the back: "input.shape[-2]".
std::string dim_measure(const OpSpec& op, const std::string& dim);
std::string shape_measure(const std::string& input, int from_end);

// Whether each input's values have conditions of their own, such as "other:values:nan".
bool has_several_value_inputs(const OpSpec& op);

// Throws Error, with the nearest name, for a condition that no case of this op can meet.
void validate_condition(const OpSpec& op, const std::string& condition);

}  // namespace opcert
