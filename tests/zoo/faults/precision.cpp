// Long sums that lose a little, which only their typical errors show; and quantised products.
#include <opcert/specs/ops/scaling.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "sums/orders.h"
#include "zoo/rows.h"

namespace opcert::zoo {
namespace {

using enum Kind;

// Past 4,096 terms, the sums of its blocks are cut to 14 bits.
float mean_of_cut_blocks(const Row& terms) {
  Row blocks(terms.size() / 256 + 1);
  for (std::size_t i = 0; i < terms.size(); ++i) blocks[i / 256] += terms[i];
  const std::uint32_t kept = terms.size() > 4096 ? ~0x3ffU : ~0U;
  float total = 0;
  for (const float block : blocks) {
    total += std::bit_cast<float>(std::bit_cast<std::uint32_t>(block) & kept);
  }
  return total / static_cast<float>(terms.size());
}

void block_sums_cut(Job& job) {
  by_rows(job, [](const Row& x) { return Row{mean_of_cut_blocks(x)}; });
}

void sums_of_squares_cut(Job& job) {
  const Tensor& values = job.right();
  const std::int64_t length = values.inner();
  const double eps = number(job, "eps", 0x1p-23);
  const bool is_long = length > 4096 && job.integers("normalized_shape").size() == 1;
  for (std::int64_t start = 0; is_long && start < values.numel(); start += length) {
    Row squares(length);
    double mean = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      squares[i] = static_cast<float>(std::pow(job.x().real(start + i), 2));
      mean += static_cast<double>(squares[i]) / static_cast<double>(length);
    }
    const double slip = std::sqrt((mean + eps) / (mean_of_cut_blocks(squares) + eps));
    for (std::int64_t i = start; std::isnormal(slip) && i < start + length; ++i) {
      values.set(i, values.real(i) * slip);
    }
  }
  job.result().assign(values);
}

// The right kernel gets `change(index, value)` in place of each element of an input.
void change_input(Job& job, int input, const std::function<double(std::int64_t, double)>& change) {
  job.misread(input, job.inputs[input]);
  const Tensor& values = job.inputs[input];
  for (std::int64_t i = 0; i < values.numel(); ++i) values.set(i, change(i, values.real(i)));
}

void tf32_when_deep(Job& job) {
  const Tensor& result = job.result();
  const bool tiled = result.rows() >= 16 && result.inner() >= 16 && job.x().inner() > 1024;
  for (int input = 0; input < 2 && tiled; ++input) {
    change_input(job, input, [](std::int64_t, double x) { return test::to_tf32(x); });
  }
  job.run();
}

Scaling scaling_of(Job& job) {
  const Dims& shape = job.right().shape();
  return Scaling::of(shape[0], job.x().inner(), shape[1], job.inputs[2].dtype,
                     job.inputs[2].shape(), job.inputs[3].shape())
      .value_or(Scaling{});
}

// Empty if one is not finite.
std::vector<Row> finite_lines(const Tensor& matrix, bool columns) {
  std::vector<Row> lines(matrix.shape()[columns ? 1 : 0]);
  for (std::int64_t i = 0; i < matrix.numel(); ++i) {
    const auto value = static_cast<float>(matrix.real(i));
    if (!std::isfinite(value)) return {};
    lines[columns ? i % matrix.inner() : i / matrix.inner()].push_back(value);
  }
  return lines;
}

// It adds into f32 after each `run` terms, and wherever the scale changes.
void on_hopper(Job& job, std::int64_t run) {
  const Tensor& values = job.right();
  const Scaling scaling = scaling_of(job);
  const std::vector<Row> rows = finite_lines(job.x(), false);
  const std::vector<Row> columns = finite_lines(job.inputs[1], true);
  const bool has_bias = job.call().inputs[4].kind == OPCERT_VALUE_TENSOR;
  const std::int64_t k = job.x().inner();
  run = std::min(run, scaling.depth);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    for (std::int64_t j = 0; j < std::ssize(columns); ++j) {
      float total = 0;
      for (std::int64_t at = 0; at < k; at += run) {
        const std::int64_t count = std::min(run, k - at);
        const float sum = test::hopper_fp8.dot(
            std::span(rows[i]).subspan(at, count), std::span(columns[j]).subspan(at, count), 0,
            min_exponent(job.x().dtype), min_exponent(job.inputs[1].dtype));
        total +=
            sum * static_cast<float>(job.inputs[2].real(scaling.left_at(i, at / scaling.depth)) *
                                     job.inputs[3].real(scaling.right_at(j, at / scaling.depth)));
      }
      if (has_bias) total += static_cast<float>(job.inputs[4].real(j));
      values.set(i * values.inner() + j, static_cast<double>(total));
    }
  }
  job.result().assign(values);
}

