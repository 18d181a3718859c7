#include <opcert/harness/stored/diff.h>

#include <opcert/harness/report/files/marks_text.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/fingerprint.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <tuple>

namespace opcert {
namespace {

template <class Map>
const typename Map::mapped_type* find_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

// The lower, the better. A case that was left out has no rank.
int rank_of(char letter) {
  if (letter == mark::passed) return 0;
  return letter == mark::fallback ? 1 : 2;
}

bool is_failure(char letter) { return letter == mark::known || mark::kind_of(letter).has_value(); }

std::string words_for(char letter) {
  return mark::kind_of(letter) ? "failed" : describe_mark(letter);
}

// Of the cases' kinds, which are in order of severity.
Kind gravest_kind(const Finding& finding) {
  return finding.case_kinds.empty() ? finding.outcome.kind : *finding.case_kinds.begin();
}

// Of other cases, so the earlier count is scaled to their number, and chance is allowed for.
bool has_grown(std::int64_t earlier, const Counts& from, std::int64_t later, const Counts& to) {
  if (later == 0 || earlier == 0 || to.passed == 0) return later > 0;
  const auto total = static_cast<double>(to.total());
  const double expected = static_cast<double>(earlier) * total / static_cast<double>(from.total());
  return static_cast<double>(later) - expected > 10 + std::min(expected, 0.1 * total);
}

// Releases word a diagnosis in different ways.
bool has_one_trigger(const Finding& a, const Finding& b) {
  if (without_only(a.diagnosis.text) == without_only(b.diagnosis.text)) return true;
  if (!a.smallest.inputs.empty() && fingerprint(a.smallest) == fingerprint(b.smallest)) return true;
  const std::vector<std::string> marked = marked_conditions(a.diagnosis);
  return !marked.empty() && marked == marked_conditions(b.diagnosis) &&
         !(a.diagnosis.scope.dtypes & b.diagnosis.scope.dtypes).empty();
}

class Differ {
 public:
  Differ(const RunRecord& before, const RunRecord& after)
      : before_(before),
        after_(after),
        plan_before_(std::get_if<PlanWork>(&before.options.work)),
        plan_after_(std::get_if<PlanWork>(&after.options.work)) {}

  std::vector<Change> run() && {
    compare_findings();
    compare_verdicts();
    for (const auto& [op, result] : before_.report.ops) compare_cases(op, result);
    if (!by_counts_.empty()) {
      add("note", strfmt("the cases of {} differ, so only counts were compared: {}",
                         counted(std::ssize(by_counts_), "op"), join(by_counts_, ", ")));
    }
    if (!left_out_.empty()) {
      add("note", strfmt("the second run left out {}: {}", counted(std::ssize(left_out_), "op"),
                         join(left_out_, ", ")));
    }
    return std::move(changes_);
  }

 private:
  void add(std::string label, std::string text, bool regression = false) {
    changes_.push_back({std::move(label), std::move(text), regression});
  }

  // Whether an address means the same case in both. Each profile is a prefix of the next.
  bool has_same_cases(const std::string& op) const {
    const PlanResults* first = find_in(before_.report.plan_results, op);
    const PlanResults* second = find_in(after_.report.plan_results, op);
    if (first == nullptr || second == nullptr || first->marks.empty() || second->marks.empty() ||
        before_.options.probe_outside || after_.options.probe_outside) {
      return false;
    }
    if (plan_before_->profile == plan_after_->profile) {
      return first->plan_summary.digest == second->plan_summary.digest;
    }
    return before_.options.seed == after_.options.seed && first->domain == second->domain &&
           before_.options.dtypes == after_.options.dtypes &&
           before_.certificate.suite_version == after_.certificate.suite_version;
  }

  // What became of a finding's first case in the other report.
  std::optional<char> fate(const Finding& finding, const RunRecord& other) const {
    if (finding.saved || !has_same_cases(finding.smallest.op)) return std::nullopt;
    const std::string& marks = other.report.plan_results.at(finding.smallest.op).marks;
    return finding.first_index < std::ssize(marks) ? marks[finding.first_index] : mark::left_out;
  }

