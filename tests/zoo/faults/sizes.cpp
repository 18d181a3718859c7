// Kernels that are wrong at some sizes: tails, launch limits, narrow indices, ranks, long lists.
#include <algorithm>
#include <csignal>
#include <cstring>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

void one_too_many(Job& job) {
  const Tensor out = job.run();
  if (out.numel() == 0 || !out.contiguous()) return;
  std::memset(out.data() + out.numel() * size_of(out.dtype), 0, size_of(out.dtype));
}

void one_unwritten(Job& job) {
  job.write_only([&](std::int64_t i) { return i + 1 < job.result().numel(); });
}

void reads_whole_vectors(Job& job) {
  job.run();
  const Tensor& x = job.x();
  if (!x.contiguous()) return;
  const std::int64_t bytes = x.numel() * size_of(x.dtype);
  const volatile std::byte* data = x.data();
  for (std::int64_t i = bytes; i % 16 != 0; ++i) [[maybe_unused]]
    const std::byte lane = data[i];
}

void wide_path_drops_tail(Job& job) {
  const std::int64_t count = job.x().numel();
  const bool wide = job.x().dtype == bf16 && job.x().contiguous() && count >= 4096;
  job.write_only([&](std::int64_t i) { return !wide || i < count / 8 * 8; });
}

void full_last_block(Job& job) {
  const std::int64_t count = job.x().numel();
  // The last block takes count % 256 elements.
  job.write_only([&](std::int64_t i) { return i < (count - 1) / 256 * 256 + count % 256; });
}

void corner_tile(Job& job) {
  const Tensor& x = job.x();
  const bool tiled = x.rank() == 2 && x.shape() == job.out->shape() && x.layout.strides[0] == 1 &&
                     job.out->contiguous() && std::ranges::min(x.shape()) >= 32;
  job.write_only([&](std::int64_t i) {
    return !tiled || i / x.inner() < x.rows() / 32 * 32 || i % x.inner() < x.inner() / 32 * 32;
  });
}

void odd_length_shift(Job& job) {
  opcert_call forward = job.call();
  forward.op = "fft_fftshift";
  Job other(forward);
  other.allocate = [&](DType dtype, const Dims& shape) { return job.request(dtype, shape); };
  other.run();
}

void row_in_one_block(Job& job) {
  job.write_only([&](std::int64_t i) { return i % job.x().inner() < 1024; });
}

void rows_in_grid_y(Job& job) {
  const Tensor& out = job.result();
  if (out.rank() >= 2 && out.rows() > 65535)
    throw Stop{OPCERT_FAILED, "invalid configuration argument"};
  job.run();
}

void batch_in_grid_z(Job& job) {
  const Tensor& x = job.x();
  const std::int64_t plane = x.rank() < 4 ? x.numel() : x.shape().product(2, x.rank());
  job.write_only([&](std::int64_t i) { return i / plane < 65535; });
}

void narrow_offsets(Job& job) {
  const Tensor x = job.x();
  if (x.layout.span_end() <= INT32_MAX) return void(job.run());
  const Tensor read = Tensor::temporary(x.dtype, x.shape());
  for (std::int64_t i = 0; i < x.numel(); ++i) {
    const auto offset = static_cast<std::int32_t>((x.at(i) - x.data()) / size_of(x.dtype));
    read.set_bytes(i, x.data() + std::int64_t{offset} * size_of(x.dtype));
  }
  job.misread(0, read);
  job.run();
}

void narrow_count(Job& job) {
  const Tensor& x = job.x();
  const auto count = static_cast<std::int32_t>(x.numel());
  if (count == x.numel() || x.dtype != job.out->dtype || !x.contiguous() ||
      !job.out->contiguous()) {
    return void(job.run());
  }
  job.wait();
  if (count > 0) std::memmove(job.out->data(), x.data(), std::int64_t{count} * size_of(x.dtype));
}

void modulo_empty_dim(Job& job) {
  const Tensor& x = job.result();
  for (const std::int64_t dim : job.integers("dims")) {
    // As dividing by zero does on x86.
    if (dim >= -x.rank() && dim < x.rank() && x.shape()[(dim + x.rank()) % x.rank()] == 0)
      std::raise(SIGFPE);
  }
  job.run();
}

void later_scalar_refused(Job& job) {
  if (job.x().rank() > 0 && std::ranges::count(job.inputs, 0, &Tensor::rank) > 0) {
    throw Stop{OPCERT_REFUSED, "tensors must have the same number of dimensions"};
  }
  job.run();
}

void empty_input_does_not_promote(Job& job) {
  if (job.out) return void(job.run());
  const auto empty = [](const Tensor& input) { return input.shape() == Dims{0}; };
  if (!std::ranges::all_of(job.inputs, empty)) std::erase_if(job.inputs, empty);
  job.run();
}

void five_dims_at_most(Job& job) {
  Tensor x = job.x();
  if (x.numel() > 0 && x.layout.coalesced().rank() > 5) {
    const auto outermost =
        std::ranges::find_if(x.shape(), [](std::int64_t extent) { return extent > 1; });
    x.layout.strides[outermost - x.shape().begin()] = 0;
    job.misread(0, x);
  }
  job.run();
}

