// sort, argsort and topk. The general path is a stable merge sort of (key, index) pairs. In each
// launch a thread writes one run of a row and reads only what earlier launches wrote, so none waits
// for another.
#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/row_major.h>
#include <opcert/kernels/order/keys.h>
#include <opcert/kernels/rows/plan.h>

#include <optional>
#include <utility>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* runs_path = "sort.runs";
constexpr const char* merge_path = "sort.merge";

constexpr std::int64_t merged_run = 16;

struct alignas(16) Entry {
  std::uint64_t key;
  std::int64_t index;
};

__device__ inline std::int64_t lesser(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

// The rows of the input, the values and the indices, in that order.
struct Rows {
  // A thread's run is entries [first, end) of its row.
  struct Run {
    std::int64_t row;
    std::int64_t first;
    std::int64_t end;
  };

  __device__ Run my_run() const {
    const std::int64_t row = thread_index() / runs;
    const std::int64_t first = (thread_index() - row * runs) * merged_run;
    return {row, first, lesser(first + merged_run, length)};
  }

  WideIndexer<3> starts;
  Fixed<std::int64_t, 3> steps;
  std::int64_t count;
  std::int64_t length;
  std::int64_t runs;  // in each row
};

// Ascends with the value. Both zeros have one key, and every NaN has the largest.
__device__ std::uint64_t key_of(const void* x, std::int64_t offset, DType dtype) {
  constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
  if (dtype <= DType::i64) {
    return static_cast<std::uint64_t>(load_as<std::int64_t>(x, offset, dtype)) ^ sign;
  }
  const auto value = load_as<double>(x, offset, dtype);
  if (isnan(value)) return UINT64_MAX;
  const auto bits = static_cast<std::uint64_t>(__double_as_longlong(value));
  return value < 0 ? ~bits : bits | sign;
}

__global__ void sort_runs(__grid_constant__ InPlace<Rows> rows, const void* x, DType dtype,
                          bool descending, Entry* entries) {
  const Rows::Run run = rows.my_run();
  if (run.row >= rows.count) return;
  const std::int64_t start = rows.starts.offsets(run.row)[0];
  Entry* const row = entries + run.row * rows.length;
  for (std::int64_t i = run.first; i < run.end; ++i) {
    const std::uint64_t ascending = key_of(x, start + i * rows.steps[0], dtype);
    const std::uint64_t key = descending ? ~ascending : ascending;
    std::int64_t place = i;
    for (; place > run.first && row[place - 1].key > key; --place) row[place] = row[place - 1];
    row[place] = {key, i};
  }
}

// Merges neighbouring sorted stretches of `width` entries, a power of two. Ties go to the left one.
__global__ void merge_runs(__grid_constant__ InPlace<Rows> rows, std::int64_t width,
                           const Entry* from, Entry* to) {
  const Rows::Run run = rows.my_run();
  if (run.row >= rows.count) return;
  const Entry* const row = from + run.row * rows.length;
  const std::int64_t begin = run.first / (2 * width) * (2 * width);
  const std::int64_t middle = lesser(begin + width, rows.length);
  const std::int64_t end = lesser(middle + width, rows.length);

  // When this run's first entry is written, left + right is `both`.
  const std::int64_t both = run.first + middle;
  std::int64_t left = both - lesser(end, both - begin);
  for (std::int64_t high = lesser(middle, run.first); left < high;) {
    const std::int64_t probe = (left + high) / 2;
    if (row[probe].key <= row[both - 1 - probe].key) {
      left = probe + 1;
    } else {
      high = probe;
    }
  }
  std::int64_t right = both - left;
  for (std::int64_t i = run.first; i < run.end; ++i) {
    const bool takes_left = right == end || (left < middle && row[left].key <= row[right].key);
    to[run.row * rows.length + i] = row[takes_left ? left++ : right++];
  }
}

template <class T>
__global__ void write_results(__grid_constant__ InPlace<Rows> rows, std::int64_t kept,
                              const Entry* entries, const T* x, T* values, std::int64_t* indices) {
  const std::int64_t row = thread_index() / kept;
  if (row >= rows.count) return;
  const std::int64_t place = thread_index() - row * kept;
  const std::int64_t index = entries[row * rows.length + place].index;
  const auto start = rows.starts.offsets(row);
  if (values != nullptr)
    values[start[1] + place * rows.steps[1]] = x[start[0] + index * rows.steps[0]];
  indices[start[2] + place * rows.steps[2]] = index;
}

const Entry* sorted_entries(const Call& call, const Rows& rows, const View& x, bool descending) {
  const bool merges = rows.runs > 1;
  call.note_path(merges ? merge_path : runs_path);
  auto* current = static_cast<Entry*>(call.scratch(x.numel() * sizeof(Entry) * (merges ? 2 : 1)));
  Entry* spare = current + x.numel();
  const LaunchConfig config = threads_for(rows.count * rows.runs);
  enqueue(call, sort_runs, config, rows, x.data, x.dtype, descending, current);
  for (std::int64_t width = merged_run; width < rows.length; width *= 2) {
    enqueue(call, merge_runs, config, rows, width, current, spare);
    std::swap(current, spare);
  }
  return current;
}

// Nothing if the fast paths cannot take the dtype or the layouts. `first` is the first result.
std::optional<KeyRows> key_rows(const View& x, const View& first, const View& indices, int axis,
                                bool descending) {
  const int bits = 8 * size_of(x.dtype);
  const RowPlan plan = RowPlan::of({x, first, indices}, 1U << axis, true);
  if ((bits != 16 && bits != 32) || plan.kept.rank() > 2 || !fits_32_bits(x) ||
      !fits_32_bits(first) || !fits_32_bits(indices)) {
    return std::nullopt;
  }
  const unsigned all = ~0U >> (32 - bits);
  const int fraction = info(x.dtype).digits - 1;
  KeyRows rows{.x = x.data,
               .values = first.dtype == x.dtype ? first.data : nullptr,
               .indices = reinterpret_cast<std::int64_t*>(indices.data),
               .across = Divider::by(plan.kept.shape[0]),
               .count = static_cast<int>(plan.rows),
               .length = static_cast<int>(plan.length),
               .kept = static_cast<int>(first.shape[axis]),
               .bits = bits,
               .infinity = is_floating(x.dtype) ? all / 2 >> fraction << fraction : 0,
               .reversal = descending ? all : 0};
  for (int i = 0; i < 3; ++i) {
    rows.steps[i] = static_cast<int>(plan.along.strides[i][0]);
    for (int dim = 0; dim < plan.kept.rank(); ++dim) {
      rows.strides[dim][i] = static_cast<int>(plan.kept.strides[i][dim]);
    }
  }
  return rows;
}

// Keeps the first `count` of each row, or all.
void order(const Call& call, bool with_values, bool descending, std::optional<std::int64_t> count) {
  const View x = with_a_dim(call.tensor(0));
  if (is_complex(x.dtype)) throw Refused("complex numbers have no order");
  const int axis = wrap_dim(call.integer("dim", -1), x.rank());
  const std::int64_t length = x.shape[axis];
  if (count && (*count < 0 || *count > length)) throw Refused("k is out of range");
  Dims shape = call.tensor(0).shape;
  if (!shape.empty()) shape[axis] = count.value_or(length);
  const View first = with_a_dim(call.result(with_values ? x.dtype : i64, shape));
  const View indices = with_values ? with_a_dim(call.result(i64, shape, OutDType::same, 1)) : first;
  if (first.numel() == 0) return;
  if (share_memory(first, x) || share_memory(indices, x) ||
      (with_values && share_memory(first, indices))) {
    throw Refused("out overlaps another tensor");
  }

  if (const std::optional<KeyRows> keys = key_rows(x, first, indices, axis, descending)) {
    if (select_first(call, *keys)) return;
    if constexpr (on_gpu) return radix_sort(call, *keys);
  }

  Dims others = x.shape;
  others[axis] = 1;
  const Rows rows{row_major_indexer<3>(others, {x.strides, first.strides, indices.strides}),
                  {{x.strides[axis], first.strides[axis], indices.strides[axis]}},
                  others.product(),
                  length,
                  ceil_div(length, merged_run)};
  const Entry* const entries = sorted_entries(call, rows, x, descending);
  visit_size(x.dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    enqueue(call, write_results<T>, threads_for(first.numel()), rows, first.shape[axis], entries,
            reinterpret_cast<const T*>(x.data),
            with_values ? reinterpret_cast<T*>(first.data) : nullptr,
            reinterpret_cast<std::int64_t*>(indices.data));
  });
}

void sort(const Call& call) { order(call, true, call.integer("descending", 0) != 0, {}); }
void argsort(const Call& call) { order(call, false, call.integer("descending", 0) != 0, {}); }
void topk(const Call& call) {
  order(call, true, call.integer("largest", 1) != 0, call.integer("k", -1));
}

}  // namespace

Family order_family() {
  return {{{"sort", sort}, {"argsort", argsort}, {"topk", topk}},
          {runs_path, merge_path, select_path},
          {block_radix_path, device_radix_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
