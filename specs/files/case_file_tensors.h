// Reads the operands of a case file: their layouts and their data. Internal to specs.
#pragma once

#include <opcert/specs/case.h>
#include <opcert/specs/files/json_tree.h>

namespace opcert {

// A tensor, {"scalar": ...} or null.
InputSpec read_input(JsonValue value);
InputSpec read_tensor(JsonValue value);

// `budget` is the number of elements that generators may still make.
Claim::Result read_claimed(JsonValue value, std::int64_t& budget);

// A whole number that fits an int.
int read_small_integer(JsonValue value);

}  // namespace opcert
