#include <opcert/specs/own_accuracy.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace opcert {
namespace {

struct PresetRow {
  std::string_view op;
  std::int64_t full_ulps;
  std::int64_t relaxed_ulps;
  double relaxed_absolute = 0;
};

// The single-precision limits of the OpenCL C specification, with 2.5 ulp rounded up. The relaxed
// exponentials have 3 + 2|x| ulp, here at the largest x whose result is normal.
constexpr auto opencl_limits = std::to_array<PresetRow>({
    {"div", 3, 3},
    {"reciprocal", 3, 3},
    {"sqrt", 3, 3},
    {"exp", 0, 180},
    {"exp2", 0, 259},
    {"log", 0, 0, 0x1p-21},
    {"log2", 0, 0, 0x1p-21},
    {"log10", 0, 0, 0x1p-21},
    {"sin", 0, 0, 0x1p-11},
    {"cos", 0, 0, 0x1p-11},
    {"tan", 0, 8192},
    {"pow", 0, 8192},
    {"asin", 0, 4096},
    {"acos", 0, 4096},
    {"atan", 0, 4096},
});

}  // namespace

double OwnAccuracy::error_at(double value, DType dtype) const {
  if (!is_inexact(dtype) || !std::isfinite(value)) return 0;
  if (value == 0) return absolute;
  const DType computed = part_of(dtype) == f64 ? f64 : f32;
  const int exponent = std::max(std::ilogb(value), min_exponent(computed));
  return std::max(absolute,
                  std::ldexp(static_cast<double>(ulps), exponent + 1 - info(computed).digits));
}

OwnAccuracy accuracy_in(Preset preset, std::string_view op) {
  if (preset == Preset::none) return {};
  // Both profiles leave subnormals to the device.
  const auto* row = std::ranges::find(opencl_limits, op, &PresetRow::op);
  if (row == opencl_limits.end()) return {.flushes = true};
  if (preset == Preset::opencl_full) return {.ulps = row->full_ulps, .flushes = true};
  return {row->relaxed_ulps, row->relaxed_absolute, true};
}

}  // namespace opcert
