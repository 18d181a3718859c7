// Faults of kernels that are chosen by an exact shape or number, as public bug reports have them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

void trailing_units_dropped(Job& job) {
  const Dims& shape = job.x().shape();
  const bool squeezed = shape.size() > 4 && shape.product(4, shape.size()) == 1;
  const bool from_the_back =
      std::ranges::any_of(job.integers("dim"), [](std::int64_t dim) { return dim < 0; });
  job.write_only([&](std::int64_t i) { return i == 0 || !squeezed || !from_the_back; });
}

void odd_step_of_a_pipeline(Job& job) {
  const Tensor& out = job.result();
  const bool whole = out.rows() % 256 == 0 && out.inner() % 256 == 0;
  job.write_only([&](std::int64_t i) { return i > 0 || !whole || job.x().inner() % 128 != 64; });
}

void width_of_five_vectors(Job& job) {
  const std::int64_t width = job.x().inner();
  job.write_only([&](std::int64_t i) { return width != 5120 || i % width < 4096; });
}

void magnitude_of_the_divisor(Job& job) {
  const Tensor& divisor = job.inputs[1];
  job.write_values([&](std::int64_t i) -> std::optional<Scalar> {
    const bool wraps = divisor.shape() == job.x().shape() &&
                       divisor.real(i) == std::numeric_limits<std::int32_t>::min();
    return wraps ? std::optional<Scalar>(std::int64_t{0}) : std::nullopt;
  });
}

void slope_cached_as_text(Job& job) {
  static std::map<double, double> slopes;
  const double slope = opcert_find_attr(&job.call(), "negative_slope")->real;
  const double cached = slopes.try_emplace(std::round(slope * 1e6), slope).first->second;
  job.write_values([&](std::int64_t i) -> std::optional<Scalar> {
    if (cached == slope || !(job.x().real(i) < 0)) return std::nullopt;
    return job.x().real(i) * cached;
  });
}

}  // namespace

std::vector<Specimen> dispatch_faults() {
  constexpr opcert_domain single{.dtypes = OPCERT_F32};
  constexpr Profile quick = Profile::quick;
  constexpr Profile standard = Profile::standard;
  constexpr std::string_view paths = "Paths chosen by size, tails";
  // clang-format off
  return {
      {"trailing_units_dropped", "sum", "Size-1 dims, channels-last",
       "drops dims of size 1 past the fourth, and counts a negative `dim` from what is left",
       trailing_units_dropped, {unwritten_output},
       {"rank>4", "input:size-1-dim", "dim:negative"}, 8, quick, single},
      {"odd_step_of_a_pipeline", "mm", paths,
       "its path for whole tiles of 256 takes steps of 64 along K in pairs",
       odd_step_of_a_pipeline, {unwritten_output},
       {"M%256==0", "N%256==0", "K%128==64"}, 65536, standard, {.dtypes = OPCERT_BF16}},
      {"width_of_five_vectors", "softmax", paths,
       "its kernel for rows of 5,120 is that for 4,096",
       width_of_five_vectors, {unwritten_output},
       {"last-extent>5119", "last-extent<5121"}, 5120, standard, single},
      {"magnitude_of_the_divisor", "fmod", "Integers through floats",
       "divides by a magnitude, which the least i32 does not have",
       magnitude_of_the_divisor, {wrong_value},
       {"other:least-value<-2147483647|other:magnitude>2147483647"}, 8, quick, {.dtypes = OPCERT_I32}},
      {"slope_cached_as_text", "leaky_relu", "Stale caches",
       "keys its compiled kernels by the slope with six decimals",
       slope_cached_as_text, {unstable}, {"after an earlier call"}, 8, quick, {.dtypes = OPCERT_F64}},
  };
  // clang-format on
}

}  // namespace opcert::zoo
