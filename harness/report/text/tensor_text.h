// Tensors as text: a line for a small one, and the region around a wrong element for a large one.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/specs/values.h>

#include <string>
#include <vector>

namespace opcert {

inline constexpr std::int64_t most_elements_in_line = 32;

// "f32[2,2]"; and with what is not the default, "f32[2,2] strides (1,2) offset 1".
std::string format_type(DType dtype, const Dims& shape);
std::string format_view(DType dtype, const Layout& layout);

// "[[0, 1], [2, 3]]". Of a larger tensor only the two ends are generated and shown.
std::string format_values(const Values& values);

// At most 8 by 8 elements of a result, around the first wrong one.
struct Region {
  struct Cell {
    std::string got;
    std::string expected;
    bool wrong = false;
  };
  std::string slice;  // "[3, 0:8, 16:24]"
  std::vector<std::vector<Cell>> rows;
};

// No rows if the mismatch has no window.
Region region_of(const Mismatch& mismatch);

// What came out, above what was expected. Wrong elements are starred, and in colour on request.
std::string format_region(const Region& region, bool colour);

}  // namespace opcert
