// One case at other extents, with data that gives the fault its chance at each.
#pragma once

#include <opcert/harness/triage/extent_rule.h>
#include <opcert/specs/random.h>
#include <opcert/specs/traits/named_dims.h>

#include <optional>
#include <string>
#include <vector>

namespace opcert {

// A dim that can change by itself: a named one, or one of an input with those that must follow it.
struct FreeDim {
  std::string name;  // empty if it has none
  DimChoice choice;  // then which it is
  ExtentRange range;
  bool is_small = false;  // a window, a stride or a ratio, of which every step counts
};

// Other extents for some of the free dims, and edits to make afterwards.
struct Resizing {
  std::vector<std::pair<int, std::int64_t>> extents;
  std::vector<Edit> edits;
};

class Resizer {
 public:
  Resizer(Diagnoser& diagnoser, Case from);

  // The longest first.
  const std::vector<FreeDim>& dims() const { return dims_; }

  // Nothing if it is no valid call, or would cost far more than the case itself.
  std::optional<Case> resized(const Resizing& resizing, bool keeps_end = false) const;
  // The same with plain data, or with random data if there is a seed, in the inputs whose values
  // the fault does not need.
  std::optional<Case> refilled(std::optional<Case> test, std::optional<std::uint64_t> seed) const;

  // A pass may be luck, so it tries several data. Unknown outside the conditions so far.
  Effect effect(const Resizing& resizing);
  // The case that last gave Effect::stays.
  const Case& last_failing() const { return last_failing_; }

  // Most of the dims, each at up to twice its extent and a little more.
  Resizing draw(Random& random) const;

 private:
  Edit resize_to(const FreeDim& dim, std::int64_t extent, bool keeps_end) const;
  std::int64_t longest(const FreeDim& dim) const;
  void add(FreeDim dim);
  void add_named_dim(const NamedDim& named);
  void add_unnamed_dims();

  Diagnoser& diagnoser_;
  Case from_;
  Case last_failing_;
  std::vector<FreeDim> dims_;
  double most_growth_ = 1;
};

// The parts of diagnose_sizes that work on extents. With `small`, a bound below 5 is told too.
void diagnose_relations(Diagnoser& diagnoser, Resizer& resizer);
void diagnose_extents(Diagnoser& diagnoser, Resizer& resizer, bool small);

// How a clause speaks of a free dim alone; with no measure for one of a tensor list.
struct Subject {
  std::string measure;
  std::string words;
};
Subject own_subject(const Diagnoser& diagnoser, const FreeDim& dim);

}  // namespace opcert
