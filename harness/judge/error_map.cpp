#include <opcert/harness/judge/error_map.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace opcert {

std::string error_map(const Dims& shape, std::span<const double> scores) {
  constexpr std::int64_t most_parts = 8;
  std::string text;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] < 2) continue;
    // A power of two, as a kernel's tiles are.
    const auto width = static_cast<std::int64_t>(
        std::bit_ceil(static_cast<std::uint64_t>((shape[dim] + most_parts - 1) / most_parts)));
    const std::int64_t inner = shape.product(dim + 1, shape.size());
    std::vector<double> squares((shape[dim] + width - 1) / width);
    std::vector<double> counts(squares.size());
    for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!std::isfinite(scores[i])) continue;
      const std::int64_t part = i / inner % shape[dim] / width;
      squares[part] += scores[i] * scores[i];
      ++counts[part];
    }
    text += strfmt("\n  along dim {}{}:", dim, width > 1 ? strfmt(", {} at a time", width) : "");
    for (std::size_t part = 0; part < squares.size(); ++part) {
      text += counts[part] > 0 ? strfmt(" {:.1f}", std::sqrt(squares[part] / counts[part])) : " -";
    }
  }
  return text.empty() ? "" : "\nthe errors over the typical ones:" + text;
}

}  // namespace opcert
