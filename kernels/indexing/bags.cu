// embedding_bag: the sum, mean or maximum of the rows that each bag of indices points at.
#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/core/run.h>
#include <opcert/kernels/indexing/scatter.h>
#include <opcert/kernels/layers/plain.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* bags_path = "bag.runs";

// An index outside the table counts as padding.
struct Bags {
  __device__ std::int64_t start_of(std::int64_t bag) const {
    if (!offsets.present) return bag * index.shape[1];
    if (bag == offsets.shape[0]) return count;
    const auto start = offsets.read_index(bag * offsets.strides[0]);
    return start < 0 ? 0 : start > count ? count : start;
  }

  __device__ bool counts(std::int64_t row) const {
    return row != padding && row >= 0 && row < weight.shape[0];
  }

  Strided index;
  Strided weight;
  Strided offsets;
  Strided factors;
  Strided out;
  std::int64_t count;  // of the indices
  std::int64_t padding;
  Combining how;
};

// A thread takes one column of one bag.
struct ReduceBag : Bags {
  __device__ void operator()(std::int64_t element) const {
    const std::int64_t bag = element / out.shape[1];
    const std::int64_t column = element % out.shape[1] * weight.strides[1];
    const std::int64_t end = start_of(bag + 1);
    double total = 0;
    std::int64_t members = 0;
    for (std::int64_t i = start_of(bag); i < end; ++i) {
      const auto row = index.read_index(index.offset(i));
      if (!counts(row)) continue;
      const double term = weight.read(row * weight.strides[0] + column);
      if (how != Combining::amax) {
        total += term * factors.at_or(i, 1);
      } else if (members == 0 || is_nan(term) || term > total) {
        total = term;
      }
      ++members;
    }
    if (how == Combining::mean && members > 0) total /= static_cast<double>(members);
    out.write(out.offset(element), total);
  }
};

// The same in f32, for a run of adjacent columns and a few of the bag's rows at a time. The index,
// the factors and the result are dense.
template <class T>
struct ReduceBagRun : Bags {
  static constexpr int width = run_width(sizeof(T));
  static constexpr int together = 4;

  __device__ void operator()(std::int64_t item) const {
    auto bag = static_cast<unsigned>(item);
    const int column = split(bag, runs) * width;
    const unsigned mask = present<width>(column, static_cast<int>(out.shape[1]));
    const T* const columns = reinterpret_cast<const T*>(weight.data) + column;
    const std::int64_t end = start_of(bag + 1);
    Run<float, width> totals{};
    std::int64_t members = 0;
    OPCERT_NO_UNROLL
    for (std::int64_t first = start_of(bag); first < end; first += together) {
      Fixed<std::int64_t, together> rows;
      Fixed<RunBits<T, width>, together> terms{};
      OPCERT_UNROLL
      for (int k = 0; k < together; ++k)
        rows[k] = first + k < end ? index.read_index(first + k) : -1;
      OPCERT_UNROLL
      for (int k = 0; k < together; ++k) {
        if (counts(rows[k])) {
          terms[k] = load_run<T, width>(columns + rows[k] * weight.strides[0], 1, mask);
        }
      }
      OPCERT_UNROLL
      for (int k = 0; k < together; ++k) {
        if (!counts(rows[k])) continue;
        const float factor =
            factors.present ? convert<float>(reinterpret_cast<const T*>(factors.data)[first + k])
                            : 1;
        take(totals, same_bits<Run<T, width>>(terms[k]), factor, members++ == 0);
      }
    }
    const float divisor = how == Combining::mean && members > 0 ? static_cast<float>(members) : 1;
    Run<T, width> result;
    OPCERT_UNROLL
    for (int c = 0; c < width; ++c) result[c] = convert<T>(totals[c] / divisor);
    store_run<T, width>(reinterpret_cast<T*>(out.data) + (bag * out.shape[1] + column), 1, mask,
                        same_bits<RunBits<T, width>>(result));
  }

  __device__ __forceinline__ void take(Run<float, width>& totals, const Run<T, width>& terms,
                                       float factor, bool first) const {
    if (how != Combining::amax) {
      OPCERT_UNROLL
      for (int c = 0; c < width; ++c) totals[c] += convert<float>(terms[c]) * factor;
      return;
    }
    OPCERT_UNROLL
    for (int c = 0; c < width; ++c) {
      const auto term = convert<float>(terms[c]);
      if (first || isnan(term) || term > totals[c]) totals[c] = term;
    }
  }

  Divider runs;  // in a row
};

void embedding_bag(const Call& call) {
  const View index = index_of(call, 0);
  const View weight = floating_tensor(call, 1);
  const std::optional<View> offsets = optional_tensor(call, 2);
  const std::optional<View> factors = optional_tensor(call, 3);
  const std::string_view mode = text_attr(call, "mode", "mean");
  require(mode == "sum" || mode == "mean" || mode == "max", "mode must be sum, mean or max");
  require(weight.rank() == 2, "weight must be a matrix");
  require(index.rank() == (offsets ? 1 : 2),
          "the input must be a vector with offsets, or a matrix without");
  require(!offsets || index_of(call, 2).rank() == 1, "the offsets must be a vector");
  require(!factors || mode == "sum", "only a sum takes per_sample_weights");
  require(!factors || (factors->shape == index.shape && factors->dtype == weight.dtype),
          "per_sample_weights must have the shape of the input and the dtype of weight");
  const std::int64_t rows = weight.shape[0];
  std::int64_t padding = -1;
  if (call.given("padding_idx")) {
    padding = call.integer("padding_idx", 0);
    require(padding >= -rows && padding < rows, "padding_idx must be a row of weight");
    if (padding < 0) padding += rows;
  }
  const bool closed = call.integer("include_last_offset", 0) != 0;
  const std::int64_t bags = offsets ? offsets->shape[0] - (closed ? 1 : 0) : index.shape[0];
  require(bags >= 0, "there must be a last offset");
  const View out = call.result(weight.dtype, {bags, weight.shape[1]});
  const Combining how = mode == "sum"    ? Combining::sum
                        : mode == "mean" ? Combining::mean
                                         : Combining::amax;
  if (out.numel() == 0) return;
  const Bags task{Strided::of(index),
                  Strided::of(weight),
                  Strided::of(offsets),
                  Strided::of(factors),
                  Strided::of(out),
                  index.numel(),
                  padding,
                  how};
  if (!is_fast_float(weight.dtype) || weight.strides[1] != 1 || !is_dense(index) ||
      (factors && !is_dense(*factors)) || !is_dense(out) || !fits_32_bits(out)) {
    return for_each_index(call, out.numel(), ReduceBag{task});
  }
  call.note_path(bags_path);
  visit_fast_float(weight.dtype, [&]<class T>(Tag<T>) {
    const std::int64_t runs = ceil_div(out.shape[1], ReduceBagRun<T>::width);
    for_each_index(call, bags * runs, ReduceBagRun<T>{task, Divider::by(runs)});
  });
}

}  // namespace

Family bag_family() { return {{{"embedding_bag", embedding_bag}}, {bags_path}}; }

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
