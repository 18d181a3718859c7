// Kernels of the movement, indexing and order families: wrong ones, and right ones that use the
// freedom which the rules leave.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

void masks_by_multiplying(Job& job) {
  job.write_values([&](std::int64_t i) -> std::optional<Scalar> {
    if (!is_floating(job.x().dtype) || std::isfinite(job.x().real(i))) return std::nullopt;
    return job.right().real(i) == 0 ? std::optional<Scalar>(std::nan("")) : std::nullopt;
  });
}

void diagonal_in_32_bits(Job& job) {
  job.set_attr("diagonal", {static_cast<std::int32_t>(job.integer("diagonal"))});
  job.run();
}

void crops_at_the_end(Job& job) {
  job.result();
  Integers widths = job.integers("pad");
  if (widths.size() > 1 && widths[0] < 0) std::swap(widths[0], widths[1]);
  job.set_attr("pad", widths);
  job.run();
}

void index_as_contiguous(Job& job) {
  if (job.inputs[1].layout.is_dense() &&
      job.inputs[1].layout.span_begin() == job.inputs[1].layout.offset) {
    job.misread(1, job.inputs[1].as_if_contiguous());
  }
  job.run();
}

void index_in_16_bits(Job& job) {
  job.result();
  const Tensor index = job.inputs[1] = job.inputs[1].dense_copy();
  for (std::int64_t i = 0; i < index.numel(); ++i) index.set(i, std::fmod(index.real(i), 65536));
  job.run();
}

void zeroes_padding_row(Job& job) {
  const Tensor result = job.run();
  if (job.integers("padding_idx").empty()) return;
  for (std::int64_t i = 0; i < result.numel(); ++i) {
    const double row = job.x().real(i / result.inner());
    if (row == static_cast<double>(job.integer("padding_idx"))) result.set(i, 0.0);
  }
}

int axis_of(const Job& job) {
  const std::int64_t dim = job.integer("dim");
  return static_cast<int>(dim < 0 ? dim + job.x().rank() : dim);
}

// A scatter_add of floats from its last index to its first, in the tensor's own type. Each update
// adds to the running sum, or else to the value that the element had at the start.
void add_backwards(Job& job, bool atomic) {
  const Tensor& index = job.inputs[1];
  if (!is_floating(job.x().dtype) || job.x().rank() == 0 || index.rank() == 0 ||
      job.inputs[2].rank() == 0) {
    job.run();
    return;
  }
  const Tensor& result = job.result();
  const Tensor sums = job.x().dense_copy();
  for (std::int64_t i = index.numel() - 1; i >= 0; --i) {
    Dims position = unravel(i, index.shape());
    const double term = job.inputs[2].real(ravel(position, job.inputs[2].shape()));
    position[axis_of(job)] = static_cast<std::int64_t>(index.real(i));
    const std::int64_t target = ravel(position, sums.shape());
    sums.set(target, (atomic ? sums : job.x()).real(target) + term);
  }
  result.assign(sums);
}

void loses_updates(Job& job) { add_backwards(job, false); }
void adds_backwards(Job& job) { add_backwards(job, true); }

// Calls change(values, indices) for each row of an argsort, with the right indices.
template <class Change>
void change_rows(Job& job, Change change) {
  const Tensor result = job.run();
  const Tensor& x = job.x();
  if (x.rank() == 0 || x.numel() == 0) return;
  const std::int64_t length = x.shape()[axis_of(job)];
  const std::int64_t step = x.shape().product(axis_of(job) + 1, x.rank());
  std::vector<Scalar> values(length);
  Integers indices(length);
  for (std::int64_t row = 0; row < x.numel() / length; ++row) {
    const std::int64_t start = row / step * step * length + row % step;
    for (std::int64_t i = 0; i < length; ++i) {
      values[i] = x.get(start + i * step);
      indices[i] = std::get<std::int64_t>(result.get(start + i * step));
    }
    change(values, indices);
    for (std::int64_t i = 0; i < length; ++i) result.set(start + i * step, indices[i]);
  }
}

