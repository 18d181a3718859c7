// What is known of a call beside its outcome. A report counts notes per op.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// opcert/_native.py mirrors it.
enum class NoteKind : std::uint8_t {
  allowance,      // the reference admitted the result by this exception, such as "overflow"
  path,           // a path that the kernel says it took
  triton_config,  // the configuration that an autotuned kernel was given
  triton_tuning,  // the same, after the benchmark run of a first call
  spelling,       // how a Python function was called, where that is not the usual way
  // These have no text.
  dispatched,      // through PyTorch's own op, for which the backend has registered a kernel
  fallback,        // PyTorch's own kernel or the CPU did the work
  native,          // the backend's own code did
  unknown_origin,  // it is not known whose code did
  // How many threads OpenMP gave the call, if the process has a runtime of it.
  threads,
  framework,  // the library whose arrays a Python function took, unless that is PyTorch
};

struct Note {
  NoteKind kind = NoteKind::allowance;
  std::string text;

  std::strong_ordering operator<=>(const Note&) const = default;
};

// Unless it is there already.
void add_note(std::vector<Note>& notes, Note note);

// As reports store it: "path:tiled", "ran:fallback".
std::string to_string(const Note& note);
Note parse_note(std::string_view text);

}  // namespace opcert
