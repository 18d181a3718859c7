// What one call of a backend left behind, and the verdict on it.
#pragma once

#include <opcert/harness/execution/trial.h>
#include <opcert/harness/memory/workspace.h>

namespace opcert::detail {

struct Attempt {
  // A result of a `new` call.
  struct Delivery {
    bool made = false;          // the backend asked for it, was given it, or returned it
    std::optional<Array> copy;  // of memory that it returned
    Array poison;               // what that memory held before, if that is known
  };

  const Trial* trial = nullptr;
  int first_block = 0;  // of the trial's blocks in the workspace
  int first_extra = 0;  // blocks that the backend asked for during the call: [first, end)
  int end_extra = 0;

  int status = OPCERT_OK;  // as the backend gave it, which may be no opcert_status
  std::string message;
  std::vector<std::string> notes;
  std::vector<Delivery> deliveries;  // by result
  Outcome bad_result;                // the worst of what it asked for or returned
  bool request_denied = false;       // it got null for a senseless result
  std::string no_room;               // why it got null for a sensible request
  std::optional<Workspace::Caught> caught;
};

struct Verdict {
  Outcome outcome;
  bool reaches_far = false;  // it wrote beyond its guard bands, where a batch has other cases
};

using Blocks = std::span<const Block>;

// Judges the images after the read-back, and uses them up.
Verdict inspect(Attempt& attempt, Blocks blocks, Crew* crew = nullptr);

// The part of that which looks for stray accesses and changed inputs. With `untouched`, no backend
// has run, and the inputs that a call would overwrite are compared too.
Verdict inspect_memory(const Attempt& attempt, Blocks blocks, bool untouched, Crew* crew = nullptr);

}  // namespace opcert::detail
