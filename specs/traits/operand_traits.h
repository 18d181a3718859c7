// The features of one operand, with the words that a diagnosis uses for each.
#pragma once

#include <opcert/specs/op_spec.h>

#include <span>
#include <string>
#include <string_view>

namespace opcert {

struct OperandTrait {
  std::string_view name;   // the feature is the operand's subject, ':' and this
  std::string_view words;  // follow the operand's name
  bool (*holds)(const InputSpec& operand);
};

std::span<const OperandTrait> operand_traits();
const OperandTrait& operand_trait(std::string_view name);

// An operand's name in features: its parameter's, which all of a tensor list share, or "out".
const std::string& subject_of(const OpSpec& op, const Case& test, int operand);

// The first attribute that names dims, if there is one.
const Param* axis_param(const OpSpec& op);

// The dims of the first input that the op works along, from its dim attributes; its last dim if it
// has an axis but no such attribute, and all if that is None.
Dims axes_of(const OpSpec& op, const Case& test);

// Whether an attribute is left out, or has the value that it would then have.
bool is_default(const Param& param, const Case& test);

// "invalid:" and the reason without its numbers and dtypes: one name for one way to be invalid.
std::string invalid_feature(const Inference& inference);

}  // namespace opcert
