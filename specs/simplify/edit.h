// Changes to a case that keep the rest of it as it was. Shrinking and diagnosis are made of these.
#pragma once

#include <opcert/specs/op_spec.h>

#include <functional>
#include <optional>

namespace opcert {

// Changes a case in place; false if it does not apply. It may leave outs and shared data stale.
using Edit = std::function<bool(Case&)>;

// The edited case, made consistent: outs fit the results again, and overlapping data agrees.
// Nothing if it is no longer a call of the op, or lies outside the domain. Earlier calls are edited
// alike where `earlier_too` is set.
std::optional<Case> edited(const OpSpec& op, const Domain& domain, const Case& test,
                           const Edit& edit, bool earlier_too = false);

// Which dims of which operands an edit of extents means.
struct DimChoice {
  enum class Match : std::uint8_t {
    aligned,      // that dim, counted from the back, in every operand where it has that extent
    same_extent,  // every dim of that extent
    alone,        // in that operand only
    any_extent,   // that dim, counted from the back, in every operand where it is longer
    leading,      // that dim, counted from the front, in every operand where it has that extent
  };
  int operand = 0;
  int dim = 0;
  Match match = Match::aligned;
};
inline constexpr std::array all_matches{DimChoice::Match::aligned, DimChoice::Match::same_extent,
                                        DimChoice::Match::alone, DimChoice::Match::any_extent,
                                        DimChoice::Match::leading};

// The last `from_end` positions of the dim keep the values at its end, and the others those at its
// start. Values repeat if it grows.
Edit resize(DimChoice choice, std::int64_t extent, std::int64_t from_end = 0);

// These renumber the attributes that name dims.
Edit drop_dim(const OpSpec& op, DimChoice choice);  // one of extent 1
Edit add_leading_dim(const OpSpec& op);
Edit add_trailing_dim(const OpSpec& op);
Edit swap_dims(const OpSpec& op, int a, int b);  // shapes change places; layouts keep their kind

// The op works along this dim instead.
Edit move_axis(const OpSpec& op, int dim);

// Leaves the attribute out if there is no value.
Edit with_attr(const std::string& name, const std::optional<Attr>& value);

// Moves all of dim `from` into its neighbour `to`, keeping the row-major order of the values.
Edit merge_dims(int operand, int from, int to);

// Every value operand of dtype `from` gets dtype `to`.
Edit retype(const OpSpec& op, DType from, DType to);

// Gives the operand, and any that is the very same view, another layout of its shape.
Edit relayout(int operand, std::function<std::optional<Layout>(const InputSpec&)> make);

// Sets the data of the input and of any that is the very same view.
void set_data(Case& test, int input, const DataSpec& data);

// The input's values as custom data. Only for one of at most `most_frozen` elements.
inline constexpr std::int64_t most_frozen = std::int64_t{1} << 19;
Array frozen(const InputSpec& input);

// The elements of `values` at the addresses of `view`, in its row-major order.
Array gathered(const Array& values, const Layout& view);

// The least remarkable values that still tell positions apart: 1, 2, 3, ...
Array plain_values(DType dtype, std::int64_t count);

}  // namespace opcert
