// Linear layers, convolutions, pools, resampling, norms over channels, losses, indices and ranges.
#include <algorithm>
#include <cmath>

#include "zoo/rows.h"
#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

// Runs the right kernel on a copy of an input, of which `change` has altered some elements.
void run_altered(Job& job, int input, const std::function<double(std::int64_t, double)>& change) {
  if (job.call().inputs[input].kind == OPCERT_VALUE_TENSOR) {
    job.misread(input, job.inputs[input]);
    const Tensor& copy = job.inputs[input];
    for (std::int64_t i = 0; i < copy.numel(); ++i) {
      const double given = to_double(copy.owner.get(i));
      const double changed = change(i, given);
      if (changed != given) copy.set(i, changed);
    }
  }
  job.run();
}

void bias_of_whole_tiles(Job& job) {
  const std::int64_t length = job.inputs[2].numel();
  run_altered(job, 2, [&](std::int64_t i, double x) {
    return length > 64 && i >= length / 64 * 64 ? 0 : x;
  });
}

void first_matrix_on_the_right(Job& job) {
  const Tensor& right = job.inputs[1];
  if (right.rank() > job.x().rank() && job.x().rank() > 1) {
    Dims strides = right.layout.strides;
    strides[0] = 0;
    job.misread(1, right.with_strides(strides));
  }
  job.run();
}

void one_tap_of_a_long_filter(Job& job) {
  const Dims shape = job.inputs[1].shape();
  const std::int64_t length = shape.product(1, shape.size());
  run_altered(job, 1, [&](std::int64_t i, double x) {
    return length > 1024 && i % length == length - 1 ? 0 : x;
  });
}

void mirrored_taps(Job& job) {
  Tensor weight = job.inputs[1];
  if (job.integer("stride") > 1 && weight.numel() > 0) {
    weight.layout.offset += (weight.inner() - 1) * weight.layout.strides.back();
    weight.layout.strides.back() *= -1;
    job.misread(1, weight);
  }
  job.run();
}

void bias_of_the_first_group(Job& job) {
  const Tensor bias = job.inputs[2];
  const std::int64_t filters = bias.numel() / job.integer("groups");
  run_altered(job, 2, [&](std::int64_t i, double /*x*/) { return bias.real(i % filters); });
}

// Where a window starts in the padding.
void padding_of_zeros(Job& job) {
  const Tensor& values = job.right();
  for (std::int64_t i = 0; i < values.numel() && job.integer("padding") > 0; i += values.inner()) {
    if (values.real(i) < 0) values.set(i, 0.0);
  }
  job.result().assign(values);
}

// A specimen has one result.
template <void (*kernel)(Job&)>
void without_indices(Job& job) {
  if (job.integer("return_indices") != 0) throw Stop{OPCERT_UNSUPPORTED};
  kernel(job);
}

void divides_by_the_whole_window(Job& job) {
  const Integers taps = job.integers("kernel_size");
  if (job.integer("count_include_pad") != 0 && job.integer("divisor_override") == 0) {
    const Tensor& values = job.right();
    const std::int64_t width = taps.back();
    const std::int64_t stride =
        job.integers("stride").empty() ? width : job.integers("stride").back();
    const std::int64_t last =
        job.x().inner() + 2 * job.integers("padding").back() - (values.inner() - 1) * stride;
    for (std::int64_t row = 1; row <= values.rows() && last < width; ++row) {
      const std::int64_t i = row * values.inner() - 1;
      values.set(i, values.real(i) * static_cast<double>(last) / static_cast<double>(width));
    }
    return job.result().assign(values);
  }
  job.run();
}

void windows_of_one_size(Job& job) {
  const Tensor& values = job.right();
  const Tensor& x = job.x();
  for (std::int64_t i = 0; i < values.numel() && x.inner() % values.inner() != 0; ++i) {
    const std::int64_t taps = (x.inner() + values.inner() - 1) / values.inner();
    const std::int64_t begin = i * x.inner() / values.inner();
    double sum = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) sum += x.real(begin + tap);
    values.set(i, sum / static_cast<double>(taps));
  }
  job.result().assign(values);
}

void corners_never_aligned(Job& job) {
  job.set_attr("align_corners", {0});
  job.run();
}

void ignores_only_minus_100(Job& job) {
  job.right();
  // Another ignored index that is no class would lead the right kernel outside its input.
  if (job.integer("ignore_index") >= 0) job.set_attr("ignore_index", {-100});
  job.run();
}

void always_includes_self(Job& job) {
  job.set_attr("include_self", {1});
  job.run();
}

void last_term_wins(Job& job) {
  job.set_attr("accumulate", {0});
  job.run();
}

void negative_index_is_zero(Job& job) {
  run_altered(job, 1, [](std::int64_t /*i*/, double x) { return std::max(x, 0.0); });
}

void scale_of_the_group(Job& job) {
  const Tensor weight = job.inputs[1];
  const std::int64_t channels = weight.numel() / job.integer("num_groups");
  run_altered(job, 1, [&](std::int64_t i, double /*x*/) { return weight.real(i - i % channels); });
}

