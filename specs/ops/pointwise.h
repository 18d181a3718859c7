// What the specs of pointwise ops share: broadcasting, promotion, and the ways to draw operands.
#pragma once

#include <opcert/specs/draw.h>
#include <opcert/specs/rules.h>

#include <functional>
#include <string>
#include <vector>

namespace opcert::pointwise {

inline constexpr DTypeSet numeric_dtypes = integer_dtypes | floating_dtypes;
inline constexpr DTypeSet bit_dtypes = DTypeSet{boolean} | integer_dtypes;

enum class Yields : std::uint8_t {
  promoted,
  floating,  // f32 for bool and integers
  truth,
};

struct Typing {
  DTypeSet dtypes = real_dtypes;  // that the inputs may promote to
  Yields yields = Yields::promoted;
  OutDType out = OutDType::castable;
};
inline constexpr Typing to_floating{.yields = Yields::floating};
inline constexpr Typing to_truth{.yields = Yields::truth};

// An input whose everyday values lie in [low, high].
Param values_param(std::string name, double low, double high, std::vector<double> points = {});
Param or_number(Param param);

// An op of `torch` with all three call forms, whose tensors broadcast and promote. One with a
// single input has its variant and its refused dtypes too.
OpSpec spec(std::string name, std::vector<Param> params, const Typing& typing);

// Adds a step to the op's rule, for calls that are not invalid so far.
using Check = std::function<void(const Case&, const Attrs&, Inference&)>;
OpSpec with_check(OpSpec op, Check check);
// For a Check. Of two validities the less demanding one stands, and `invalid` beats all.
void lower(Inference& inference, Validity validity, std::string reason);

OpSpec with_forms(OpSpec op, std::vector<CallForm> forms);
OpSpec with_variants(OpSpec op, std::vector<Variant> variants, std::vector<Variant> invalid = {});

// Whether a plain number lies outside the finite range of a dtype. A fraction does not count.
bool overflows(DType dtype, const Scalar& number);
// A number attribute as it was given.
Scalar number_of(const Attrs& attrs, std::string_view name);

// A plain number to go with the drawn dtype: mostly of its category, else of any real one.
Scalar draw_number(Draw& draw);
// A factor such as `alpha` for a result of this dtype.
Attr draw_factor(Draw& draw, DType dtype);
// Two shapes that broadcast to the drawn one, though neither need be it.
std::pair<Dims, Dims> draw_crossed_shapes(Draw& draw);
// A shape that does not broadcast with the drawn one; rejects the draw if there is none.
Dims draw_clashing_shape(Draw& draw);

}  // namespace opcert::pointwise
