// Attention with the arithmetic of fused GPU kernels, and the slips that those have had.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "zoo/rows.h"
#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

enum class FlashSlip : std::uint8_t {
  none,
  last_key,
  padded_scale,
  late_diagonal,
  cycled_heads,
  stale_sums,
  hidden_block,
  narrow_sums,
};

struct Flash {
  std::int64_t splits = 1;  // of the keys; each gives a 16-bit result and its logsumexp
  float lag = 0;            // the sums are rescaled once the maximum has risen by more bits
  FlashSlip slip = FlashSlip::none;
};

// An input in f32, as a batch of matrices that broadcasts.
struct Heads {
  explicit Heads(const Tensor& tensor) : shape(tensor.shape()), values(tensor.numel()) {
    const Tensor dense = tensor.dense_copy();
    for (std::int64_t i = 0; i < tensor.numel(); ++i) values[i] = to_double(dense.owner.get(i));
    while (shape.size() < 2) shape.insert(0, 1);
  }

  std::int64_t rows() const { return shape[shape.size() - 2]; }
  std::int64_t width() const { return shape.back(); }

  // The matrix that serves that one of the result.
  const float* serving(const Dims& result, std::int64_t index, bool cycles = false) const {
    std::int64_t at = 0;
    std::int64_t stride = rows() * width();
    for (int own = shape.size() - 3, dim = result.size() - 3; own >= 0; --own, --dim) {
      const std::int64_t head = index % result[dim];
      at += (cycles ? head % shape[own] : head / (result[dim] / shape[own])) * stride;
      index /= result[dim];
      stride *= shape[own];
    }
    return values.data() + at;
  }

  Dims shape;
  Row values;
};

// As a tensor core adds a block of exact products to its accumulator.
float truncated(double sum) {
  const auto nearest = static_cast<float>(sum);
  return std::isfinite(nearest) && std::abs(nearest) > std::abs(sum) ? std::nextafter(nearest, 0.0F)
                                                                     : nearest;
}

float tensor_core_dot(float sum, const float* a, const float* b, std::int64_t step,
                      std::int64_t count) {
  for (std::int64_t begin = 0; begin < count; begin += 16) {
    double block = sum;
    for (std::int64_t i = begin; i < std::min(begin + 16, count); ++i) {
      block += static_cast<double>(a[i]) * b[i * step];
    }
    sum = truncated(block);
  }
  return sum;
}

struct Attended {
  Row means;
  float log_sum = minus_infinity;
};

// An online softmax over blocks of 64 keys, with weights in the inputs' dtype.
Attended attend_keys(const Flash& flash, DType dtype, std::span<const float> scores,
                     const float* values, std::int64_t width) {
  Row sums(width);
  Row weights(64);
  float top = minus_infinity;
  float total = 0;
  for (std::int64_t begin = 0; begin < std::ssize(scores); begin += 64) {
    const auto block = scores.subspan(begin, std::min<std::size_t>(64, scores.size() - begin));
    const float before = top;
    for (const float score : block) {
      if (score > before + flash.lag / std::numbers::log2e_v<float>) top = std::max(top, score);
    }
    const float shift = top == minus_infinity && flash.slip != FlashSlip::hidden_block ? 0 : top;
    const float kept = std::exp2((before - shift) * std::numbers::log2e_v<float>);
    total *= kept;
    for (std::size_t j = 0; j < block.size(); ++j) {
      const float weight = std::exp2((block[j] - shift) * std::numbers::log2e_v<float>);
      total += weight;
      weights[j] = round_to(dtype, weight);
    }
    for (std::int64_t c = 0; c < width; ++c) {
      const float start = flash.slip == FlashSlip::stale_sums ? sums[c] : sums[c] * kept;
      sums[c] = tensor_core_dot(start, weights.data(), values + begin * width + c, width,
                                std::ssize(block));
      if (flash.slip == FlashSlip::narrow_sums) sums[c] = round_to(dtype, sums[c]);
    }
  }
  if (total == 0) return {Row(width)};
  for (float& sum : sums) sum = round_to(dtype, sum * (1 / total));
  return {sums, top + std::log(total)};
}

Row attend_splits(const Flash& flash, DType dtype, std::span<const float> scores,
                  const float* values, std::int64_t width) {
  const std::int64_t length = (std::ssize(scores) + flash.splits - 1) / flash.splits;
  std::vector<Attended> parts;
  float top = minus_infinity;
  for (std::int64_t begin = 0; begin < std::ssize(scores); begin += length) {
    const auto some = scores.subspan(begin, std::min(length, std::ssize(scores) - begin));
    parts.push_back(attend_keys(flash, dtype, some, values + begin * width, width));
    top = std::max(top, parts.back().log_sum);
  }
  if (parts.size() == 1) return parts[0].means;
  if (top == minus_infinity) top = 0;
  float total = 0;
  for (const Attended& part : parts) total += std::exp(part.log_sum - top);
  Row means(width);
  for (const Attended& part : parts) {
    const float share = total == 0 ? 0 : std::exp(part.log_sum - top) / total;
    for (std::int64_t c = 0; c < width; ++c) means[c] += share * part.means[c];
  }
  return means;
}