// Input i is read from the pointer of input i % table.
void wrap_inputs(Job& job, int table) {
  job.result();
  for (int i = table; i < std::ssize(job.inputs); ++i) {
    const Tensor& earlier = job.inputs[i % table];
    if (earlier.shape() == job.inputs[i].shape() && earlier.dtype == job.inputs[i].dtype) {
      job.inputs[i] = earlier;
    }
  }
  job.run();
}

void second_launch_repeats_first(Job& job) { wrap_inputs(job, 32); }
void input_number_in_a_byte(Job& job) { wrap_inputs(job, 256); }

}  // namespace

std::vector<Specimen> size_faults() {
  constexpr std::string_view tails = "Paths chosen by size, tails";
  constexpr std::string_view ranks = "Empty, 0-dim, high rank";
  // clang-format off
  return {
      {"one_too_many", "round", tails,
       "writes one element past a contiguous result",
       one_too_many, {stray_write}, {"out:contiguous"}},
      {"one_unwritten", "fft_fftshift", tails,
       "leaves the last element unwritten",
       one_unwritten, {unwritten_output}, {}},
      {"reads_whole_vectors", "round", tails,
       "loads the last vector whole, and uses only its valid lanes",
       reads_whole_vectors, {stray_read}, {"input:contiguous", "tensor-bytes%16!=0"}},
      {"wide_path_drops_tail", "roll", tails,
       "from 4,096 contiguous bf16 elements on, drops the tail of 8-wide vectors",
       wide_path_drops_tail, {unwritten_output},
       {"elements>4096", "elements%8!=0", "input:contiguous", "dtypes=bf16"}, 4097},
      {"full_last_block", "fft_ifftshift", tails,
       "takes a full last block of 256 to be empty",
       full_last_block, {unwritten_output}, {"elements%256==0"}, 256},
      {"corner_tile", "copy", tails,
       "a tiled transpose skips the tile that is partial both ways",
       corner_tile, {unwritten_output},
       {"src:permuted", "out:contiguous", "rank<3", "?rank>1", "row-count>32", "row-count%32!=0", "last-extent>32", "last-extent%32!=0"}, 33 * 33, Profile::standard},
      {"odd_length_shift", "fft_ifftshift", tails,
       "is fftshift, which differs at odd lengths",
       odd_length_shift, {wrong_value, wrong_zero_sign}, {"axis-length%2!=0", "?axis-length>1"}},
      {"row_in_one_block", "fft_fftshift", "Launch limits",
       "one thread per element of a row, and at most 1,024",
       row_in_one_block, {unwritten_output}, {"last-extent>1024"}, 1025},
      {"rows_in_grid_y", "cat", "Launch limits",
       "one block per row in the grid's y, so the launch fails past 65,535",
       rows_in_grid_y, {crash}, {"row-count>65535", "?rank>1"}, 65536},
      {"batch_in_grid_z", "roll", "Launch limits",
       "caps the product of the first two of four or more dims at 65,535",
       batch_in_grid_z, {unwritten_output},
       {"rank>3", "the product of the first two dims"}, 70000, Profile::standard},
      {"narrow_offsets", "copy", "32-bit overflow",
       "computes the input's offsets in 32 bits",
       narrow_offsets, {wrong_value, stray_read, crash},
       {"span>2147483647", "?src:non-contiguous"}, 8, Profile::full,
       {.max_elements = 4096}},
      {"narrow_count", "copy", "32-bit overflow",
       "holds the element count in 32 bits",
       narrow_count, {unwritten_output},
       {"elements>2147483647"}, std::int64_t{1} << 33, Profile::full,
       {.dtypes = OPCERT_U8, .layouts = OPCERT_LAYOUTS_CONTIGUOUS}},
      {"modulo_empty_dim", "roll", ranks,
       "takes the shift modulo an extent of 0",
       modulo_empty_dim, {crash}, {"input:empty", "?dims:given"}},
      {"later_scalar_refused", "hstack", ranks,
       "refuses a 0-dim input after a vector",
       later_scalar_refused, {refused_valid}, {"tensors:0-dim", "?inputs>1"}},
      {"empty_input_does_not_promote", "cat", ranks,
       "drops inputs of shape (0,) before it promotes",
       empty_input_does_not_promote, {wrong_dtype},
       {"tensors:empty", "mixed-dtypes", "call=new", "?dtypes!=c128"}},
      {"five_dims_at_most", "copy", ranks,
       "indexes five dims after merging, and ignores a sixth",
       five_dims_at_most, {wrong_value}, {"rank>5", "src:non-contiguous"}, 64},
      {"second_launch_repeats_first", "stack", "Many inputs",
       "takes 32 inputs a launch, and forgets to advance",
       second_launch_repeats_first, {wrong_value}, {"inputs>32"}, 33},
      {"input_number_in_a_byte", "cat", "Many inputs",
       "holds an input's number in 8 bits",
       input_number_in_a_byte, {wrong_value}, {"inputs>256"}, 257, Profile::standard},
  };
  // clang-format on
}

}  // namespace opcert::zoo
