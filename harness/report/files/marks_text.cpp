#include <opcert/harness/report/files/marks_text.h>

#include <opcert/specs/strfmt.h>

#include <charconv>

namespace opcert {
namespace {

template <class Visit>
void for_each_run_of_marks(std::string_view text, Visit visit) {
  for (const char* at = text.data(); at != text.data() + text.size(); ++at) {
    std::uint32_t count = 1;
    at = std::from_chars(at, text.data() + text.size(), count).ptr;
    if (at == text.data() + text.size()) throw Error("it ends in a number");
    if (describe_mark(*at).empty()) throw Error(strfmt("\"{}\" is no result of a case", *at));
    visit(*at, count);
  }
}

}  // namespace

std::string format_marks(std::string_view marks, const PlanWork& work) {
  std::string text;
  for (std::size_t at = work.shard; at < marks.size();) {
    const char letter = marks[at];
    std::int64_t count = 0;
    for (; at < marks.size() && marks[at] == letter; at += work.shards) ++count;
    if (count > 1) text += std::to_string(count);
    text += letter;
  }
  return text;
}

std::string parse_marks(std::string_view text, const PlanWork& work, std::int64_t size) {
  std::string marks(size, mark::left_out);
  std::int64_t index = work.shard;
  for_each_run_of_marks(text, [&](char letter, std::uint32_t count) {
    for (; count > 0; --count, index += work.shards) {
      if (index >= size) throw Error(strfmt("it has more results than the {} cases", size));
      marks[index] = letter;
    }
  });
  // What the text lacks was dropped, and is not to pass for filtered out.
  for (; index < size; index += work.shards) marks[index] = mark::missing;
  return marks;
}

std::string format_mark_counts(const std::map<char, std::int64_t>& counts) {
  std::string text;
  for (const auto& [letter, count] : counts) text += strfmt("{}{}", count, letter);
  return text;
}

std::map<char, std::int64_t> parse_mark_counts(std::string_view text) {
  std::map<char, std::int64_t> counts;
  for_each_run_of_marks(text, [&](char letter, std::uint32_t count) { counts[letter] += count; });
  return counts;
}

std::string describe_mark(char letter) {
  switch (letter) {
    case mark::passed: return "passed";
    case mark::fallback: return "passed by a fallback";
    case mark::known: return "known to fail";
    case mark::unsupported: return "unsupported";
    case mark::not_run: return "not run";
    case mark::missing: return "without a result";
    case mark::left_out: return "left out";
    default: break;
  }
  const std::optional<Kind> kind = mark::kind_of(letter);
  return kind ? strfmt("failed with {}", name(*kind)) : "";
}

void count_mark(Counts& counts, char letter) {
  switch (letter) {
    case mark::passed:
    case mark::fallback: ++counts.passed; break;
    case mark::known: ++counts.known; break;
    case mark::unsupported: ++counts.unsupported; break;
    case mark::not_run:
    case mark::missing: ++counts.not_run; break;
    case mark::left_out: break;
    default: ++counts.failed;
  }
}

}  // namespace opcert
