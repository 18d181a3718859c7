#include <opcert/harness/certificate/grading.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

namespace opcert {
namespace {

// The ways for a case to earn nothing.
enum Miss : std::uint8_t { failed, known, unsupported, fallback, not_run, left_out, miss_count };
constexpr std::array<std::string_view, miss_count> miss_words{
    "failed", "known to fail", "unsupported", "by a fallback", "not run", "left out of the run"};

Miss miss_of(char letter) {
  switch (letter) {
    case mark::known: return known;
    case mark::unsupported: return unsupported;
    case mark::fallback: return fallback;
    case mark::not_run:
    case mark::missing: return not_run;
    case mark::left_out: return left_out;
    default: return failed;
  }
}

// What became of some cases.
struct Tally {
  std::int64_t passed = 0;
  std::array<std::int64_t, miss_count> misses{};
  std::string fault;  // the first
  Qualifiers qualifiers;

  bool has_failures() const { return misses[failed] + misses[known] > 0; }
  bool is_clean() const { return fault.empty() && misses == decltype(misses){}; }

  void add(const Tally& other) {
    passed += other.passed;
    for (std::size_t i = 0; i < misses.size(); ++i) misses[i] += other.misses[i];
    if (fault.empty()) fault = other.fault;
    qualifiers.insert(other.qualifiers.begin(), other.qualifiers.end());
  }

  std::string shortfall() const {
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < misses.size(); ++i) {
      if (misses[i] > 0) parts.push_back(strfmt("{} {}", misses[i], miss_words[i]));
    }
    return parts.empty() ? fault : join(parts, ", ");
  }
};

struct Entry {
  CaseClass cases;
  Tally tally;
  DTypeSet binds;  // the dtypes whose verdicts depend on it
};

bool is_within(const CaseClass& cases, Level level, std::uint8_t extensions) {
  return cases.level <= level && (cases.extensions & ~extensions) == 0;
}

// Those of `among` whose own cases, with these extensions at most, go wrong as the entry's do.
DTypeSet simply_wrong(const Entry& entry, DTypeSet among, std::uint8_t extensions,
                      const std::vector<Entry>& entries) {
  DTypeSet dtypes;
  for (const Entry& other : entries) {
    const bool alike =
        entry.tally.has_failures() ? other.tally.has_failures() : !other.tally.is_clean();
    if (alike && other.cases.earlier_dtypes.empty() && (other.cases.dtypes - among).empty() &&
        is_within(other.cases, entry.cases.level, extensions)) {
      dtypes = dtypes | other.cases.dtypes;
    }
  }
  return dtypes;
}

DTypeSet bound_dtypes(const Entry& entry, const std::vector<Entry>& entries) {
  const CaseClass& cases = entry.cases;
  // Few dtypes have large cases, and those stand for all.
  if (cases.needs(Extension::large)) return known_dtypes;
  const DTypeSet involved = cases.dtypes | cases.earlier_dtypes;
  if (entry.tally.is_clean()) return involved;

  // A call that follows one of another dtype shows a stale cache, which is a fault of both. But it
  // fails too if either dtype is simply wrong, and the other is not to pay for that.
  if (!cases.earlier_dtypes.empty()) {
    const DTypeSet at_fault = simply_wrong(entry, involved, cases.extensions, entries);
    return at_fault.empty() ? involved : at_fault;
  }
  // Each way to be invalid is tried in few cases per dtype, so a missing check costs them all.
  const bool lacks_a_check =
      cases.needs(Extension::errors) && entry.tally.has_failures() &&
      simply_wrong(entry, involved, cases.extensions & ~bit_of(Extension::errors), entries).empty();
  return lacks_a_check ? known_dtypes : involved;
}

std::vector<Entry> tally_classes(std::span<const ClassResults> classes) {
  std::vector<Entry> entries;
  entries.reserve(classes.size());
  for (const ClassResults& one : classes) {
    Tally tally{.fault = one.fault, .qualifiers = one.qualifiers};
    for (const auto& [letter, count] : one.marks) {
      (letter == mark::passed ? tally.passed : tally.misses[miss_of(letter)]) += count;
    }
    entries.push_back({one.cases, std::move(tally)});
  }
  for (Entry& entry : entries) entry.binds = bound_dtypes(entry, entries);
  return entries;
}

class ClassTable {
 public:
  ClassResults& of(CaseClass cases) {
    cases.dtype = CaseClass().dtype;
    const Key key(cases.level, cases.extensions, cases.dtypes.bits(), cases.earlier_dtypes.bits());
    return classes_.try_emplace(key, ClassResults{cases}).first->second;
  }

  void add_fault(const CaseClass& cases, const std::string& fault) {
    if (ClassResults& one = of(cases); one.fault.empty()) one.fault = fault;
  }

  std::vector<ClassResults> joined() && {
    std::vector<ClassResults> list;
    ClassTable clean;
    for (auto& [key, one] : classes_) {
      if (!one.fault.empty() || !one.qualifiers.empty() || one.marks.size() != 1 ||
          !one.marks.contains(mark::passed)) {
        list.push_back(std::move(one));
        continue;
      }
      ClassResults& sum = clean.of({.level = one.cases.level, .extensions = one.cases.extensions});
      sum.marks[mark::passed] += one.marks.at(mark::passed);
      // A pass after a call of another dtype earns neither of them anything.
      if (one.cases.earlier_dtypes.empty()) sum.cases.dtypes = sum.cases.dtypes | one.cases.dtypes;
    }
    for (auto& entry : clean.classes_) list.push_back(std::move(entry.second));
    return list;
  }

