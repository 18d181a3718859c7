// A failure that a project knows of and accepts for now.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/specs/traits/traits.h>

#include <algorithm>
#include <string>
#include <vector>

namespace opcert {

struct KnownFailure {
  std::string op;
  std::vector<Kind> kinds;  // empty for any
  Scope scope;
  std::string reason;
  bool flaky = false;  // no error if it matches nothing
  std::string place;   // "known.toml:12", for messages
  bool skip = false;   // its cases are not run
  // If not empty, the failure is this backend's. Another inherits it only in those cases that this
  // one fails in the same way.
  std::string backend;
  std::string saved_case;  // the text of a case file with a call that fails so; may be empty

  // Each case that hangs would cost a timeout.
  bool is_skipped() const { return skip || kinds == std::vector{Kind::hang}; }

  bool matches(const std::string& case_op, Kind kind, const Traits& traits) const {
    return op == case_op && (kinds.empty() || std::ranges::count(kinds, kind) > 0) &&
           scope.covers(traits);
  }
};

}  // namespace opcert
