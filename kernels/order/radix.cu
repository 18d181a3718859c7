// Stable radix sorts by CUB, for a GPU only: within a block where rows fit one, and else of all
// rows at once.
#include <opcert/kernels/order/keys.h>

#include <bit>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr int held = 16;  // keys in a thread

int bits_below(int count) { return std::bit_width(static_cast<unsigned>(count - 1)); }

// A block takes as many whole rows as it can hold, and sorts them by key and then by row.
template <int threads>
__global__ void __launch_bounds__(threads, 1024 / threads)
    sort_in_block(__grid_constant__ InPlace<KeyRows> rows, Divider length, int rows_each,
                  int row_bits) {
  using Sort = cub::BlockRadixSort<unsigned, threads, held, unsigned>;
  using Exchange = cub::BlockExchange<unsigned, threads, held>;
  __shared__ union {
    typename Sort::TempStorage sort;
    typename Exchange::TempStorage exchange;
  } storage;
  const int first_row = blockIdx.x * rows_each;
  const unsigned count = min(rows_each, rows.count - first_row) * rows.length;
  const auto element_at = [&](unsigned position) {
    const int index = split(position, length);
    return rows.element(rows.starts(first_row + position), index);
  };

  unsigned keys[held];
  unsigned positions[held];
  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) keys[k] = element_at(min(k * threads + threadIdx.x, count - 1));
  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) {
    // What lies past the end stays there, since the sort is stable.
    keys[k] = k * threads + threadIdx.x < count ? rows.key(keys[k]) : ~0U;
    positions[k] = threadIdx.x * held + k;
  }
  Exchange(storage.exchange).StripedToBlocked(keys, keys);
  OPCERT_NO_UNROLL
  for (int round = 0; round < (row_bits > 0 ? 2 : 1); ++round) {
    if (round > 0) {
      OPCERT_UNROLL
      for (int k = 0; k < held; ++k) {
        keys[k] = min(positions[k], count - 1);
        split(keys[k], length);
      }
    }
    __syncthreads();
    Sort(storage.sort).Sort(keys, positions, 0, round == 0 ? rows.bits : row_bits);
  }
  __syncthreads();
  Exchange(storage.exchange).BlockedToStriped(positions, positions);

  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) keys[k] = element_at(min(positions[k], count - 1));
  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) {
    unsigned row = k * threads + threadIdx.x;
    if (row >= count) break;
    const int place = split(row, length);
    if (place >= rows.kept) continue;
    rows.write(rows.starts(first_row + row), place, positions[k] - row * rows.length, keys[k]);
  }
}

template <int threads>
bool sort_in_blocks(const Call& call, const KeyRows& rows) {
  const int rows_each = std::min(threads * held / rows.length, rows.count);
  if (rows_each == 0) return false;
  call.note_path(block_radix_path);
  enqueue(call, sort_in_block<threads>, grid_of(ceil_div(rows.count, rows_each), threads), rows,
          Divider::by(rows.length), rows_each, bits_below(rows_each));
  return true;
}

// The number of its row leads each key.
__global__ void make_keys(__grid_constant__ InPlace<KeyRows> rows, Divider length,
                          std::uint64_t* keys, int* indices) {
  unsigned row = thread_index();
  const int index = split(row, length);
  if (row >= rows.count) return;
  keys[thread_index()] =
      std::uint64_t{row} << rows.bits | rows.key(rows.element(rows.starts(row), index));
  indices[thread_index()] = index;
}

__global__ void write_sorted(__grid_constant__ InPlace<KeyRows> rows, Divider kept,
                             const int* indices) {
  unsigned row = thread_index();
  const int place = split(row, kept);
  if (row >= rows.count) return;
  const int index = indices[row * rows.length + place];
  const KeyRows::Starts starts = rows.starts(row);
  rows.write(starts, place, index, rows.values != nullptr ? rows.element(starts, index) : 0);
}

template <class T>
cub::DoubleBuffer<T> two_buffers(const Call& call, int count) {
  const auto one = [&] { return static_cast<T*>(call.scratch(count * sizeof(T))); };
  return {one(), one()};
}

void sort_on_device(const Call& call, const KeyRows& rows) {
  call.note_path(device_radix_path);
  const int count = rows.count * rows.length;
  auto keys = two_buffers<std::uint64_t>(call, count);
  auto indices = two_buffers<int>(call, count);
  enqueue(call, make_keys, threads_for(count), rows, Divider::by(rows.length), keys.Current(),
          indices.Current());
  std::size_t bytes = 0;
  const auto sort = [&](void* storage) {
    check(cub::DeviceRadixSort::SortPairs(storage, bytes, keys, indices, count, 0,
                                          rows.bits + bits_below(rows.count),
                                          static_cast<cudaStream_t>(call.stream())));
  };
  sort(nullptr);  // only finds `bytes`
  sort(call.scratch(bytes));
  enqueue(call, write_sorted, threads_for(rows.count * rows.kept), rows, Divider::by(rows.kept),
          indices.Current());
}

}  // namespace

void radix_sort(const Call& call, const KeyRows& rows) {
  if (sort_in_blocks<256>(call, rows) || sort_in_blocks<512>(call, rows)) return;
  sort_on_device(call, rows);
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
