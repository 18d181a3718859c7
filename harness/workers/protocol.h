// What the parent and a worker say to each other. The parent asks, and the worker replies once.
// An op is its position in the worker's catalogue.
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/measure/jobs.h>
#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>
#include <opcert/harness/triage/finding.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace opcert::workers {

enum class Source : std::uint8_t { plan, fuzz, replay };

// The first request of every life. Reply: Loaded.
struct Setup {
  std::string backend;
  Accuracy accuracy = Accuracy::strict;
  std::map<std::string, Accuracy> op_accuracy;
  Source source = Source::plan;
  Profile profile = Profile::standard;
  bool small = false;
  std::uint64_t seed = 0;
  DTypeSet dtypes = known_dtypes;
  bool probe_outside = false;
  std::vector<KnownFailure> skipped;  // known failures whose cases are not run
};
struct Loaded {
  BackendSummary summary;
  std::vector<std::string> checks_not_made;
  // If the backend works on the first visible GPU: that one and all of its model, as
  // CUDA_VISIBLE_DEVICES names them.
  std::vector<std::string> gpus;
};

// How many threads the worker may use from now on; at first, one. Reply: Checked.
struct Share {
  int threads = 1;
  std::vector<int> ops;  // that are this worker's alone, so that it may plan them ahead

  bool operator==(const Share&) const = default;
};

// Validates what the user wrote against the catalogue. Reply: Checked.
struct Check {
  std::vector<KnownFailure> known;
  std::vector<Case> cases;
  std::vector<std::string> places;
};
struct Checked {};

// Makes an op's plan. Reply: Prepared.
struct Prepare {
  int op = 0;
  bool for_verdicts = false;           // with a summary that they can be made from
  std::vector<std::string> addresses;  // without the op's name; if any, `indices` has these alone
  bool examples = false;               // only a listed op's examples are wanted
};
struct Prepared {
  std::vector<std::int64_t> indices;  // of the cases that have one of the chosen dtypes
  std::int64_t first_large = 0;
  std::int64_t single_features = 0;  // see Plan
  std::int64_t feature_pairs = 0;
  std::int64_t first_probe = 0;  // from here to `first_large`, cases lie outside the domain
  PlanSummary plan_summary;
  std::vector<Case> cases;  // of a listed op, by index
  bool defers = false;      // its plan may show a statistical failure's fault in a smaller call
};

// Reply: Results or Lost.
struct Batch {
  int op = 0;
  std::vector<std::int64_t> indices;
  std::vector<Case> cases;  // one per index, unless the plan or the fuzzer makes them
  // By index: those that failed before the run was resumed, and so cannot pass now.
  std::map<std::int64_t, Kind> failed_before;
};
// Runs nothing, but reports a case with this outcome, as when an earlier process died of it.
// Several cases count as the last one, with the others as its earlier calls. Reply: Results.
struct Describe {
  Batch batch;
  Outcome outcome;
};
struct Results {
  OpReport tally;  // of all but the failures
  std::vector<detail::Failure> failures;
  std::string marks;               // one per index of the batch
  std::vector<std::string> files;  // of code that the process has loaded since its last reply
  Batch stand_ins;                 // to be run in place of these cases, which are not counted here
};
// The device is of no more use to this process. The status page has the suspects.
struct Lost {
  Outcome outcome;
};

// Has what these cases need compiled, by so many processes. The batch may be empty. The process is
// then of no use for any other request. Reply: Rehearsed or Lost.
struct Rehearse {
  Batch batch;
  std::int64_t ordered = 0;  // cases from this index on may wait for later, cheaper ones
  int processes = 1;
};
struct CasePlace {
  int op = 0;
  std::int64_t index = 0;
};
struct Rehearsed {
  std::vector<CasePlace> ready;  // of this batch and earlier ones; each comes once
};

// What a probe gave, and the state of triage's two clocks after it.
struct Answer {
  Outcome outcome;
  bool shrink_expired = false;
  bool expired = false;
};
// Reply: Probed for each probe past those in `answers`, to which the parent sends the Answer; in
// the end Triaged, WantsFresh or Lost.
struct TriageJob {
  int op = 0;
  Case failing;
  Outcome outcome;
  std::vector<detail::Span> history;
  std::vector<Case> replayed_history;
  std::vector<KnownFailure> known;
  std::vector<Answer> answers;
};
struct Probed {
  Outcome outcome;
};
struct WantsFresh {};
struct Triaged {
  Triage triage;
  std::vector<std::string> operand_names;
  std::int64_t probe = -1;  // the last one that ran the smallest case and failed
};

// The reply to any request that ends in an Error.
struct Refusal {
  std::string message;
};

// The reply to a step of a sweep or a benchmark is its measure::Result, or Lost.
using Request = std::variant<Setup, Check, Prepare, Batch, Describe, TriageJob, Answer,
                             measure::Job, Share, Rehearse>;
using Reply = std::variant<Refusal, Loaded, Checked, Prepared, Results, Lost, Probed, WantsFresh,
                           Triaged, measure::Result, Rehearsed>;

std::string encode(const Request& request);
std::string encode(const Reply& reply);
// Nothing if the bytes are no such message.
std::optional<Request> decode_request(std::string_view bytes);
std::optional<Reply> decode_reply(std::string_view bytes);

// The same for equal cases, whatever their names.
std::size_t digest(Case test);

}  // namespace opcert::workers
