// What the cases of an op's plan are, and what became of each: the ground that verdicts stand on.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/specs/domain.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opcert {

// Each holds the cases of the one before.
enum class Level : std::uint8_t { none, dense, rows, strided };

enum class Extension : std::uint8_t {
  empty,
  special_values,
  promotion,
  high_rank,
  errors,
  negative_strides,
  large,
};
inline constexpr int extension_count = static_cast<int>(Extension::large) + 1;

constexpr std::uint8_t bit_of(Extension extension) {
  return static_cast<std::uint8_t>(1U << static_cast<unsigned>(extension));
}

// What a verdict has to claim for a case to lie inside it.
struct CaseClass {
  DType dtype = f32;  // main_dtype()
  Level level = Level::dense;
  std::uint8_t extensions = 0;  // bit_of() each
  DTypeSet dtypes;              // of all its values
  DTypeSet earlier_dtypes;      // those that only its earlier calls have

  bool needs(Extension extension) const { return (extensions & bit_of(extension)) != 0; }
  bool operator==(const CaseClass&) const = default;
};

// The suite has cases of this class that the backend's domain keeps out of its plan.
struct Exclusion {
  CaseClass cases;
  std::string why;         // "not contiguous"
  bool qualifies = false;  // a verdict may still hold such cases, with `why` beside it

  bool operator==(const Exclusion&) const = default;
};

struct PlanSummary {
  std::uint64_t digest = 0;      // of every case of the plan, in order
  std::vector<CaseClass> cases;  // by index; a run without verdicts fills in `dtype` alone
  std::vector<Exclusion> exclusions;
};

// One letter says what became of a case. A failure's is a capital that stands for its kind.
namespace mark {
inline constexpr char passed = 'p';
inline constexpr char fallback = 'b';  // passed, but not by the backend's own code
inline constexpr char known = 'k';
inline constexpr char unsupported = 'u';
inline constexpr char not_run = 'n';   // the machine cannot hold it, or it is known to hang
inline constexpr char missing = '?';   // the run ended first, or its shard is missing
inline constexpr char left_out = '-';  // by a filter, or as another shard's

char of(Kind kind);
char of(const Outcome& outcome);
std::optional<Kind> kind_of(char mark);  // nothing unless it is a failure's
}  // namespace mark

struct PlanResults {
  std::optional<Domain> domain;  // nothing if the backend lacks the op
  PlanSummary plan_summary;      // a stored report keeps only the digest
  std::string marks;             // by index
  // Of the cases that failed in one of their earlier calls: which call that was.
  std::map<std::int64_t, int> earlier_calls;
};

}  // namespace opcert
