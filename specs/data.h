// What a tensor holds: values given one by one, or a recipe that makes them.
#pragma once

#include <opcert/specs/array.h>
#include <opcert/specs/dims.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace opcert {

// `a` and `b` are the members of DataSpec. What a dtype cannot hold is clamped to its range.
enum class DataKind : std::uint8_t {
  custom,  // `values`
  zeros,
  constant,      // `value`
  eye,           // 1 where the last two indices are equal
  arange,        // a + b * index
  linspace,      // from a to b
  uniform,       // in [a, b]
  normal,        // mean a, deviation b; a sum of 8 uniforms, so that no math library is involved
  bernoulli,     // 1 with probability a
  special,       // NaN, infinities, zeros, subnormals and limits, with probability a
  distinct,      // plain values in [a, b] that differ from their neighbours in every dim
  integers,      // whole numbers in [a, b]: indices, or few values with many ties
  permutation,   // along `axis`, whole numbers in [0, a) that do not repeat while any are left
  ties,          // halfway between multiples of a, and the floats next to those
  cast_edges,    // where a cast to a narrower type ties, overflows or underflows
  big_integers,  // around 2^24, 2^31, 2^32, 2^53 and the limits of the type
  wide,          // either sign, with magnitudes from 2^a to 2^b
  bits,          // bit patterns counting up from a: all values of a 16-bit type
  exact,         // small non-zero integers that nearly cancel along `axis`: any order sums exactly
  bool_bytes,    // true as any byte but 0
  fp8_edges,     // as cast_edges, for the floats of 8 bits
};

// Overwrites elements begin, begin + step, ...: a single position, a row, or a spike in each block.
struct Patch {
  std::int64_t begin = 0;
  std::int64_t count = 1;
  std::int64_t step = 1;
  Scalar value;
};

struct DataSpec {
  DataKind kind = DataKind::distinct;
  double a = -8;
  double b = 8;
  std::uint64_t seed = 0;
  int axis = 0;
  std::int64_t period = 0;  // if not 0, the values repeat after this many: cheap for large tensors
  Scalar value;
  Array values;  // in logical row-major order
  std::vector<Patch> patches;

  static DataSpec of(DataKind kind, std::uint64_t seed = 0);  // with that kind's default a and b
  static DataSpec of(DataKind kind, double a, double b, std::uint64_t seed = 0);
  static DataSpec custom(Array values);
  static DataSpec constant(Scalar value);
};

// How a kind is written in a case file. A parameter that the kind lacks has an empty name.
struct DataKindInfo {
  DataKind kind;
  std::string_view name;
  std::string_view a_name;
  std::string_view b_name;
  double default_a;
  double default_b;
  bool seeded;
  bool has_axis;
};
std::span<const DataKindInfo> data_kinds();
const DataKindInfo& info(DataKind kind);

// Throws Error for a wrong count of custom values, a patch outside the tensor or a bad parameter.
void validate(const DataSpec& data, DType dtype, const Dims& shape);

// Row-major elements [begin, begin + count). Each is a pure function of the spec and its index: the
// same on every compiler and machine.
Array generate(const DataSpec& data, DType dtype, const Dims& shape, std::int64_t begin,
               std::int64_t count);

}  // namespace opcert
