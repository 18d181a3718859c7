// The result of a whole run, as plain data.
#pragma once

#include <opcert/harness/backend.h>
#include <opcert/harness/ledger.h>
#include <opcert/harness/outcome.h>
#include <opcert/harness/triage.h>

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

// The failures with one op, kind and diagnosis.
struct Finding {
  Case smallest;
  Outcome outcome;
  Diagnosis diagnosis;
  bool reproduced = true;
  std::int64_t count = 0;
  Scope scope;                   // the diagnosis's, widened until it covers all `count` cases
  std::string first_case;        // the address or name of the first of them
  std::int64_t first_index = 0;  // how many cases of the op came before that one
  std::vector<std::string> operand_names;  // of `smallest`
  std::string backend_output;              // what the backend printed while it ran `smallest`
  std::string file;                        // relative to the report, once written
  std::string script;  // likewise, of a Python backend: a script that shows the fault
  // The kinds that its cases failed with, which known failures match. They differ from the
  // outcome's where triage found the fault to be unstable.
  std::set<Kind> case_kinds;
};

struct OpReport {
  Counts counts;
  std::map<DType, Counts> dtypes;
  std::string domain;  // in words
  std::int64_t feature_pairs = 0;
  std::map<std::string, std::int64_t> notes;    // Outcome::notes, counted
  std::map<std::string, std::int64_t> skipped;  // why cases were unsupported or not run, counted
};

struct Report {
  BackendInfo backend;
  std::vector<std::string> checks_not_made;
  bool complete = true;  // false after Ctrl-C, a time limit, or an op that was given up
  std::string incomplete_reason;
  double seconds = 0;
  std::map<std::string, OpReport> ops;
  std::vector<Finding> findings;         // worst first
  std::vector<std::int64_t> known_hits;  // cases matched, for each known failure

  std::map<std::string, Ledger> ledgers;  // by op, of a run of plans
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
