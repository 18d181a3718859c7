// A finding in the making, with enough about its cases to tell whether another finding explains
// them.
#pragma once

#include <utility>

#include <opcert/harness/triage/finding.h>

namespace opcert::detail {

class Group {
 public:
  // Without cases yet.
  explicit Group(Finding finding) : finding_(std::move(finding)) {}

  void add(const Failure& failure);
  // Takes over the other's cases, and keeps its own smallest case and diagnosis.
  void absorb(const Group& other);

  // Whether the other, of the same op, is this fault again.
  bool explains(const Group& other) const;

  const Finding& finding() const { return finding_; }

 private:
  void include(const Traits& traits);
  void note_case(std::int64_t index, const std::string& name);
  bool lies_in(const Scope& scope) const;

  Finding finding_;
  DTypeSet dtypes_;
  // The features that all its cases have, and the two ends of each measure.
  Traits least_;
  Traits most_;
};

}  // namespace opcert::detail
