#include <opcert/harness/judge/note.h>

#include <algorithm>
#include <array>

namespace opcert {
namespace {

// In the order of NoteKind.
constexpr auto note_prefixes = std::to_array<std::string_view>(
    {"", "path:", "triton:", "triton-tuning:", "call:", "dispatched", "ran:fallback", "ran:native",
     "ran:unknown", "threads:", "framework:"});

}  // namespace

void add_note(std::vector<Note>& notes, Note note) {
  if (std::ranges::find(notes, note) == notes.end()) notes.push_back(std::move(note));
}

std::string to_string(const Note& note) {
  return std::string(note_prefixes.at(static_cast<std::size_t>(note.kind))) + note.text;
}

Note parse_note(std::string_view text) {
  std::size_t kind = note_prefixes.size() - 1;
  while (!text.starts_with(note_prefixes.at(kind))) --kind;
  return {static_cast<NoteKind>(kind), std::string(text.substr(note_prefixes.at(kind).size()))};
}

}  // namespace opcert
