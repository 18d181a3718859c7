// The part of a pointwise call that is the same for every op: promotion, broadcasting, the result,
// and the choice of a path.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/core/tiling.h>

#include <cstdint>

namespace opcert::kernels {

// What an op's functor declares about itself.
struct Signature {
  int arity = 1;
  DTypeSet dtypes = floating_dtypes;  // that the inputs may promote to
  bool integers_to_float = false;     // bool and integers promote to f32, as for exp
  bool predicate = false;    // the result is bool, and plain numbers round to the inputs' dtype
  unsigned bool_inputs = 0;  // a bit for each input that is a mask and takes no part in promotion
  OutDType out = OutDType::castable;
  bool optional_inputs = false;  // an input may be absent, and then reads as 0
};

// A plain number. `dtype` says which member holds it: i64, or c128 for `parts`.
struct Number {
  // Throws Refused if the value is no number.
  static Number of(const opcert_value& value);

  std::int64_t integer;
  Fixed<double, 2> parts;
  DType dtype;
};

// How the general path reads or writes one operand.
struct Access {
  DType stored;
  DType via;  // the dtype that values pass through, where that can change them; else `stored`
};

struct Map {
  Loop loop;     // a plain number has null data; without operands if there are no elements
  DType common;  // that the inputs promote to
  Path path;
  Fixed<Access, max_operands> accesses;
  Fixed<Number, max_operands> numbers;
};

// PyTorch's type for an op on the first `arity` inputs: tensors outrank 0-dim tensors, which
// outrank plain numbers, unless the lower rank has the higher category.
DType promoted_dtype(const Call& call, const Signature& signature);

// Validates the call, asks for its result, and notes the path.
Map plan_map(const Call& call, const Signature& signature);
// The same for an op with its own rule for the dtype that inputs are cast to.
Map plan_map(const Call& call, const Signature& signature, DType common);

// Throws Refused if `out` shares memory with an input other than element for element.
void check_aliasing(const View& out, const View& input);

inline constexpr std::array pointwise_paths{"pointwise.general", "pointwise.rows",
                                            "pointwise.tiled"};  // in the order of Path

}  // namespace opcert::kernels