// Calls change(first, last) for each run of equal values.
template <class Change>
void change_ties(Job& job, Change change) {
  change_rows(job, [&](const std::vector<Scalar>& values, Integers& indices) {
    for (auto first = indices.begin(); first != indices.end();) {
      const auto last = std::find_if(first + 1, indices.end(),
                                     [&](std::int64_t i) { return values[i] != values[*first]; });
      change(first, last);
      first = last;
    }
  });
}

void descends_by_reversing(Job& job) {
  change_ties(job, [&](auto first, auto last) {
    if (job.integer("descending") != 0) std::reverse(first, last);
  });
}

void reverses_free_ties(Job& job) {
  change_ties(job, [&](auto first, auto last) {
    if (job.integer("stable") == 0) std::reverse(first, last);
  });
}

void looks_values_up(Job& job) {
  change_ties(job, [](auto first, auto last) { std::fill(first + 1, last, *first); });
}

void nan_always_last(Job& job) {
  change_rows(job, [](const std::vector<Scalar>& values, Integers& indices) {
    std::ranges::stable_partition(
        indices, [&](std::int64_t i) { return !std::isnan(to_double(values[i])); });
  });
}

void integer_keys_as_floats(Job& job) {
  if (job.x().dtype == i32 || job.x().dtype == i64) {
    job.wait();
    const Tensor keys = Tensor::temporary(f32, job.x().shape());
    for (std::int64_t i = 0; i < keys.numel(); ++i) keys.set(i, job.x().get(i));
    job.inputs[0] = keys;
  }
  job.run();
}

}  // namespace

std::vector<Specimen> index_faults() {
  constexpr std::string_view axes = "Axes and arguments";
  constexpr std::string_view order = "Ties";
  // clang-format off
  return {
      {"masks_by_multiplying", "tril", "NaN, infinity, −0, subnormal",
       "multiplies by a mask, so that NaN and infinity survive it",
       masks_by_multiplying, {wrong_value}, {"values:non-finite", "?dtypes=f16,bf16,f32,f64|dtypes!=c64,c128"}},
      {"diagonal_in_32_bits", "triu", "32-bit overflow",
       "holds `diagonal` in 32 bits",
       diagonal_in_32_bits, {wrong_value}, {"diagonal>2147483647|diagonal<-2147483648"}},
      {"crops_at_the_end", "pad", axes,
       "takes a negative first width off the other end",
       crops_at_the_end, {wrong_value}, {"pad:negative"}},
      {"index_as_contiguous", "gather", "Strided input",
       "reads a dense index in memory order",
       index_as_contiguous, {wrong_value}, {"index:permuted"}},
      {"index_in_16_bits", "index_select", "32-bit overflow",
       "holds an index in 16 bits",
       index_in_16_bits, {wrong_value}, {"axis-length>65536"}, 140000, Profile::standard},
      {"zeroes_padding_row", "embedding", axes,
       "gives zeros for the row of `padding_idx`",
       zeroes_padding_row, {wrong_value}, {"padding_idx:given"}},
      {"loses_updates", "scatter_add", "Races",
       "adds without atomics, so that of several updates one stays",
       loses_updates, {wrong_value, inaccurate}, {"dtypes=f16,bf16,f32,f64", "equal values"}},
      {"descends_by_reversing", "argsort", order,
       "descends by reversing an ascending sort, which is not stable",
       descends_by_reversing, {wrong_value}, {"descending=True", "stable=True", "equal values"}},
      {"looks_values_up", "argsort", order,
       "finds each sorted value in the input, and so repeats the index of a tie",
       looks_values_up, {wrong_value}, {"equal values"}},
      {"nan_always_last", "argsort", "NaN, infinity, −0, subnormal",
       "puts NaN last in a descending sort too",
       nan_always_last, {wrong_value}, {"descending=True", "values:nan"}},
      {"integer_keys_as_floats", "argsort", "Integers through floats",
       "compares wide integers as f32",
       integer_keys_as_floats, {wrong_value}, {"magnitude>16777216", "dtypes=i32,i64"}},
      {"adds_backwards", "scatter_add", "Right",
       "adds from the last index to the first, rounding to the tensor's type each time",
       adds_backwards},
      {"reverses_free_ties", "argsort", "Right",
       "reverses ties unless `stable` is set",
       reverses_free_ties},
  };
  // clang-format on
}

}  // namespace opcert::zoo