void last_of_a_long_bag(Job& job) {
  job.right();
  Tensor& index = job.inputs[0];
  const bool is_plain = index.rank() == 2 && job.call().inputs[3].kind != OPCERT_VALUE_TENSOR;
  if (is_plain && index.inner() > 1024) index.layout.shape.back() -= 1;
  job.run();
}

void padding_from_the_front(Job& job) {
  job.right();
  if (job.integer("padding_idx") < 0) job.set_attr("padding_idx", {0});
  job.run();
}

void only_positive_counts(Job& job) {
  run_altered(job, 0, [](std::int64_t /*i*/, double x) { return x < 0 ? 0 : x; });
}

void positions_in_memory_order(Job& job) {
  const Tensor& x = job.x();
  if (x.layout == Layout::column_major(x.shape())) job.misread(0, x.as_if_contiguous());
  job.run();
}

void counts_in_f32(Job& job) {
  const Tensor& values = job.right();
  for (std::int64_t i = 0; i < values.numel(); ++i) {
    values.set(i, static_cast<double>(static_cast<float>(values.real(i))));
  }
  job.result().assign(values);
}

void adds_step_by_step(Job& job) {
  const Tensor& values = job.right();
  auto value = static_cast<float>(opcert_find_attr(&job.call(), "start")->real);
  for (std::int64_t i = 0; i < values.numel(); ++i) {
    values.set(i, value);
    value += static_cast<float>(opcert_find_attr(&job.call(), "step")->real);
  }
  job.result().assign(values);
}

}  // namespace

std::vector<Specimen> layer_faults() {
  constexpr std::string_view windows = "Windows";
  constexpr std::string_view tails = "Paths chosen by size, tails";
  constexpr std::string_view arguments = "Axes and arguments";
  constexpr std::uint32_t single = OPCERT_F32;
  const std::vector<Kind> wrong{wrong_value, inaccurate};
  // clang-format off
  return {
      in(single, {"bias_of_whole_tiles", "linear", tails, "adds no bias in the last part of a tile of 64",
                  bias_of_whole_tiles, wrong, {"N>64", "N%64!=0"}, 140}),
      in(single, {"first_matrix_on_the_right", "matmul", arguments, "takes one matrix of `other` where `input` lacks that dim",
                  first_matrix_on_the_right, wrong}),
      in(OPCERT_BF16, {"one_tap_of_a_long_filter", "conv2d", windows, "drops the last of more than 1,024 taps",
                       one_tap_of_a_long_filter, wrong, {}, 9000}),
      in(single, {"mirrored_taps", "conv_transpose1d", windows, "mirrors the filter where it has a stride",
                  mirrored_taps, wrong, {"kernel_w>1", "stride_w>1"}}),
      in(single, {"bias_of_the_first_group", "conv1d", windows, "gives every group the bias of the first",
                  bias_of_the_first_group, wrong, {"groups>1"}}),
      in(single, {"padding_of_zeros", "max_pool1d", windows, "pads with zeros",
                  without_indices<padding_of_zeros>, wrong, {"padding_w>0"}}),
      in(single, {"divides_by_the_whole_window", "avg_pool2d", windows, "counts what `ceil_mode` lets a window overhang",
                  divides_by_the_whole_window, wrong, {"ceil_mode=true"}}),
      in(single, {"windows_of_one_size", "adaptive_avg_pool1d", windows, "gives all windows one size",
                  windows_of_one_size, wrong}),
      in(single, {"corners_never_aligned", "interpolate", arguments, "ignores `align_corners`",
                  corners_never_aligned, wrong, {"align_corners=true"}}),
      in(single, {"scale_of_the_group", "group_norm", arguments, "takes one weight for each group",
                  scale_of_the_group, wrong}),
      in(single, {"ignores_only_minus_100", "cross_entropy", arguments, "ignores `ignore_index`",
                  ignores_only_minus_100, wrong}),
      in(single, {"always_includes_self", "scatter_reduce", arguments, "ignores `include_self`",
                  always_includes_self, wrong}),
      in(single, {"last_term_wins", "index_put", arguments, "ignores `accumulate`", last_term_wins, wrong}),
      in(single, {"negative_index_is_zero", "index", arguments, "clamps a negative index",
                  negative_index_is_zero, wrong}),
      in(OPCERT_BF16, {"last_of_a_long_bag", "embedding_bag", tails, "drops the last of more than 1,024 indices",
                       last_of_a_long_bag, wrong}),
      in(single, {"padding_from_the_front", "embedding_bag", arguments, "clamps a negative `padding_idx`",
                  padding_from_the_front, wrong}),
      in(single, {"only_positive_counts", "nonzero", arguments, "takes a negative element for zero",
                  only_positive_counts, {wrong_shape}}),
      in(single, {"positions_in_memory_order", "nonzero", "Strided input", "numbers a column-major input in memory order",
                  positions_in_memory_order, wrong}),
      in(OPCERT_I64, {"counts_in_f32", "arange", "Integers through floats", "computes integers in f32",
                      counts_in_f32, wrong}),
      in(single, {"adds_step_by_step", "arange", "Rounding, casts", "adds the step again and again",
                  adds_step_by_step, wrong}),
  };
  // clang-format on
}

}  // namespace opcert::zoo
