// Sizes that a section names by their kind, and that each row draws for itself.
#pragma once

#include <opcert/specs/plan/case_grid.h>

namespace opcert {

// Where a fast path runs. "Whole" extents are multiples of 16, as vector loads want them.
enum class Body : std::uint8_t {
  whole_row,  // the last dim is past 1,024, and is the axis
  ragged_row,
  column,      // the axis is past 1,024, and is not the last dim
  whole_tile,  // the last two dims are 64 or more
  ragged_tile,
  model,  // a batch of images or of sequences
};

// Each row on each of these; and on one of them.
CaseGrid on_each(const CaseGrid& grid, std::initializer_list<Body> bodies);
CaseGrid on_any(const CaseGrid& grid, std::initializer_list<Body> bodies);

// A few rows with a length from `least` to `most`, on or off the axis, which is as often the last
// dim as any other.
CaseGrid with_length(const CaseGrid& grid, std::int64_t least, std::int64_t most,
                     bool on_axis = true);

// At least so many elements, in rows of `width` or as wide as the domain has them.
CaseGrid in_rows(const CaseGrid& grid, std::int64_t elements, std::int64_t width);

// A little over so many elements, in equal extents.
CaseGrid with_elements(const CaseGrid& grid, double elements, int wanted_rank);

inline bool has_rows(const OpSpec& op) { return op.has_axis || op.accumulates; }

}  // namespace opcert
