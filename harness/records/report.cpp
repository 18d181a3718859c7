#include <opcert/harness/records/report.h>

#include <algorithm>

namespace opcert {

void OpReport::add(const OpReport& part) {
  // A backend may word each refusal and each path differently.
  constexpr std::size_t most_names = 100;
  counts += part.counts;
  for (const auto& [dtype, of_dtype] : part.dtypes) dtypes[dtype] += of_dtype;
  for (const auto& [note, count] : part.notes) {
    const bool has_room = notes.size() < most_names || notes.contains(note) || note.text.empty();
    notes[has_room ? note : Note{.text = "others"}] += count;
  }
  for (const auto& [why, count] : part.skipped) {
    skipped[skipped.size() < most_names || skipped.contains(why) ? why : "others"] += count;
  }
  feature_pairs = std::max(feature_pairs, part.feature_pairs);
  judged += part.judged;
  excused += part.excused;
  lacking = lacking || part.lacking;
  cut_early = cut_early || part.cut_early;
}

}  // namespace opcert
