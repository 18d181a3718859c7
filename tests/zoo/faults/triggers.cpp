// Faults that are easy to find, and whose triggers are easy to mistake.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "zoo/rows.h"
#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

void zeros_if(Job& job, bool wrong) {
  const Tensor out = job.run();
  for (std::int64_t i = 0; wrong && i < out.numel(); ++i) out.set(i, std::int64_t{0});
}

void mean_of_a_whole_block(Job& job) {
  by_rows(job, [](const Row& x) -> Row {
    return {static_cast<float>(std::accumulate(x.begin(), x.end(), 0.0) /
                               static_cast<double>(std::bit_ceil(x.size())))};
  });
}

void whole_steps_of_128(Job& job) {
  job.misread(0, job.x());
  const Tensor& a = job.x();
  for (std::int64_t i = 0; i < a.numel(); ++i) {
    if (i % a.inner() >= a.inner() / 128 * 128) a.set(i, 0.0);
  }
  job.run();
}

void whole_vectors_of_a_row(Job& job) {
  const Tensor& x = job.x();
  const std::int64_t lanes = 16 / size_of(x.dtype);
  job.write_only([&](std::int64_t i) { return i % x.inner() < x.inner() / lanes * lanes; });
}

void second_of_three_paths(Job& job) {
  zeros_if(job, job.x().inner() > 32 && job.x().inner() <= 96);
}

void rows_for_columns(Job& job) {
  const Tensor& out = job.result();
  job.write_only([&](std::int64_t i) { return i % out.inner() < out.rows(); });
}

void always_zero(Job& job) { zeros_if(job, true); }

void five_strides(Job& job) {
  if (job.x().rank() > 5) job.misread(0, job.x().as_if_contiguous());
  job.run();
}

void saturates_low(Job& job) {
  job.write_values([&](std::int64_t i) {
    return job.x().real(i) < -128 ? std::optional<Scalar>(-128.0) : std::nullopt;
  });
}

void casts_too_late(Job& job) {
  const Tensor& values = job.right();
  for (std::int64_t i = 0; i < values.numel() && values.dtype != job.x().dtype; ++i) {
    const Scalar value = values.get(i);
    values.set(i, Array::of(job.x().dtype, {&value, 1}).get(0));
  }
  job.result().assign(values);
}

}  // namespace

std::vector<Specimen> trigger_faults() {
  constexpr std::string_view paths = "Paths chosen by size, tails";
  constexpr std::uint32_t valid = OPCERT_ONE_DTYPE | OPCERT_VALID_ONLY;
  constexpr opcert_domain single{.dtypes = OPCERT_F32, .forms = OPCERT_NEW, .limits = valid};
  constexpr Profile quick = Profile::quick;
  const std::vector<Kind> wrong{wrong_value, inaccurate, wrong_zero_sign};
  opcert_domain floats = single;
  floats.dtypes = OPCERT_F16 | OPCERT_F32 | OPCERT_F64;
  opcert_domain vectors = single;
  vectors.inner_multiple = 8;
  opcert_domain one_width = single;
  one_width.inner_multiple = one_width.max_inner = 48;
  // clang-format off
  return {
      {"mean_of_a_whole_block", "mean", paths, "divides by the length of its block, the next power of two",
       mean_of_a_whole_block, wrong, {"!axis-length:power-of-two"}, 8, quick, single},
      {"whole_steps_of_128", "mm", paths, "takes only whole steps of 128 along K",
       whole_steps_of_128, wrong, {"K%128!=0"}, 8, quick, single},
      {"whole_vectors_of_a_row", "neg", paths, "takes only the whole 16-byte vectors of each row",
       whole_vectors_of_a_row, {unwritten_output}, {"row-bytes%16!=0"}, 8, quick, floats},
      {"second_of_three_paths", "neg", paths, "gives 0 on its path for rows of 33 to 96",
       second_of_three_paths, wrong, {"last-extent>32", "last-extent<97"}, 33, quick, single},
      {"rows_for_columns", "mm", paths, "takes the number of rows for that of columns",
       rows_for_columns, {unwritten_output}, {"N>M"}, 8, quick, single},
      {"zero_in_whole_vectors", "softmax", paths, "gives 0, and takes only rows of whole vectors",
       always_zero, wrong, {}, 8, quick, vectors},
      {"zero_at_one_width", "softmax", paths, "gives 0, and takes only rows of 48",
       always_zero, wrong, {}, 48, quick, one_width},
      {"five_strides", "neg", "Empty, 0-dim, high rank", "takes an input of more than five dims to be contiguous",
       five_strides, {wrong_value, stray_read}, {"rank>5", "input:non-contiguous"}, 8, quick, single},
      {"saturates_low", "floor", "Rounding, casts", "stops at -128",
       saturates_low, {wrong_value}, {"least-value<-128"}, 8, quick, single},
      {"casts_too_late", "cumprod", "Rounding, casts", "passes a result of another dtype through the input's",
       casts_too_late, wrong, {"dtype:given|out:other-dtype", "?certain values"}, 8, quick,
       {.dtypes = OPCERT_I32 | OPCERT_F16 | OPCERT_F32, .forms = OPCERT_NEW, .limits = OPCERT_VALID_ONLY}},
  };
  // clang-format on
}

}  // namespace opcert::zoo
