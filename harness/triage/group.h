// A finding in the making, with enough about its cases to tell whether another finding explains
// them.
#pragma once

#include <utility>

#include <opcert/harness/triage/finding.h>

namespace opcert::detail {

// What some cases have in common.
class Hull {
 public:
  void include(const Traits& traits);
  void include(const Hull& other);

  bool empty() const { return dtypes_.empty(); }
  DTypeSet dtypes() const { return dtypes_; }
  bool all_meet(const std::string& condition) const;
  bool lies_in(const Scope& scope) const;
  // It names what is not plain in all of them, and how large they are.
  Scope scope() const;

 private:
  DTypeSet dtypes_;
  Traits least_;
  Traits most_;
};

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
  // With its parts, and without "only" if some of its cases lie outside the diagnosis.
  Finding finished() const;

 private:
  void note_case(std::int64_t index, const std::string& name);
  bool all_meet(const std::string& condition) const;
  bool lies_in(const Scope& scope) const;
  bool is_on_the_path_of(const Group& other) const;

  Finding finding_;
  Hull all_;
  std::int64_t covered_ = 0;  // by its own diagnosis
  bool is_exclusive_ = true;
  std::vector<FindingPart> absorbed_;
  Hull strays_;  // cases that the diagnosis of the group they came to does not cover
  FindingPart stray_part_;
};

}  // namespace opcert::detail
