// The steps of a sweep and of a benchmark that a worker takes, and what it answers.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/reference/expected.h>
#include <opcert/specs/case.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace opcert::measure {

// Finds the ops that map each element of one tensor to one of the result. Answer: SweptOps.
struct FindSweptOps {
  DTypeSet dtypes;
  Attrs attrs;  // each is for the ops that have it
};
struct SweptOp {
  std::string op;
  Attrs attrs;
  DType dtype = f32;
  DType result = f32;
  std::uint32_t ranks = 0;  // a bit for each that the op takes
  std::string problem;      // why these attributes make no valid call
};
struct SweptOps {
  std::vector<SweptOp> list;
};

// What is known of a run of inputs. An input is its place in sweep::Patterns.
struct Segment {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::uint64_t digest = 0;  // of the results' bits
  double error = 0;          // the largest, in ulp; infinite for a wrong NaN or infinity
  std::int64_t worst = 0;    // the first input with that error,
  double got = 0;            // its result,
  double exact = 0;          // and the true one
  std::int64_t broken = 0;   // inputs whose result breaks the rule
  // The first of them with each kind of fault; the worst kind comes first.
  std::map<Kind, std::int64_t> witnesses;
  std::int64_t excused = 0;  // NaNs and infinities that the rule allows in place of the true result
  bool recalled = false;     // the results have the bits of one of Scan::cleared
};

// Runs and judges inputs from `begin` on, towards `end`. Answer: Scanned.
struct Scan {
  Case call;  // its one input has room for a piece
  Accuracy accuracy = Accuracy::strict;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  // Powers of two: no call and no segment crosses a multiple of its size.
  std::int64_t piece = 1;
  std::int64_t segment = 1;
  int threads = 1;
  double seconds = 1;            // no call is started after this long
  std::vector<Segment> cleared;  // in order: results that another backend gave, all right
};
struct Scanned {
  std::vector<Segment> segments;  // in order
  std::int64_t end = 0;           // the first input that was not judged
  Outcome stop;                   // unless passed, why the sweep cannot go on:
  std::int64_t stopped_at = 0;    // what the call that begins here gave
};

// Builds a valid case and warms it up; without one, a plain copy. Answer: Timed.
struct Mount {
  std::optional<Case> test;
  Accuracy accuracy = Accuracy::strict;
  int threads = 1;                       // that build and judge
  bool checks = false;                   // it judges a call before the warm-up
  std::optional<std::uint64_t> cleared;  // the digest of results that are known to be right
};
// Times calls of what is mounted. Answer: Timed.
struct Sample {
  std::int64_t calls = 1;
};
// Judges one more call of what is mounted, and frees it. Answer: Timed.
struct Dismount {};
struct Timed {
  Outcome outcome;
  double seconds = 0;                    // of all calls; after Mount, of the last warm-up
  std::int64_t bytes = 0;                // the least that a call reads and writes
  double operations = 0;                 // as the op counts them, if it does
  std::optional<std::uint64_t> cleared;  // after Dismount, the digest of the results that passed
};

using Job = std::variant<FindSweptOps, Scan, Mount, Sample, Dismount>;
using Result = std::variant<SweptOps, Scanned, Timed>;

}  // namespace opcert::measure