 private:
  using Key = std::tuple<Level, std::uint8_t, std::uint32_t, std::uint32_t>;
  std::map<Key, ClassResults> classes_;
};

// Grades one dtype.
class Grader {
 public:
  Grader(const std::vector<Entry>& entries, DType dtype) : entries_(entries), dtype_(dtype) {}

  Verdict grade(Profile profile) && {
    find_level();
    if (verdict_.level == Level::none) return std::move(verdict_);
    find_extensions(profile);
    verdict_.qualifiers = sum([&](const CaseClass& one) {
                            return is_within(one, verdict_.level, claimed_extensions());
                          }).qualifiers;
    return std::move(verdict_);
  }

 private:
  // The misses that bear on the dtype, and the passes that are its own.
  template <class Chosen>
  Tally sum(Chosen chosen) const {
    Tally total;
    for (const Entry& entry : entries_) {
      if (!entry.binds.contains(dtype_) || !chosen(entry.cases)) continue;
      Tally tally = entry.tally;
      if (!entry.cases.dtypes.contains(dtype_) || !entry.cases.earlier_dtypes.empty()) {
        tally.passed = 0;
      }
      total.add(tally);
    }
    return total;
  }

  std::uint8_t claimed_extensions() const {
    std::uint8_t claimed = 0;
    for (const Extension extension : verdict_.extensions) claimed |= bit_of(extension);
    return claimed;
  }

  void find_level() {
    for (const Level level : {Level::dense, Level::rows, Level::strided}) {
      const Tally tally =
          sum([&](const CaseClass& one) { return one.level == level && one.extensions == 0; });
      if (!tally.is_clean()) {
        verdict_.why_not_higher = strfmt("{}: {}", name(level), tally.shortfall());
        return;
      }
      if (tally.passed > 0) verdict_.level = level;
    }
    if (verdict_.level == Level::none) verdict_.why_not_higher = "no level has cases";
  }

  // Whether the cases that need this extension and no other earn it.
  bool earns_alone(Extension extension, Profile profile) {
    const auto up_to = [&](Level level) {
      return sum([&](const CaseClass& one) {
        return one.level <= level && one.extensions == bit_of(extension);
      });
    };
    const Tally tally = up_to(verdict_.level);
    if (!tally.is_clean()) {
      verdict_.withheld[extension] = tally.shortfall();
    } else if (tally.passed > 0) {
      return true;
    } else if (!tally.qualifiers.empty()) {
      verdict_.withheld[extension] = "outside the domain: " + *tally.qualifiers.begin();
    } else if (const Tally any = up_to(Level::strided); any.passed > 0 || !any.is_clean()) {
      verdict_.withheld[extension] = "no case at this level";
    } else if (extension == Extension::large && profile != Profile::full) {
      verdict_.withheld[extension] = "needs the full profile";
    }
    return false;
  }

  void find_extensions(Profile profile) {
    std::vector<Extension>& earned = verdict_.extensions;
    for (int i = 0; i < extension_count; ++i) {
      const auto extension = static_cast<Extension>(i);
      if (earns_alone(extension, profile)) earned.push_back(extension);
    }
    // A case that needs several of them costs them all. Pairs go first: once a pair is lost, a case
    // that needs it and a third lies outside the verdict, and the third is not to blame.
    for (int together = 2; together <= extension_count; ++together) {
      const std::uint8_t claimed = claimed_extensions();
      std::erase_if(earned, [&](Extension extension) {
        const Tally tally = sum([&](const CaseClass& one) {
          return one.needs(extension) && std::popcount(one.extensions) == together &&
                 is_within(one, verdict_.level, claimed);
        });
        if (tally.is_clean()) return false;
        verdict_.withheld[extension] = "with other extensions, " + tally.shortfall();
        return true;
      });
    }
  }

  const std::vector<Entry>& entries_;
  DType dtype_;
  Verdict verdict_;
};

}  // namespace

std::vector<ClassResults> sort_into_classes(const PlanResults& results,
                                            std::span<const FaultScope> faults) {
  const PlanSummary& plan = results.plan_summary;
  ClassTable table;
  for (std::size_t i = 0; i < plan.cases.size(); ++i) {
    ++table.of(plan.cases[i]).marks[i < results.marks.size() ? results.marks[i] : mark::missing];
  }
  for (const Exclusion& one : plan.exclusions) {
    if (one.qualifies) {
      table.of(one.cases).qualifiers.insert(one.why);
    } else {
      table.add_fault(one.cases, "outside the domain: " + one.why);
    }
  }
  for (const FaultScope& one : faults) table.add_fault(one.cases, one.text);
  return std::move(table).joined();
}

std::map<DType, Verdict> grade(std::span<const ClassResults> classes, DTypeSet dtypes,
                               Profile profile, Accuracy accuracy) {
  const std::vector<Entry> entries = tally_classes(classes);
  const bool has_cases =
      std::ranges::any_of(classes, [](const ClassResults& one) { return !one.marks.empty(); });
  std::map<DType, Verdict> verdicts;
  for (const DType dtype : dtypes.list()) {
    Verdict& verdict = verdicts[dtype] = Grader(entries, dtype).grade(profile);
    verdict.accuracy = accuracy;
    if (!has_cases) verdict.why_not_higher = "no case ran";
  }
  return verdicts;
}

}  // namespace opcert