  // Shrinking has a time limit, so one fault may get other words in another run.
  bool is_in(const Finding& finding, const RunRecord& other) const {
    const std::optional<Kind> kind = mark::kind_of(fate(finding, other).value_or(mark::left_out));
    if (kind && finding.case_kinds.contains(*kind)) return true;
    return std::ranges::any_of(other.report.findings, [&](const Finding& one) {
      return one.smallest.op == finding.smallest.op && one.outcome.kind == finding.outcome.kind &&
             has_one_trigger(one, finding);
    });
  }

  // Whether a failure of the second run may be one that the first accepted. A report does not keep
  // the kinds of its known cases, but its entries limit them. An entry that the second run has too
  // does not cover the failure, or it would be known there.
  bool was_accepted(const std::string& op, Kind kind, DTypeSet dtypes) const {
    const auto admits = [&](const KnownFailure& known) {
      return known.op == op && (known.kinds.empty() || std::ranges::count(known.kinds, kind) > 0);
    };
    for (std::size_t i = 0; i < before_.options.known.size(); ++i) {
      const KnownFailure& known = before_.options.known[i];
      if (before_.report.known_hits[i] == 0 || !admits(known)) continue;
      DTypeSet dropped = known.scope.dtypes & dtypes;
      for (const KnownFailure& kept : after_.options.known) {
        if (admits(kept) && kept.scope.conditions == known.scope.conditions)
          dropped = dropped - kept.scope.dtypes;
      }
      if (!dropped.empty()) return true;
    }
    return false;
  }

  // Of a finding of the second report. Its first case may be an old, mild failure that a new fault
  // has taken in.
  bool is_old(const Finding& finding) const {
    const std::string& op = finding.smallest.op;
    const Kind gravest = gravest_kind(finding);
    const bool was_known = fate(finding, before_) == mark::known;
    if (was_known && was_accepted(op, gravest, finding.scope.dtypes)) return true;
    const Kind first =
        mark::kind_of(fate(finding, after_).value_or(mark::left_out)).value_or(gravest);
    if (!is_in(finding, before_) && !(was_known && was_accepted(op, first, finding.scope.dtypes)))
      return false;
    const auto is_as_grave = [&](const Finding& one) {
      return one.smallest.op == op && (one.outcome.kind == finding.outcome.kind ||
                                       severity(gravest_kind(one)) <= severity(gravest));
    };
    return std::ranges::any_of(before_.report.findings, is_as_grave) ||
           was_accepted(op, gravest, finding.scope.dtypes);
  }

  // Whether a case that failed in both runs now shows a fault that it cannot have had before.
  bool fails_worse(const std::string& op, char from, char to) const {
    const std::optional<Kind> kind = mark::kind_of(to);
    if (!kind) return false;
    if (from == mark::known) {
      DTypeSet dtypes;
      for (const Finding& one : after_.report.findings) {
        if (one.smallest.op == op && one.case_kinds.contains(*kind))
          dtypes = dtypes | one.scope.dtypes;
      }
      return !was_accepted(op, *kind, dtypes);
    }
    const std::optional<Kind> earlier = mark::kind_of(from);
    if (!earlier || severity(*kind) >= severity(*earlier)) return false;
    // One fault may show as either kind by chance.
    return std::ranges::none_of(before_.report.findings, [&](const Finding& one) {
      const bool garbage =
          one.outcome.kind == Kind::unstable && severity(*kind) != Severity::memory;
      return one.smallest.op == op && one.case_kinds.contains(*earlier) &&
             (garbage || one.case_kinds.contains(*kind));
    });
  }

  // Of a finding that the second report lacks.
  std::string label_of_gone(const Finding& finding) const {
    if (const std::optional<char> letter = fate(finding, after_)) {
      if (*letter == mark::known) return "now known";
      if (is_failure(*letter)) return "changed";
      return rank_of(*letter) < 2 ? "fixed" : "not tried";
    }
    const bool accepted = std::ranges::any_of(after_.options.known, [&](const KnownFailure& known) {
      return known.op == finding.smallest.op &&
             !(known.scope.dtypes & finding.scope.dtypes).empty();
    });
    Counts counts;
    if (const OpReport* result = find_in(after_.report.ops, finding.smallest.op)) {
      for (const auto& [dtype, of_dtype] : result->dtypes) {
        if (finding.scope.dtypes.contains(dtype)) counts += of_dtype;
      }
    }
    // That other cases passed says nothing of this one.
    return accepted && counts.known > 0 ? "now known" : "not tried";
  }