void flash_attention(Job& job, const Flash& flash) {
  const Tensor& results = job.right();
  const Heads query(job.inputs[0]);
  const Heads key(job.inputs[1]);
  const Heads value(job.inputs[2]);
  const bool masked = job.call().inputs[3].kind == OPCERT_VALUE_TENSOR;
  const Heads mask(job.inputs[3]);
  const std::int64_t size = key.width();
  const std::int64_t padded = std::bit_ceil(static_cast<std::uint64_t>(size));
  const auto scale = static_cast<float>(
      number(job, "scale", 1 / std::sqrt(flash.slip == FlashSlip::padded_scale ? padded : size)));
  const std::int64_t diagonal =
      flash.slip == FlashSlip::late_diagonal ? key.rows() - query.rows() : 0;
  const bool causal = job.integer("is_causal") != 0;
  const bool cycles = flash.slip == FlashSlip::cycled_heads;
  const Dims& shape = results.shape();
  for (std::int64_t row = 0; row < results.rows(); ++row) {
    const std::int64_t head = row / query.rows();
    const std::int64_t i = row % query.rows();
    const float* const own = query.serving(shape, head) + i * size;
    const float* const keys = key.serving(shape, head, cycles);
    const float* const masks = mask.serving(shape, head) + i % mask.rows() * mask.width();
    Row scores(key.rows());
    for (std::int64_t j = 0; j < key.rows(); ++j) {
      float added = masked ? masks[j % mask.width()] : 0;
      if (job.inputs[3].dtype == boolean) added = added != 0 ? 0 : minus_infinity;
      scores[j] = tensor_core_dot(0, own, keys + j * size, 1, size) * scale + added;
      if (causal && j > i + diagonal) scores[j] = minus_infinity;
    }
    if (flash.slip == FlashSlip::last_key && scores.size() >= 4096) scores.pop_back();
    const Row means = attend_splits(flash, results.dtype, scores,
                                    value.serving(shape, head, cycles), value.width());
    for (std::int64_t c = 0; c < value.width(); ++c) {
      results.set(row * value.width() + c, static_cast<double>(means[c]));
    }
  }
  job.result().assign(results);
}

template <Flash flash>
void flash_with(Job& job) {
  flash_attention(job, flash);
}

template <FlashSlip slip>
void flash_but(Job& job) {
  flash_attention(job, {.slip = slip});
}

}  // namespace

std::vector<Specimen> attention_faults() {
  constexpr std::string_view op = "scaled_dot_product_attention";
  constexpr std::string_view attention = "Attention";
  constexpr std::string_view right = "Right";
  const std::vector<Kind> wrong{wrong_value, inaccurate};
  // clang-format off
  return {
      in(OPCERT_BF16, {"one_key_of_4096", op, attention, "drops the last of 4,096 keys or more",
                       flash_but<FlashSlip::last_key>, wrong, {"keys>4095"}, 70000}),
      in(OPCERT_BF16, {"scale_of_the_padded_size", op, attention, "takes the scale from the size padded to a power of two",
                       flash_but<FlashSlip::padded_scale>, wrong, {"!size:power-of-two"}, 16}),
      in(OPCERT_F16, {"late_diagonal", op, attention, "aligns the causal mask with the last key",
                      flash_but<FlashSlip::late_diagonal>, wrong, {"is_causal=true", "queries!=keys"}}),
      in(OPCERT_F16, {"cycled_heads", op, attention, "deals the query's heads to the groups in turn",
                      flash_but<FlashSlip::cycled_heads>, wrong, {"groups>1", "ratio>1"}, 16}),
      in(OPCERT_F16, {"stale_sums", op, attention, "does not rescale its sums when the maximum rises",
                      flash_but<FlashSlip::stale_sums>, wrong, {"keys>64"}, 600}),
      in(OPCERT_F16, {"hidden_first_block", op, attention, "gives NaN where the first 64 keys are masked",
                      flash_but<FlashSlip::hidden_block>, wrong, {}, 600}),
      in(OPCERT_BF16, {"attention_sums_in_bf16", op, "Accumulation", "keeps its sums in bf16 between blocks",
                       flash_but<FlashSlip::narrow_sums>, wrong, {}, 70000}),

      in(OPCERT_F16 | OPCERT_F32, {"flash_attention", op, right, "has a lagging maximum, `exp2`, 16-bit weights and truncating sums",
                                   flash_with<Flash{.lag = 8}>}),
      in(OPCERT_F16 | OPCERT_BF16, {"flash_decoding", op, right, "splits the keys, and merges 16-bit results by their logsumexp",
                                    flash_with<Flash{.splits = 5}>}),
  };
  // clang-format on
}

}  // namespace opcert::zoo
