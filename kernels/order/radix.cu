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
__global__ void __launch_bounds__(threads, threads == 256 ? 3 : 2)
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

// The number of its row leads each key, as far as there is room. A position counts through all
// rows.
__global__ void make_keys(__grid_constant__ InPlace<KeyRows> rows, Divider length, unsigned* keys,
                          unsigned* positions) {
  const unsigned position = thread_index();
  unsigned row = position;
  const int index = split(row, length);
  if (row >= rows.count) return;
  keys[position] =
      std::uint64_t{row} << rows.bits | rows.key(rows.element(rows.starts(row), index));
  positions[position] = position;
}

__global__ void make_row_keys(int count, Divider length, unsigned* keys,
                              const unsigned* positions) {
  if (thread_index() >= count) return;
  unsigned row = positions[thread_index()];
  split(row, length);
  keys[thread_index()] = row;
}

// The keys may be null. Where they tell the element, they save a read from a random place.
__global__ void write_sorted(__grid_constant__ InPlace<KeyRows> rows, Divider kept,
                             const unsigned* keys, const unsigned* positions) {
  unsigned row = thread_index();
  const int place = split(row, kept);
  if (row >= rows.count) return;
  const unsigned first = row * rows.length;
  const int index = positions[first + place] - first;
  const KeyRows::Starts starts = rows.starts(row);
  unsigned element = 0;
  if (rows.values != nullptr && (keys == nullptr || !rows.decode(keys[first + place], element))) {
    element = rows.element(starts, index);
  }
  rows.write(starts, place, index, element);
}

cub::DoubleBuffer<unsigned> two_buffers(const Call& call, int count) {
  const auto one = [&] { return static_cast<unsigned*>(call.scratch(count * sizeof(unsigned))); };
  return {one(), one()};
}

void sort_on_device(const Call& call, const KeyRows& rows) {
  call.note_path(device_radix_path);
  const int count = rows.count * rows.length;
  const Divider length = Divider::by(rows.length);
  auto keys = two_buffers(call, count);
  auto positions = two_buffers(call, count);
  const auto sort = [&](int bits) {
    std::size_t bytes = 0;
    const auto run = [&](void* storage) {
      check(cub::DeviceRadixSort::SortPairs(storage, bytes, keys, positions, count, 0, bits,
                                            static_cast<cudaStream_t>(call.stream())));
    };
    run(nullptr);  // only finds `bytes`
    run(call.scratch(bytes));
  };
  const int row_bits = bits_below(rows.count);
  const bool at_once = rows.bits + row_bits <= 32;
  enqueue(call, make_keys, threads_for(count), rows, length, keys.Current(), positions.Current());
  sort(rows.bits + (at_once ? row_bits : 0));
  if (!at_once) {
    enqueue(call, make_row_keys, threads_for(count), count, length, keys.Current(),
            positions.Current());
    sort(row_bits);
  }
  enqueue(call, write_sorted, threads_for(rows.count * rows.kept), rows, Divider::by(rows.kept),
          at_once ? keys.Current() : nullptr, positions.Current());
}

}  // namespace

void radix_sort(const Call& call, const KeyRows& rows) {
  if (sort_in_blocks<256>(call, rows) || sort_in_blocks<512>(call, rows)) return;
  sort_on_device(call, rows);
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
