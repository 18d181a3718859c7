// Kernels that mistake where elements lie: strides, offsets and alignment.
#include <algorithm>
#include <cstdlib>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

bool is_plain_copy(const Job& job) {
  return job.x().dtype == job.out->dtype && job.x().shape() == job.out->shape();
}

void ignores_strides(Job& job) {
  job.misread(0, job.x().as_if_contiguous());
  job.run();
}

void shares_first_strides(Job& job) {
  const Tensor first = job.x();
  for (int i = 1; i < std::ssize(job.inputs); ++i) {
    if (job.inputs[i].shape() == first.shape() && job.inputs[i].layout.is_dense() &&
        first.contiguous()) {
      job.misread(i, job.inputs[i].with_strides(first.layout.strides));
    }
  }
  job.run();
}

void ignores_row_pitch(Job& job) {
  const Layout& layout = job.x().layout;
  if (layout.rank() == 2 && layout.strides[1] == 1 && layout.strides[0] > 0) {
    job.misread(0, job.x().as_if_contiguous());
  }
  job.run();
}

void last_input_stepped(Job& job) {
  job.result();
  const Tensor last = job.inputs.back();
  if (job.inputs.size() > 2 && last.rank() == 1 && last.layout.strides[0] > 1) {
    job.misread(static_cast<int>(job.inputs.size()) - 1, last.as_if_contiguous());
  }
  job.run();
}

void transposed_out(Job& job) {
  const Tensor& out = job.result();
  const bool packed = out.layout.is_dense() && out.layout.span_begin() == out.layout.offset;
  (packed ? out.as_if_contiguous() : out).assign(job.right());
}

void equal_strides_as_flat(Job& job) {
  const Tensor& out = job.result();
  const Dims& strides = out.layout.strides;
  if (is_plain_copy(job) && job.x().layout.strides == strides &&
      std::ranges::all_of(strides, [](std::int64_t stride) { return stride > 0; })) {
    out.as_if_contiguous().assign(job.x().as_if_contiguous());
  } else {
    job.run();
  }
}

void inplace_on_a_copy(Job& job) {
  job.result();
  if (job.call().form == OPCERT_FORM_INPLACE && !job.x().contiguous()) {
    job.out = job.inputs[0] = job.x().dense_copy();
  }
  job.run();
}

void scalar_offset_dropped(Job& job) {
  for (int i = 0; i < std::ssize(job.inputs); ++i) {
    Tensor input = job.inputs[i];
    if (input.rank() > 0) continue;
    input.layout.offset = 0;
    job.misread(i, input);
  }
  job.run();
}

void vector_load_rounds_down(Job& job) {
  Tensor x = job.x();
  if (is_plain_copy(job) && x.contiguous() && job.out->contiguous() &&
      x.numel() * size_of(x.dtype) >= 16) {
    x.base -= x.misalignment();
    job.misread(0, x);
  }
  job.run();
}

void pitch_unchecked(Job& job) {
  const Tensor x = job.x();
  if (x.rank() == 2 && x.layout.strides[1] == 1 && x.layout.strides[0] > 0 &&
      x.misalignment() == 0 && x.inner() * size_of(x.dtype) % 16 == 0) {
    const std::int64_t lanes = 16 / size_of(x.dtype);
    job.misread(0, x.with_strides({x.layout.strides[0] / lanes * lanes, 1}));
  }
  job.run();
}

void paired_stores(Job& job) {
  const Tensor& out = job.result();
  if (out.dtype == f16 && out.contiguous() && out.numel() >= 2 && out.misalignment() % 4 != 0) {
    throw Stop{OPCERT_FAILED, "misaligned address"};
  }
  job.run();
}

void unit_dim_stride(Job& job) {
  const Tensor x = job.x();
  if (x.contiguous() && x.rank() >= 2 && x.numel() > 0) {
    const std::int64_t step = x.layout.strides.back();
    Dims strides = Layout::row_major(x.shape()).strides;
    for (std::int64_t& stride : strides) stride *= step;
    // Past the unmapped zone, a read crashes or not by what the system has put there.
    const bool near = std::abs(step) * x.numel() * size_of(x.dtype) < std::int64_t{1} << 25;
    if (near) job.misread(0, x.with_strides(strides));
  }
  job.run();
}

void channels_last_as_flat(Job& job) {
  const auto channels_last = [](const Tensor& input) {
    return input.rank() == 4 &&
           input.layout.strides == Layout::channels_last(input.shape()).strides;
  };
  if (job.integer("dim") == 1 && std::ranges::all_of(job.inputs, channels_last)) {
    for (int i = 0; i < std::ssize(job.inputs); ++i)
      job.misread(i, job.inputs[i].as_if_contiguous());
  }
  job.run();
}

