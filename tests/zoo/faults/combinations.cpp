// Faults that need two features at once, each of which is right alone.
#include <algorithm>
#include <map>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

void alpha_scales_the_bias(Job& job) {
  const Tensor& values = job.right();
  const double alpha = opcert_find_attr(&job.call(), "alpha")->real;
  const double beta = opcert_find_attr(&job.call(), "beta")->real;
  const Tensor& bias = job.x();
  if (beta == 1 && alpha != 1 && bias.rank() == 1 && bias.inner() == values.inner()) {
    for (std::int64_t i = 0; i < values.numel(); ++i) {
      values.set(i, values.real(i) + (alpha - 1) * bias.real(i % bias.inner()));
    }
  }
  job.result().assign(values);
}

void same_storage_is_same_view(Job& job) {
  const Tensor& out = job.result();
  const bool same = job.x().base == out.base && job.x().shape() == out.shape();
  job.write_only([same](std::int64_t) { return !same; });
}

void channel_slice_as_dense(Job& job) {
  job.right();
  const bool all_channels_last = std::ranges::all_of(job.inputs, [](const Tensor& input) {
    return input.rank() == 4 && input.layout.strides[1] == 1 && input.shape()[1] > 1;
  });
  if (all_channels_last && job.x().layout.is_dense() && job.integer("dim") == 1) {
    for (int i = 1; i < std::ssize(job.inputs); ++i) {
      const Tensor& input = job.inputs[i];
      job.misread(i, input.with_strides(Layout::channels_last(input.shape()).strides));
    }
  }
  job.run();
}

void integers_by_way_of_f64(Job& job) {
  if (job.x().dtype != i64 || job.out->dtype != f32 || job.x().shape() != job.out->shape()) {
    return void(job.run());
  }
  job.write_values([&](std::int64_t i) { return job.x().real(i); });
}

void shifts_wrapped_once(Job& job) {
  job.result();
  const Integers dims = job.integers("dims");
  const Integers shifts = job.integers("shifts");
  const int rank = job.x().rank();
  bool overshoots = false;
  std::map<std::int64_t, std::int64_t> totals;
  for (std::size_t i = 0; i < dims.size() && rank > 0 && job.x().numel() > 0; ++i) {
    const std::int64_t dim = (dims[i] + rank) % rank;
    const std::int64_t length = job.x().shape()[dim];
    totals[dim] += (shifts[i] % length + length) % length;
    overshoots = overshoots || totals[dim] >= 2 * length;
  }
  job.write_only([&](std::int64_t i) { return i > 0 || !overshoots; });
}

void third_use_forgotten(Job& job) {
  const bool all_one = std::ranges::all_of(job.inputs, [&](const Tensor& input) {
    return input.data() == job.x().data() && input.layout == job.x().layout;
  });
  job.write_values(
      [&](std::int64_t) { return all_one ? std::optional<Scalar>(0.0) : std::nullopt; });
}

}  // namespace

std::vector<Specimen> combination_faults() {
  constexpr opcert_domain single{.dtypes = OPCERT_F32};
  constexpr Profile quick = Profile::quick;
  // clang-format off
  return {
      {"alpha_scales_the_bias", "addmm", "Axes and arguments",
       "its path for a bias and a `beta` of 1 scales the bias by `alpha` too",
       alpha_scales_the_bias, {wrong_value},
       {"alpha:given", "beta:default", "mixed-shapes"}, 8, quick, single},
      {"same_storage_is_same_view", "copy", "Aliasing, changed inputs",
       "does nothing if both sides have one storage and one shape",
       same_storage_is_same_view, {unwritten_output},
       {"shared-storage", "?src:offset", "?out:offset"}},
      {"channel_slice_as_dense", "cat", "Strided input",
       "its channels-last path asks only the first input whether it is dense",
       channel_slice_as_dense, {wrong_value, stray_read},
       {"tensors:gaps|tensors:non-contiguous", "rank>3", "rank<5", "?tensors:permuted", "?axis:not-first", "?axis:not-last"}, 16, quick, single},
      {"integers_by_way_of_f64", "copy", "Promotion, bool bytes",
       "casts i64 to f32 by way of f64, and so rounds twice",
       integers_by_way_of_f64, {wrong_value},
       {"out:other-dtype", "out:f32", "magnitude>9007199254740992", "dtypes=i64"}},
      {"shifts_wrapped_once", "roll", "Axes and arguments",
       "adds up the shifts of a repeated dim, and subtracts its length at most once",
       shifts_wrapped_once, {unwritten_output}, {"dims:repeated"}, 8, quick, single},
      {"third_use_forgotten", "addcmul", "Aliasing, changed inputs",
       "its path for a tensor that is given twice clears a third use of it",
       third_use_forgotten, {wrong_value}, {"shared-storage"}, 8, quick, single},
  };
  // clang-format on
}

}  // namespace opcert::zoo
