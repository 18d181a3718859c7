// The result of a whole run, as plain data.
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/judge/outcome.h>
#include <opcert/harness/records/plan_results.h>
#include <opcert/harness/triage/finding.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace opcert {

struct Counts {
  std::int64_t passed = 0;
  std::int64_t failed = 0;
  std::int64_t known = 0;
  std::int64_t unsupported = 0;
  std::int64_t not_run = 0;

  std::int64_t ran() const { return passed + failed + known; }
  std::int64_t total() const { return ran() + unsupported + not_run; }
  Counts& operator+=(const Counts& other) {
    passed += other.passed;
    failed += other.failed;
    known += other.known;
    unsupported += other.unsupported;
    not_run += other.not_run;
    return *this;
  }
  bool operator==(const Counts&) const = default;
};

struct OpReport {
  Counts counts;
  std::map<DType, Counts> dtypes;
  std::string domain;  // in words
  std::int64_t feature_pairs = 0;
  std::map<Note, std::int64_t> notes;
  std::map<std::string, std::int64_t> skipped;  // why cases were unsupported or not run, counted

  // The evidence that a pass needs.
  std::int64_t judged = 0;   // valid calls that failed, or whose elements were judged
  std::int64_t excused = 0;  // cases that a known failure keeps from running
  bool lacking = false;      // the backend does not have the op
  bool cut_early = false;    // the run ended before each of its features had been tried alone

  bool has(NoteKind kind) const { return notes.contains({kind}); }
  // Takes in more cases of the same op.
  void add(const OpReport& part);
};

struct Report {
  BackendInfo backend;
  std::vector<std::string> checks_not_made;
  bool complete = true;  // false after Ctrl-C, a time limit, or an op that was given up
  std::string incomplete_reason;
  bool out_of_time = false;  // the time limit is the only reason
  double seconds = 0;
  std::string date;       // "2026-12-31", in UTC; empty if it is not known
  std::string processor;  // of the host; of several, with "; " between them
  std::map<std::string, OpReport> ops;
  std::vector<Finding> findings;         // worst first
  std::vector<std::int64_t> known_hits;  // cases matched, for each known failure
  // The known failures, by position, that a saved case shows to fail still.
  std::set<std::size_t> known_by_saved_case;
  std::vector<std::string> passed_saved;  // the places of those in RunOptions::saved that passed

  std::map<std::string, PlanResults> plan_results;  // by op, of a run of plans
  // Of a shard: what each triage gave, before those of one fault were joined into a finding. With
  // these, merging can sort all shards' failures as one run does.
  std::vector<Finding> triages;

  Counts counts() const {
    Counts sum;
    for (const auto& entry : ops) sum += entry.second.counts;
    return sum;
  }
};

}  // namespace opcert
