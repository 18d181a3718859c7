// What is right: the interface of an op's reference.
#pragma once

#include <opcert/reference/expected.h>
#include <opcert/specs/op_spec.h>
#include <opcert/specs/values.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace opcert {

// A valid call as the reference sees it: dense logical values, and never a stride.
struct Call {
  std::span<const Values> inputs;
  Attrs attrs;  // with defaults filled in
  std::span<const ResultSpec> results;
  std::vector<DType> stored;  // the dtype that each result ends up in: `out`'s, if there is one
  Accuracy accuracy = Accuracy::strict;
  OwnAccuracy own;  // expect_between and the pointwise ops allow for its error
};

// Row-major elements [begin, begin + count) of one result. Never empty.
struct Range {
  int result = 0;
  std::int64_t begin = 0;
  std::int64_t count = 0;
};

struct Violation {
  int result = 0;
  std::int64_t index = 0;
  std::string message;
};

struct Reference {
  std::string op;

  // A large result is asked for in ranges of about a million elements. After a failure, a range
  // may be asked for again.
  std::function<Expected(const Call&, const Range&)> expect;

  // Optional: ranges of a result start and end at multiples of this, so that rows stay whole.
  std::function<std::int64_t(const Call&, int result)> granule;

  // Optional: what no per-element rule can say, such as "indices are distinct". It gets whole
  // results that have passed `expect`.
  std::function<std::optional<Violation>(const Call&, std::span<const Array> results)> verify;
};

// The references of every built-in op.
std::vector<Reference> builtin_references();

}  // namespace opcert
