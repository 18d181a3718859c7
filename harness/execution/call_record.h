// What one call of a backend left behind, and the outcome on it.
#pragma once

#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/memory/workspace.h>

namespace opcert::detail {

struct CallRecord {
  // A result of a `new` call.
  struct Delivery {
    bool made = false;          // the backend asked for it, was given it, or returned it
    std::optional<Array> copy;  // of memory that it returned
    Array poison;               // what that memory held before, if that is known
  };

  const PreparedCase* prepared = nullptr;
  int first_block = 0;  // of the prepared case's blocks in the workspace
  int first_extra = 0;  // blocks that the backend asked for during the call: [first, end)
  int end_extra = 0;

  int status = OPCERT_OK;  // as the backend gave it, which may be no opcert_status
  std::string message;
  std::vector<Note> notes;
  std::vector<Delivery> deliveries;  // by result
  Outcome bad_result;                // the worst of what it asked for or returned
  bool request_denied = false;       // it got null for a senseless result
  std::string no_room;               // why it got null for a sensible request
  std::optional<Workspace::Caught> caught;
};

struct CallOutcome {
  Outcome outcome;
  bool reaches_far = false;  // it wrote beyond its guard bands, where a batch has other cases
};

using Blocks = std::span<const Block>;

// What the backend's answer earns, given the call's validity. No element is looked at.
Outcome judge_status(const CallRecord& record);

// Judges the images after the read-back, and uses them up.
CallOutcome inspect(CallRecord& record, Blocks blocks, ThreadPool* pool = nullptr);

// The part of that which looks for stray accesses and changed inputs. With `untouched`, no backend
// has run, and the inputs that a call would overwrite are compared too.
CallOutcome inspect_memory(const CallRecord& record, Blocks blocks, bool untouched,
                           ThreadPool* pool = nullptr);

}  // namespace opcert::detail
