// The simpler neighbours of a case. Every step leads away from where it came from, so a search that
// follows them ends.
#pragma once

#include <opcert/specs/simplify/edit.h>

#include <span>
#include <vector>

namespace opcert {

// The steps that simplify one aspect of a case, boldest first.
using Simplifier = std::vector<Edit> (*)(const OpSpec& op, const Case& test);

std::vector<Edit> simpler_execution(const OpSpec& op, const Case& test);
std::vector<Edit> fewer_inputs(const OpSpec& op, const Case& test);
std::vector<Edit> simpler_data(const OpSpec& op, const Case& test);
std::vector<Edit> smaller_extents(const OpSpec& op, const Case& test);
std::vector<Edit> lower_rank(const OpSpec& op, const Case& test);
std::vector<Edit> simpler_layouts(const OpSpec& op, const Case& test);
std::vector<Edit> simpler_call(const OpSpec& op, const Case& test);  // its form and dtypes
std::vector<Edit> simpler_attrs(const OpSpec& op, const Case& test);
std::vector<Edit> simpler_values(const OpSpec& op, const Case& test);

// All of them, in the order in which they pay best.
std::span<const Simplifier> simplifiers();

// `edited`, and nothing either if the call is no longer valid, or invalid, in the way that it was.
std::optional<Case> simplified(const OpSpec& op, const Domain& domain, const Case& test,
                               const Edit& edit, bool earlier_too = false);

// Writes long data that is plain but for a few values as a generator with patches, which changes no
// value. Returns how many custom values are left.
std::int64_t compact_data(Case& test);

// Steps that diagnosis takes too.
Edit to_new_call();
Edit with_threads(int threads);
Edit unshare();
Edit expand(const OpSpec& op, int input);  // one that is broadcast, to the shape of the result
Edit unify_input_dtypes(const OpSpec& op);
Edit natural_out_dtype(const OpSpec& op);
Edit use_plain_values(const OpSpec& op, int input = -1);  // -1 for all inputs
// The values that it gives an input: plain_values, or the like within the bounds of its signature.
Array plain_values(const OpSpec& op, const Case& test, int input);
// Random values of the size that the input usually has.
Edit use_ordinary_values(const OpSpec& op, int input, std::uint64_t seed);

}  // namespace opcert