  void compare_findings() {
    const auto words = [](const Finding& finding) {
      return strfmt("{}  {}  ({})   {}", finding.smallest.op, name(finding.outcome.kind),
                    counted(finding.count, "case"), finding.diagnosis.text);
    };
    for (const Finding& finding : after_.report.findings) {
      if (!is_old(finding)) add("new", words(finding), true);
    }
    for (const Finding& finding : before_.report.findings) {
      if (!is_in(finding, after_)) add(label_of_gone(finding), words(finding));
    }
    for (const Finding& finding : after_.report.findings) {
      if (is_old(finding)) add("remaining", words(finding));
    }
  }

  bool was_asked_for(const std::string& op) const {
    const std::vector<std::string>& ops = after_.options.ops;
    return plan_after_ != nullptr && plan_after_->addresses.empty() &&
           (ops.empty() || std::ranges::count(ops, op) > 0);
  }

  // A narrower run cannot earn these, whatever the backend does.
  bool is_out_of_reach(Extension extension, const std::string& op) const {
    const bool fewer_dtypes = !(before_.options.dtypes - after_.options.dtypes).empty();
    if (extension == Extension::promotion || extension == Extension::errors) return fewer_dtypes;
    if (extension != Extension::large) return false;
    const PlanResults* results = find_in(after_.report.plan_results, op);
    return fewer_dtypes || plan_after_ == nullptr || plan_after_->profile < Profile::full ||
           (results != nullptr && results->marks.ends_with(mark::left_out));
  }

  // Whether the second backend takes fewer calls of the op, or promises less of them.
  bool has_narrowed(const std::string& op) const {
    const PlanResults* was = find_in(before_.report.plan_results, op);
    const PlanResults* is = find_in(after_.report.plan_results, op);
    if (was == nullptr || is == nullptr || !was->domain) return false;
    return !is->domain ||
           to_string(intersect(*was->domain, *is->domain)) != to_string(*was->domain);
  }

  bool is_worse(const Verdict& from, const Verdict& to, const std::string& op) const {
    if (from.level == Level::none) return false;
    if (to.level < from.level || to.accuracy > from.accuracy) return true;
    if (!std::ranges::includes(from.qualifiers, to.qualifiers) && has_narrowed(op)) return true;
    // At a higher level an extension has more cases, so to lack it there is no loss.
    return to.level == from.level && std::ranges::any_of(from.extensions, [&](Extension one) {
             return std::ranges::count(to.extensions, one) == 0 && !is_out_of_reach(one, op);
           });
  }

  void compare_verdicts_of(const std::string& op) {
    const auto verdict_in = [&](const RunRecord& record, DType dtype) {
      const auto* of_op = find_in(record.certificate.verdicts, op);
      const Verdict* verdict = of_op == nullptr ? nullptr : find_in(*of_op, dtype);
      return verdict == nullptr ? Verdict{} : *verdict;
    };
    std::map<std::tuple<std::string, std::string, bool>, std::vector<std::string>> dtypes;
    for (const DType dtype : after_.options.dtypes.list()) {
      const Verdict from = verdict_in(before_, dtype);
      const Verdict to = verdict_in(after_, dtype);
      if (describe(from) == describe(to)) continue;
      dtypes[{describe(from), describe(to), is_worse(from, to, op)}].emplace_back(name(dtype));
    }
    for (const auto& [change, names] : dtypes) {
      const auto& [from, to, worse] = change;
      add("verdict", strfmt("{} {}: {} -> {}", op, join(names, " "), from, to), worse);
    }
  }

  void compare_verdicts() {
    const Verdicts& first = before_.certificate.verdicts;
    const Verdicts& second = after_.certificate.verdicts;
    if (first.empty() != second.empty()) {
      const Certificate& without = (first.empty() ? before_ : after_).certificate;
      add("note", strfmt("the {} report has no verdicts: {}", first.empty() ? "first" : "second",
                         without.why_no_verdicts));
    }
    if (first.empty() || second.empty()) return;
    for (const auto& entry : first) {
      if (was_asked_for(entry.first)) compare_verdicts_of(entry.first);
    }
    for (const auto& entry : second) {
      if (!first.contains(entry.first)) compare_verdicts_of(entry.first);
    }
  }