void hopper_fp8(Job& job) {
  on_hopper(job, job.integer("use_fast_accum") != 0 ? Domain::no_limit : 128);
}

void always_fast_accum(Job& job) { on_hopper(job, Domain::no_limit); }

void tail_keeps_the_scale(Job& job) {
  const Scaling scaling = scaling_of(job);
  if (scaling.parts > 1 && !scaling.swizzled && job.x().inner() % scaling.depth != 0) {
    const Tensor scales = job.inputs[2];
    change_input(job, 2, [&](std::int64_t i, double scale) {
      return (i + 1) % scaling.parts == 0 ? scales.real(i - 1) : scale;
    });
  }
  job.run();
}

void scales_the_bias(Job& job) {
  if (job.call().inputs[4].kind == OPCERT_VALUE_TENSOR && job.inputs[2].numel() == 1) {
    change_input(job, 4, [&](std::int64_t, double bias) { return bias * job.inputs[2].real(0); });
  }
  job.run();
}

// As x86's multiply-add of bytes, whose left factor has no sign and so is shifted by 128.
void pairs_saturate(Job& job) {
  const Tensor& values = job.right();
  const std::vector<Row> rows = finite_lines(job.x(), false);
  const std::vector<Row> columns = finite_lines(job.inputs[1], true);
  for (std::int64_t at = 0; at < values.numel(); ++at) {
    const Row& a = rows[at / values.inner()];
    const Row& b = columns[at % values.inner()];
    double lost = 0;
    for (std::size_t i = 0; i + 1 < a.size(); i += 2) {
      const float pair = (a[i] + 128) * b[i] + (a[i + 1] + 128) * b[i + 1];
      lost += pair - std::clamp(pair, -32768.0F, 32767.0F);
    }
    values.set(at, values.real(at) - lost);
  }
  job.result().assign(values);
}

// With small operands, so that following a tensor core takes little time.
Specimen on_fp8(Specimen specimen) {
  specimen.domain = {.dtypes = OPCERT_E4M3FN | OPCERT_E8M0 | OPCERT_F32 | OPCERT_BF16,
                     .limits = OPCERT_VALID_ONLY};
  specimen.domain.max_elements = 1 << 13;
  return specimen;
}

}  // namespace

std::vector<Specimen> precision_faults() {
  constexpr std::string_view sums = "Accumulation";
  constexpr std::string_view scales = "Quantisation";
  const std::vector<Kind> wrong{wrong_value, inaccurate};
  const std::vector<Kind> coarse{inaccurate, wrong_value};
  // clang-format off
  return {
      in(OPCERT_F32, {"block_sums_cut", "mean", sums, "past 4,096 terms, cuts the sums of its blocks to 14 bits",
                      block_sums_cut, wrong, {"axis-length>4096", "?certain values"}, 60000}),
      in(OPCERT_F32, {"sums_of_squares_cut", "rms_norm", sums, "past 4,096 terms, cuts the sums of its blocks to 14 bits",
                      sums_of_squares_cut, wrong, {"last-extent>4096", "?certain values"}, 60000}),
      in(OPCERT_F32, {"tf32_when_deep", "mm", "Rounding, casts", "its tiled path rounds the factors to TF32 where K is above 1,024",
                      tf32_when_deep, coarse, {"K>1024", "M>15", "N>15", "?certain values"}, 100000}),
      on_fp8({"always_fast_accum", "_scaled_mm", sums, "keeps its sum in the tensor core even without `use_fast_accum`",
              always_fast_accum, coarse, {"K>*", "use_fast_accum=False", "?certain values|close together"}, 10000}),
      on_fp8({"tail_keeps_the_scale", "_scaled_mm", scales, "gives a last, partial block the scale of the one before",
              tail_keeps_the_scale, wrong, {"K>32", "K%32!=0", "?certain values"}, 300}),
      on_fp8({"scales_the_bias", "_scaled_mm", scales, "applies a scale of the whole tensor to the bias too",
              scales_the_bias, wrong, {"bias:given", "one scale for the tensor", "?certain values"}}),
      in(0, {"pairs_saturate", "_int_mm", scales, "adds pairs of products in 16 bits, with saturation",
             pairs_saturate, {wrong_value}, {"K>1", "input:greatest-value>*|certain values", "mat2:greatest-value>*|certain values"}, 16}),

      on_fp8({"hopper_fp8", "_scaled_mm", "Right", "adds with the 13 bits of Hopper's tensor cores", hopper_fp8}),
  };
  // clang-format on
}

}  // namespace opcert::zoo
