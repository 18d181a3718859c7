// topk by selection. A block holds a chunk of a row in registers, and finds its k least keys digit
// by digit. Those of all chunks are the next launch's row, until one block has it all and orders
// them.
#include <opcert/kernels/core/prefix.h>
#include <opcert/kernels/order/keys.h>

#include <bit>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr int held = 32;  // keys in a thread
constexpr int most_chunk = block_threads * held;
// The last step compares each kept key with all others.
constexpr int most_kept = 1024;
// A shorter row leaves most of a warp idle.
constexpr int least_length = 256;

constexpr int digit_bits = 8;
constexpr int digits = 1 << digit_bits;

using Keys = Fixed<unsigned, held>;

struct alignas(8) Candidate {
  __device__ std::uint64_t rank() const { return std::uint64_t{key} << 32U | index; }

  unsigned index;
  unsigned key;
};

struct Stage {
  const Candidate* from;  // null in the first
  Candidate* to;          // null in the last
  int length;
  Divider chunks;
};

// The last key that is kept, and how many of its kind are.
struct Threshold {
  unsigned key;
  unsigned ties;
};

__device__ __forceinline__ Threshold find_threshold(const Keys& keys, int bits, unsigned kept) {
  __shared__ Fixed<unsigned, digits> counts;
  __shared__ Threshold found;
  const unsigned own = digits / blockDim.x;
  const unsigned first = threadIdx.x * own;
  Threshold threshold{0, kept};
  unsigned known = 0;  // the bits of the digits so far
  OPCERT_NO_UNROLL
  for (int shift = bits - digit_bits; shift >= 0; shift -= digit_bits) {
    for (unsigned digit = first; digit < first + own; ++digit) counts[digit] = 0;
    __syncthreads();
    OPCERT_UNROLL
    for (const unsigned key : keys.items) {
      if ((key & known) == threshold.key) atomicAdd(&counts[(key >> shift) % digits], 1U);
    }
    __syncthreads();
    unsigned sum = 0;
    for (unsigned digit = first; digit < first + own; ++digit) sum += counts[digit];
    unsigned before = block_prefix(sum).before;
    for (unsigned digit = first; digit < first + own; before += counts[digit++]) {
      if (before < threshold.ties && threshold.ties <= before + counts[digit]) {
        found = {threshold.key | digit << shift, threshold.ties - before};
      }
    }
    __syncthreads();
    threshold = found;
    known |= (digits - 1U) << shift;
  }
  return threshold;
}

// Has shared memory for the kept candidates.
__global__ void __launch_bounds__(block_threads, 4)
    select_kernel(__grid_constant__ InPlace<KeyRows> rows, Stage stage) {
  unsigned row = blockIdx.x;
  const std::int64_t chunk = split(row, stage.chunks);
  const auto edge = [&](std::int64_t i) {
    return static_cast<int>(i * stage.length / stage.chunks.divisor);
  };
  const int thread = static_cast<int>(threadIdx.x);
  const int threads = static_cast<int>(blockDim.x);
  const int first = edge(chunk) + thread;
  const int end = edge(chunk + 1);
  const KeyRows::Starts starts = rows.starts(row);
  const std::int64_t earlier = std::int64_t{row} * stage.length;

  Keys keys;
  if (stage.from == nullptr) {
    OPCERT_UNROLL
    for (int k = 0; k < held; ++k)
      keys[k] = rows.element(starts, min(first + k * threads, end - 1));
    OPCERT_UNROLL
    for (unsigned& key : keys.items) key = rows.key(key);
  } else {
    OPCERT_UNROLL
    for (int k = 0; k < held; ++k) {
      keys[k] = stage.from[earlier + min(first + k * threads, end - 1)].key;
    }
  }
  // Keys past the end are the largest, and so leave the threshold as it is.
  unsigned real = 0;
  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) {
    const bool exists = first + k * threads < end;
    real |= exists ? 1U << k : 0;
    keys[k] = exists ? keys[k] : ~0U;
  }

  const Threshold threshold = find_threshold(keys, rows.bits, rows.kept);
  unsigned below = 0;
  unsigned tied = 0;
  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) {
    below |= keys[k] < threshold.key ? 1U << k : 0;
    tied |= keys[k] == threshold.key ? 1U << k : 0;
  }
  tied &= real;
  const auto before = block_prefix<unsigned>(__popc(below) << 16U | __popc(tied)).before;
  Candidate* const chosen = dynamic_shared<Candidate>();
  const auto choose = [&](unsigned which, int place) {
    for (; which != 0 && place < rows.kept; which &= which - 1, ++place) {
      const int at = first + (__ffs(static_cast<int>(which)) - 1) * threads;
      chosen[place] = stage.from != nullptr ? stage.from[earlier + at]
                                            : Candidate{static_cast<unsigned>(at),
                                                        rows.key(rows.element(starts, at))};
    }
  };
  choose(below, static_cast<int>(before >> 16U));
  choose(tied, static_cast<int>(rows.kept - threshold.ties + (before & 0xFFFFU)));
  __syncthreads();

  for (int i = thread; i < rows.kept; i += threads) {
    const Candidate candidate = chosen[i];
    if (stage.to != nullptr) {
      stage.to[std::int64_t{blockIdx.x} * rows.kept + i] = candidate;
      continue;
    }
    const auto index = static_cast<int>(candidate.index);
    const unsigned element = rows.element(starts, index);
    int place = 0;
    for (int j = 0; j < rows.kept; ++j) place += chosen[j].rank() < candidate.rank() ? 1 : 0;
    rows.write(starts, place, index, element);
  }
}

}  // namespace

bool select_first(const Call& call, const KeyRows& rows) {
  if (rows.length < least_length || rows.kept > std::min(most_kept, rows.length / 4)) return false;
  call.note_path(select_path);
  Stage stage{.length = rows.length};
  do {
    const std::int64_t chunks = ceil_div(stage.length, most_chunk);
    const std::int64_t blocks = rows.count * chunks;
    const auto warps = static_cast<unsigned>(ceil_div(ceil_div(stage.length, chunks), 32 * held));
    const std::size_t bytes = rows.kept * sizeof(Candidate);
    stage.chunks = Divider::by(chunks);
    stage.to = chunks > 1 ? static_cast<Candidate*>(call.scratch(blocks * bytes)) : nullptr;
    enqueue(call, select_kernel, grid_of(blocks, std::int64_t{32} * std::bit_ceil(warps), bytes),
            rows, stage);
    stage.from = stage.to;
    stage.length = static_cast<int>(chunks * rows.kept);
  } while (stage.from != nullptr);
  return true;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
