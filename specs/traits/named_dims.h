// The dims of an op that have names.
#pragma once

#include <opcert/specs/op_spec.h>

#include <string>
#include <string_view>
#include <vector>

namespace opcert {

struct NamedDim {
  std::string name;
  std::int64_t extent = 0;
};

// All that "..." stands for, taken as one dim.
inline constexpr std::string_view whole_batch = "batch-size";

// Those of the op's signature, if it has one.
std::vector<std::string> dim_names(const OpSpec& op);
// None for a call that does not fit the signature.
std::vector<NamedDim> named_dims(const OpSpec& op, const Case& test);

}  // namespace opcert
