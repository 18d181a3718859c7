#include <opcert/harness/records/plan_results.h>

#include <algorithm>
#include <string_view>

namespace opcert::mark {
namespace {

// In the order of Kind. Stored reports hold these letters, so each keeps its kind for good.
constexpr std::string_view failures = "CHWRMAEQUSDOVFIZN";
static_assert(failures.size() == static_cast<std::size_t>(Kind::accepted_invalid) + 1);

}  // namespace

char of(Kind kind) { return failures[static_cast<std::size_t>(kind)]; }

char of(const Outcome& outcome) {
  switch (outcome.status) {
    case Status::failed: return of(outcome.kind);
    case Status::unsupported: return unsupported;
    case Status::not_run: return not_run;
    case Status::passed: break;
  }
  return std::ranges::count(outcome.notes, NoteKind::fallback, &Note::kind) > 0 ? fallback : passed;
}

std::optional<Kind> kind_of(char mark) {
  if (mark < 'A' || mark > 'Z') return std::nullopt;
  const std::size_t at = failures.find(mark);
  return at == std::string_view::npos ? std::nullopt : std::optional(static_cast<Kind>(at));
}

}  // namespace opcert::mark