void stride_sign_lost(Job& job) {
  Tensor x = job.x();
  x.layout.offset = x.layout.span_begin();
  for (std::int64_t& stride : x.layout.strides) stride = std::abs(stride);
  job.misread(0, x);
  job.run();
}

void broadcast_rows_once(Job& job) {
  const Tensor& x = job.x();
  const Integers dims = job.integers("dims");
  const bool once = x.rank() >= 2 && x.layout.strides[0] == 0 && dims.size() == 1 &&
                    (dims[0] + x.rank()) % x.rank() != 0;
  job.write_only([&](std::int64_t i) { return !once || i < x.numel() / x.shape()[0]; });
}

}  // namespace

std::vector<Specimen> layout_faults() {
  // clang-format off
  return {
      {"ignores_strides", "round", "Strided input",
       "reads the input as if it were contiguous",
       ignores_strides, {wrong_value, stray_read}, {"input:non-contiguous"}},
      {"shares_first_strides", "stack", "Strided input",
       "reads every dense input with the strides of a contiguous first one",
       shares_first_strides, {wrong_value, stray_read}, {"tensors:permuted", "?inputs>1"}},
      {"ignores_row_pitch", "fft_fftshift", "Strided input",
       "takes a matrix with unit inner stride to be packed",
       ignores_row_pitch, {wrong_value, stray_read},
       {"input:non-contiguous|input:gaps", "rank<3", "?rank>1", "?!input:inner-stride"}},
      {"last_input_stepped", "hstack", "Strided input",
       "drops the step of the last of three or more vectors",
       last_input_stepped, {wrong_value},
       {"tensors:non-contiguous|tensors:inner-stride|tensors:gaps", "inputs>2", "rank<2"}},
      {"transposed_out", "round", "Strided out, in-place",
       "writes any dense `out` in row-major order",
       transposed_out, {wrong_value}, {"out:permuted", "?!out:gaps"}},
      {"equal_strides_as_flat", "copy", "Strided out, in-place",
       "copies flat whenever both sides have the same strides",
       equal_strides_as_flat, {stray_write, unwritten_output},
       {"src:non-contiguous|src:gaps", "out:non-contiguous|out:gaps"}},
      {"inplace_on_a_copy", "round", "Strided out, in-place",
       "in place, works on a contiguous copy and never writes it back",
       inplace_on_a_copy, {wrong_value},
       {"input:non-contiguous", "call=inplace", "?values:fraction", "?dtypes=f16,bf16,f32,f64"}},
      {"scalar_offset_dropped", "stack", "Offset, alignment",
       "reads a 0-dim input at its storage's base",
       scalar_offset_dropped, {wrong_value}, {"tensors:offset", "tensors:0-dim"}},
      {"vector_load_rounds_down", "copy", "Offset, alignment",
       "16-byte loads drop the low bits of the address",
       vector_load_rounds_down, {wrong_value, unwritten_output},
       {"src:unaligned", "src:contiguous", "out:contiguous", "?dtypes!=c128", "?tensor-bytes>*"}, 16},
      {"pitch_unchecked", "cat", "Offset, alignment",
       "checks base and width for vector loads, but not the row pitch",
       pitch_unchecked, {wrong_value},
       {"tensors:gaps|tensors:non-contiguous", "row-bytes%16==0", "rank<3", "?rank>1", "?!tensors:unaligned", "?!tensors:inner-stride", "?dtypes!=c128"}, 32},
      {"paired_stores", "round", "Offset, alignment",
       "stores f16 in pairs, which traps at an odd offset of `out`",
       paired_stores, {crash}, {"out:unaligned", "out:contiguous", "dtypes=f16", "?elements>1"}},
      {"unit_dim_stride", "roll", "Size-1 dims, channels-last",
       "steps through a contiguous input by its last stride, even where that dim has size 1",
       unit_dim_stride, {wrong_value, stray_read},
       {"input:idle-strides", "?input:size-1-dim", "?rank>1"}},
      {"channels_last_as_flat", "cat", "Size-1 dims, channels-last",
       "joins channels-last inputs along dim 1 as if they were row-major",
       channels_last_as_flat, {wrong_value},
       {"tensors:permuted", "rank>3", "rank<5", "?axis:not-first", "?axis:not-last"}},
      {"stride_sign_lost", "fft_ifftshift", "Zero and negative strides",
       "takes the magnitude of each stride",
       stride_sign_lost, {wrong_value}, {"input:negative-stride"}},
      {"broadcast_rows_once", "roll", "Zero and negative strides",
       "visits a broadcast dim once if it is not the one rolled",
       broadcast_rows_once, {unwritten_output}, {"input:broadcast", "?axis:not-first", "?rank>1"}},
  };
  // clang-format on
}

}  // namespace opcert::zoo
