// How a case file spells numbers and elements, in both directions. Internal to specs.
#pragma once

#include <opcert/specs/array.h>
#include <opcert/specs/files/json_tree.h>

#include <array>
#include <cstdint>
#include <string>

namespace opcert {

// In the order of their enums.
inline constexpr auto edge_names = std::to_array<std::string_view>({"none", "end", "start"});
inline constexpr auto stream_names = std::to_array<std::string_view>({"plain", "delayed"});

// Any spelling of a whole number, such as 3.0 or 1e3, exactly.
std::int64_t read_integer(JsonValue value);
std::uint64_t read_seed(JsonValue value);

// Whether a string stands for a float: "inf", "-Infinity", "nan", "nan:0x7c01" and the like.
bool names_float(std::string_view text);

double read_real(JsonValue value);
std::string real_json(double value);  // always with a point or an exponent

// The spelling gives the category: true, 2, 2.0, [2, 0].
Scalar read_scalar(JsonValue value);
// The same for a value in a tensor, which may lie past the range of i64.
Scalar read_value(JsonValue value, DType dtype);
std::string scalar_json(const Scalar& value);

// Every bit is kept. Reading fails for a value that the dtype cannot hold.
void read_element(JsonValue value, Array& values, std::int64_t index);
std::string element_json(const Array& values, std::int64_t index);

}  // namespace opcert
