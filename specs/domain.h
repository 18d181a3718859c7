// The calls that a backend or an op takes. Plans, fuzzing and shrinking stay inside it.
#pragma once

#include <opcert/specs/case.h>
#include <opcert/specs/own_accuracy.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

struct opcert_domain;

namespace opcert {

struct OpSpec;

// In the order of opcert_layouts; each is a part of the one before.
enum class Layouts : std::uint8_t { any, non_negative, unit_inner, contiguous };

struct Domain {
  static constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

  DTypeSet dtypes = all_dtypes;  // of values; indices and masks have the dtype that the op asks for
  std::uint32_t forms = ~0U;     // a bit per CallForm
  std::uint32_t ranks = ~0U;     // a bit per rank of the first input
  Layouts layouts = Layouts::any;
  std::int64_t alignment = 1;       // bytes, of the first element and of every outer stride
  std::int64_t inner_multiple = 1;  // of the last extent
  std::int64_t max_inner = no_limit;
  std::int64_t max_elements = no_limit;
  std::int64_t max_inputs = no_limit;
  bool empty = true;                // tensors without elements
  bool mixed_dtypes = true;         // promotion, and an `out` of another dtype
  bool invalid_calls = true;        // it validates its arguments
  bool aliasing = true;             // operands that overlap
  bool non_finite = true;           // NaN and infinity in inputs
  bool numbers = true;              // a plain number in place of a tensor
  bool broadcasting = true;         // inputs that must be broadcast to another shape
  std::int64_t base_alignment = 1;  // bytes, of the first element alone
  std::string attributes;           // see attribute_limits.h

  // These leave out no call; see OwnAccuracy.
  bool subnormals = true;
  std::int64_t ulps = 0;
  double absolute_error = 0;
  Preset preset = Preset::none;  // from_c turns it into the three above

  OwnAccuracy own_accuracy() const { return {ulps, absolute_error, !subnormals}; }
  std::int64_t first_element_alignment() const { return std::max(alignment, base_alignment); }
  bool has(CallForm form) const { return (forms >> static_cast<unsigned>(form) & 1U) != 0; }
  bool has_rank(int rank) const { return (ranks >> static_cast<unsigned>(rank) & 1U) != 0; }
  // Less the dtypes that a run leaves out.
  Domain within(DTypeSet chosen) const {
    Domain narrower = *this;
    narrower.dtypes = dtypes & chosen;
    return narrower;
  }
  // Less the storage dtypes that a backend has not named, which it never gets.
  Domain offered_to(const Domain& backend) const { return within(all_dtypes | backend.dtypes); }
  bool operator==(const Domain&) const = default;
};

Domain intersect(const Domain& a, const Domain& b);

// Throws Error for a member that makes no sense, such as a negative alignment.
Domain from_c(const opcert_domain& domain, std::string_view op = {});
opcert_domain to_c(const Domain& domain);  // it points into `domain`

// The dtype of an operand or attribute that is a storage dtype and not one of the domain's.
std::optional<DType> unnamed_dtype(const Domain& domain, const OpSpec& op, const Case& test);

// Why a well-formed case lies outside the domain; nothing if it lies inside.
std::optional<std::string> excludes(const Domain& domain, const OpSpec& op, const Case& test);

struct Limit {
  std::string words;            // "no broadcasting"
  bool qualifies = true;        // verdicts have no level or extension for it, and so name it
  std::optional<Domain> alone;  // the domain with no other limit; nothing if it leaves out no call
};
// Reports store the words in this order, and `verify` compares them.
std::vector<Limit> limits_of(const Domain& domain);
Domain without_qualifiers(const Domain& domain);

// "f16, bf16; unit inner stride; non-empty", or "any".
std::string to_string(const Domain& domain);

}  // namespace opcert
