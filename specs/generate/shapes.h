// Draws shapes of each geometry.
#pragma once

#include <opcert/specs/generate/case_request.h>
#include <opcert/specs/random.h>

#include <optional>

namespace opcert {

struct ShapeAndAxis {
  Dims shape;
  int axis = 0;
};

// `ranks` has a bit for each rank that may be drawn. Nothing if the geometry needs another.
std::optional<ShapeAndAxis> draw_shape(ShapeClass shape_class, AxisPlace place, std::uint32_t ranks,
                                       Random& random);

// Rank 3, or the nearest there is, with extents of 1 to 8.
ShapeAndAxis draw_small_shape(AxisPlace place, std::uint32_t ranks, Random& random);

// Where `axis` lies in a shape of that rank. The one dim of rank 1 counts as the last.
AxisPlace place_of(int axis, int rank);

// 2^k - 1, 2^k, 2^k + 1 or an odd number up to 2^(k+1), for a k in [least, most].
std::int64_t draw_extent(int least, int most, Random& random);

}  // namespace opcert