  void compare_marks(const std::string& op) {
    const std::string& first = before_.report.plan_results.at(op).marks;
    const std::string& second = after_.report.plan_results.at(op).marks;
    struct Moved {
      std::int64_t count = 0;
      std::size_t first = 0;
      bool worse = false;
    };
    std::map<std::pair<std::string, std::string>, Moved> moves;
    for (std::size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
      const char from = first[i];
      const char to = second[i];
      if (from == to || from == mark::left_out || to == mark::left_out) continue;
      const bool graver = fails_worse(op, from, to);
      const auto words = graver ? describe_mark : words_for;
      if (words(from) == words(to)) continue;
      const Moved move{.first = i, .worse = graver || rank_of(to) > rank_of(from)};
      ++moves.try_emplace({words(from), words(to)}, move).first->second.count;
    }
    for (const auto& [words, move] : moves) {
      add("cases",
          strfmt("{}: {} {} -> {}, from {}", op, grouped(move.count), words.first, words.second,
                 address_at(op, move.first, after_.certificate.suite_version)),
          move.worse);
    }
  }

  void compare_counts(const std::string& op, const OpReport& first, const OpReport& second) {
    by_counts_.push_back(op);
    const PlanResults* was = find_in(before_.report.plan_results, op);
    const PlanResults* is = find_in(after_.report.plan_results, op);
    if (was != nullptr && is != nullptr && was->domain) {
      if (has_narrowed(op) || is->marks.empty()) {
        add("cases",
            is->marks.empty() && is->domain
                ? op + ": passed -> not run"
                : strfmt(R"({}: passed -> unsupported, as its domain went from "{}" to "{}")", op,
                         first.domain, second.domain),
            true);
        return;
      }
    }
    constexpr auto kinds = std::to_array<std::pair<const char*, std::int64_t Counts::*>>(
        {{"failed", &Counts::failed},
         {"known to fail", &Counts::known},
         {"unsupported", &Counts::unsupported},
         {"not run", &Counts::not_run}});
    for (const auto& [dtype, from] : first.dtypes) {
      const Counts* to = find_in(second.dtypes, dtype);
      if (to == nullptr || from.passed == 0) continue;
      for (const auto& [words, member] : kinds) {
        const bool of_failures = member == &Counts::failed || member == &Counts::known;
        const std::int64_t earlier = of_failures ? from.failed + from.known : from.*member;
        if (!has_grown(earlier, from, to->*member, *to)) continue;
        add("cases",
            strfmt("{} {}: passed -> {} ({})", op, name(dtype), words, grouped(to->*member)), true);
      }
    }
    if (!first.has(NoteKind::fallback) && second.has(NoteKind::fallback)) {
      add("cases", op + ": passed -> passed by a fallback", true);
    }
  }

  void compare_cases(const std::string& op, const OpReport& first) {
    const OpReport* second = find_in(after_.report.ops, op);
    if (second == nullptr && !was_asked_for(op)) {
      left_out_.push_back(op);
    } else if (second == nullptr) {
      if (first.counts.passed == 0) return;
      add("cases",
          strfmt("{}: {} passed -> {}", op, grouped(first.counts.passed),
                 after_.report.ops.empty() ? "not run" : "unsupported, as the op is gone"),
          true);
    } else if (has_same_cases(op)) {
      if (has_narrowed(op) && after_.certificate.verdicts.empty()) {
        add("cases",
            strfmt(R"({}: its domain went from "{}" to "{}")", op, first.domain, second->domain),
            true);
      }
      compare_marks(op);
    } else if (first.counts.passed > 0) {
      compare_counts(op, first, *second);
    }
  }

  const RunRecord& before_;
  const RunRecord& after_;
  const PlanWork* plan_before_;
  const PlanWork* plan_after_;
  std::vector<Change> changes_;
  std::vector<std::string> by_counts_;
  std::vector<std::string> left_out_;
};

}  // namespace

std::vector<Change> diff_reports(const RunRecord& before, const RunRecord& after) {
  return Differ(before, after).run();
}

}  // namespace opcert
