// --probe-outside: calls that lie outside the backend's domain, and what counts as a fault there.
#pragma once

#include <opcert/harness/judge/outcome.h>

#include <string>

namespace opcert::workers {

// A backend may turn such a call down in any way that its caller notices, by dying even. That makes
// the case unsupported, while a wrong result or damaged memory stays a failure.
inline Outcome judged_outside(Outcome outcome, const std::string& why_outside) {
  if (!outcome.failed()) return outcome;
  const std::string outside = "outside the domain: " + why_outside;
  if (outcome.kind == Kind::refused_valid || outcome.kind == Kind::crash) {
    return {.status = Status::unsupported, .message = outside};
  }
  if (!outcome.message.starts_with(outside)) {
    outcome.message = outcome.message.empty() ? outside : outside + '\n' + outcome.message;
  }
  return outcome;
}

}  // namespace opcert::workers
