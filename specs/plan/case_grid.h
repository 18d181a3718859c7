// A set of requests, declared by combining factors and sizes. Each function gives a new grid, made
// from every row of this one:
//
//   all.usual().each(Factor::dtype).each(Factor::first_layout).on({{3, 5}, {2, 5, 3, 4}})
//
// What is left to chance depends on the row alone, so a further level moves no other row.
#pragma once

#include <opcert/specs/generate/case_space.h>

#include <functional>
#include <vector>

namespace opcert {

using CaseRequests = std::vector<CaseRequest>;

// Which dim of a shape is the axis. An op without one gets only one of them.
enum class Axes : std::uint8_t { last, each, any };

// Any enumerator of a factor's levels.
struct Level {
  Level(auto level) : value(static_cast<int>(level)) {}  // NOLINT(*-explicit-*)
  int value;
};

class CaseGrid {
 public:
  using Change = std::function<void(CaseRequest&, Random&)>;

  // One row, in which all is plain. `space` must outlive the grid.
  CaseGrid(const CaseSpace& space, std::uint64_t seed);

  const CaseSpace& space() const { return *space_; }
  const OpSpec& op() const { return space_->op(); }
  const CaseRequests& rows() const { return rows_; }
  bool offers(Factor factor, Level level) const;
  bool has_rank(int rank) const;
  int nearest_rank(int wanted) const;
  // The dtypes that get tuned paths first, as far as the op has them; else all that it has.
  std::vector<int> tuned_dtypes() const;
  // The case that a row gives in a plan, if it gives one.
  std::optional<Drawn> drawn(const CaseRequest& row) const;

  // Levels that the space does not offer give no row; nor does data that a row's dtype cannot show.
  CaseGrid each(Factor factor) const;
  CaseGrid each(Factor factor, std::initializer_list<Level> levels) const;
  CaseGrid each_of(Factor factor, std::span<const int> levels) const;
  CaseGrid each_but_plain(Factor factor) const;
  CaseGrid with(Factor factor, Level level) const { return each(factor, {level}); }
  // The same for levels that come only where a request asks, and so are never offered.
  CaseGrid asking(Factor factor, std::initializer_list<Level> levels) const;
  // With that level where the space offers it, and else as it is.
  CaseGrid preferring(Factor factor, Level level) const;
  // For each dtype of a second operand that differs from the first's.
  CaseGrid each_other(Factor second) const;

  CaseGrid usual() const { return with(Factor::variant, 0); }  // the op's plainest use
  CaseGrid tuned() const { return each_of(Factor::dtype, tuned_dtypes()); }
  CaseGrid any_tuned(double chance = 1) const;
  CaseGrid widest_tuned() const;
  CaseGrid narrowest_and_widest_tuned() const;
  // With data on which one misplaced or dropped element shows, however long the row.
  CaseGrid revealing() const;

  // Each of these shapes that has a rank of the op's.
  CaseGrid on(std::initializer_list<Dims> shapes, Axes axes = Axes::last) const;
  // Each as the last dims of a shape that the op can have, whose last dim is the axis.
  CaseGrid sized(std::initializer_list<Dims> extents) const;
  void set_size(CaseRequest& row, Dims extents) const;

  template <class Field, class Value = Field>
  CaseGrid each(Field CaseRequest::* field, std::initializer_list<Value> values) const {
    CaseGrid grid = when(false);
    for (const Value& value : values) grid += set(field, value);
    return grid;
  }
  template <class Field, class Value>
  CaseGrid set(Field CaseRequest::* field, const Value& value) const {
    CaseGrid grid = *this;
    for (CaseRequest& row : grid.rows_) row.*field = value;
    return grid;
  }

  CaseGrid changed(const Change& change) const;
  CaseGrid where(const std::function<bool(const CaseRequest&)>& keep) const;
  CaseGrid when(bool applies) const;
  CaseGrid times(int count) const;
  // In an order left to chance; and only the first rows.
  CaseGrid shuffled() const;
  CaseGrid first(std::size_t count) const;
  CaseGrid& operator+=(const CaseGrid& other);
  friend CaseGrid operator+(CaseGrid a, const CaseGrid& b) {
    a += b;
    return a;
  }

 private:
  CaseGrid with_rows(CaseRequests rows) const;
  CaseGrid pinning(Factor factor, std::span<const int> levels) const;

  const CaseSpace* space_;
  std::uint64_t seed_;
  CaseRequests rows_;
};

}  // namespace opcert
