// Kernels that mistake their arguments: axes, shifts, and operands that share memory.
#include <algorithm>
#include <cmath>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

void negative_dim_wraps_early(Job& job) {
  const std::int64_t dim = job.integer("dim");
  if (!job.out && dim < 0 && dim >= -job.x().rank()) job.set_attr("dim", {dim + job.x().rank()});
  job.run();
}

void repeated_dim_once(Job& job) {
  job.result();
  Integers dims = job.integers("dim");
  std::ranges::sort(dims);
  dims.erase(std::ranges::unique(dims).begin(), dims.end());
  job.set_attr("dim", dims);
  job.run();
}

void any_dim_accepted(Job& job) {
  int rank = 0;
  for (const Tensor& input : job.inputs) rank = std::max(rank, input.rank());
  if (job.integer("dim") == rank && rank > 0) job.set_attr("dim", {0});
  job.run();
}

void only_sizes_compared(Job& job) {
  for (Tensor& input : job.inputs) {
    if (input.shape() != job.x().shape() && input.numel() == job.x().numel()) {
      input = input.dense_copy();
      input.layout = Layout::row_major(job.x().shape());
    }
  }
  job.run();
}

void shift_in_32_bits(Job& job) {
  Integers shifts = job.integers("shifts");
  for (std::int64_t& shift : shifts) shift = static_cast<std::int32_t>(shift);
  job.set_attr("shifts", shifts);
  job.run();
}

void flat_roll_in_memory_order(Job& job) {
  const Tensor x = job.x();
  if (job.integers("dims").empty() && x.layout.is_dense() &&
      x.layout.span_begin() == x.layout.offset) {
    job.misread(0, x.as_if_contiguous());
  }
  job.run();
}

bool shifts_nothing(const Job& job) {
  return std::ranges::all_of(job.integers("shifts"), [](std::int64_t shift) { return shift == 0; });
}

void no_shift_no_launch(Job& job) {
  job.write_only([skip = shifts_nothing(job)](std::int64_t) { return !skip; });
}

void scales_old_output(Job& job) {
  const Tensor& out = job.result();
  for (std::int64_t i = 0; i < out.numel() && is_floating(out.dtype); ++i) {
    if (!std::isfinite(out.real(i))) job.right().set(i, 0 * out.real(i) + job.right().real(i));
  }
  out.assign(job.right());
}

void single_input_returned(Job& job) {
  job.run();
  if (!job.out && job.inputs.size() == 1 && job.x().contiguous()) job.give_back(job.x());
}

void scales_input_in_place(Job& job) {
  const Tensor out = job.run();
  const Tensor& x = job.x();
  if (job.integer("decimals") <= 0 || x.base == out.base || !x.contiguous()) return;
  const double scale = std::pow(10.0, static_cast<double>(job.integer("decimals")));
  for (std::int64_t i = 0; i < x.numel(); ++i) x.set(i, x.real(i) * scale);
}

void clears_out_first(Job& job) {
  const Tensor& out = job.result();
  for (std::int64_t i = 0; i < out.numel() && job.call().form == OPCERT_FORM_OUT; ++i)
    out.set(i, 0.0);
  job.run();
}

void same_input_once(Job& job) {
  const std::int64_t count = job.x().numel();
  const bool twice =
      job.integer("dim") == 0 && job.inputs.size() > 1 && job.inputs[1].data() == job.x().data();
  job.write_only([&](std::int64_t i) { return !twice || i / count != 1; });
}

}  // namespace

std::vector<Specimen> argument_faults() {
  constexpr std::string_view axes = "Axes and arguments";
  constexpr std::string_view aliasing = "Aliasing, changed inputs";
  // clang-format off
  return {
      {"negative_dim_wraps_early", "stack", axes,
       "wraps a negative `dim` by the inputs' rank, not the result's",
       negative_dim_wraps_early, {wrong_shape, wrong_value}, {"dim:negative", "call=new"}},
      {"repeated_dim_once", "fft_fftshift", axes,
       "shifts a repeated dim once",
       repeated_dim_once, {wrong_value}, {"dim:repeated"}},
      {"any_dim_accepted", "cat", axes,
       "takes a `dim` one past the last",
       any_dim_accepted, {accepted_invalid}, {"invalid:dim-is-out-of-range-for-rank"}},
      {"only_sizes_compared", "stack", axes,
       "compares element counts instead of shapes",
       only_sizes_compared, {accepted_invalid}, {"invalid:shapes-differ"}},
      {"shift_in_32_bits", "roll", "32-bit overflow",
       "holds a shift in 32 bits",
       shift_in_32_bits, {wrong_value},
       {"shifts>2147483647", "?!elements:power-of-two", "?!axis-length:power-of-two"}},
      {"flat_roll_in_memory_order", "roll", axes,
       "without `dims`, flattens a dense input in memory order",
       flat_roll_in_memory_order, {wrong_value}, {"input:permuted", "?dims:absent"}},
      {"no_shift_no_launch", "roll", "Uninitialised output",
       "returns early for a shift of 0",
       no_shift_no_launch, {unwritten_output}, {"shifts<1"}},
      {"scales_old_output", "hstack", "Uninitialised output",
       "computes 0 * out + x",
       scales_old_output, {wrong_value, unwritten_output}, {"dtypes=f16,bf16,f32,f64"}},
      {"single_input_returned", "cat", aliasing,
       "returns a lone contiguous input itself",
       single_input_returned, {result_aliases_input}, {"inputs<2", "tensors:contiguous", "call=new"}},
      {"scales_input_in_place", "round", aliasing,
       "with positive `decimals`, scales a contiguous input where it lies",
       scales_input_in_place, {input_modified}, {"decimals>0", "input:contiguous", "?!call=inplace"}},
      {"clears_out_first", "round", aliasing,
       "clears `out` first, though it may be the input",
       clears_out_first, {wrong_value, wrong_zero_sign}, {"shared-storage", "call=out"}},
      {"same_input_once", "stack", aliasing,
       "along dim 0, skips a second input that has the first one's address",
       same_input_once, {unwritten_output}, {"shared-storage", "?inputs>1", "?dim:default"}},
  };
  // clang-format on
}

}  // namespace opcert::zoo
