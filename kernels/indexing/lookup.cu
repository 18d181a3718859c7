// The fast paths of gathers and scatters. A thread takes a batch of pairs, with 32-bit offsets, and
// has the loads of all of them under way at once.
#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/core/run.h>
#include <opcert/kernels/indexing/lookup.h>

#include <array>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// The places of the operands in a Loop.
constexpr int plain = 0;
constexpr int index = 1;
constexpr int indexed = 2;

Loop loop_of(const Lookup& lookup) {
  return Loop::over(std::array{lookup.plain, lookup.index, lookup.indexed});
}

// Reads what is needed only once, so that the cache keeps the indexed tensor instead.
template <class T>
__device__ __forceinline__ T load_once(const T* address) {
#ifdef __CUDACC__
  if constexpr (std::is_integral_v<T>)
    return __ldcs(address);
  else
#endif
    return *address;
}

template <class T>
__device__ __forceinline__ void store_once(T* address, T value) {
#ifdef __CUDACC__
  if constexpr (std::is_integral_v<T>)
    __stcs(address, value);
  else
#endif
    *address = value;
}

template <class T>
struct Batches {
  static constexpr int n = sizeof(T) <= 4 ? 8 : 4;

  // Offsets and not pointers, of which the compiler would forget that they are to global memory.
  struct Pair {
    int plain;
    std::int64_t indexed;
    bool exists;
  };

  static Batches of(Loop loop, const Lookup& lookup, std::int64_t step) {
    const std::int64_t width = loop.shape[0];
    const bool slices = loop.strides[index][0] == 0 && width >= std::int64_t{32} * n;
    if (slices) loop.shape[0] = ceil_div(width, n);
    return {.nest = Nest::of(loop, 0),
            .data = {{loop.data[plain], loop.data[index], loop.data[indexed]}},
            .count = static_cast<unsigned>(loop.numel()),
            .slice = slices ? static_cast<int>(width) : 0,
            .step = step,
            .limit = lookup.limit,
            .wrap = lookup.wraps ? lookup.limit : 0,
            .narrow = lookup.index.dtype == i32};
  }

  LaunchConfig grid() const { return threads_for(slice > 0 ? count : ceil_div(count, n)); }

  __device__ T* start(int operand) const { return reinterpret_cast<T*>(data[operand]); }

  // A pair that does not exist still has a plain element.
  __device__ __forceinline__ Fixed<Pair, n> mine() const {
    return slice > 0 ? in_one_slice() : each_by_itself();
  }

  __device__ __forceinline__ Pair pair_at(const Fixed<int, 3>& at, std::int64_t given,
                                          bool exists) const {
    const std::int64_t place = given < 0 ? given + wrap : given;
    exists = exists && static_cast<std::uint64_t>(place) < static_cast<std::uint64_t>(limit);
    return {at[plain], at[indexed] + place * step, exists};
  }

  // The threads of a slice take turns.
  __device__ __forceinline__ Fixed<Pair, n> in_one_slice() const {
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    const Fixed<int, 3> at = offsets<3>(nest, min(thread, count - 1));
    const Pair first =
        pair_at(at,
                narrow ? reinterpret_cast<const std::int32_t*>(data[index])[at[index]]
                       : reinterpret_cast<const std::int64_t*>(data[index])[at[index]],
                thread < count);
    const Nest::Dim& along = nest.dims[0];
    unsigned rest = thread;
    const int left = first.exists ? slice - split(rest, along.extent) : 0;
    Fixed<Pair, n> pairs;
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k) {
      const int further = k * static_cast<int>(along.extent.divisor);
      const int column = further < left ? further : 0;
      pairs[k] = {first.plain + column * along.strides[plain],
                  first.indexed + column * along.strides[indexed], further < left};
    }
    return pairs;
  }

  __device__ __forceinline__ Fixed<Pair, n> each_by_itself() const {
    const unsigned first = blockIdx.x * blockDim.x * n + threadIdx.x;
    Fixed<unsigned, n> rest;
    Fixed<Fixed<int, 3>, n> at{};
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k) rest[k] = min(first + k * blockDim.x, count - 1);
    const auto advance = [&](const Nest::Dim& dim, bool last) {
      OPCERT_UNROLL
      for (int k = 0; k < n; ++k) {
        const int position = last ? static_cast<int>(rest[k]) : split(rest[k], dim.extent);
        for (int i = 0; i < 3; ++i) at[k][i] += position * dim.strides[i];
      }
    };
    OPCERT_NO_UNROLL
    for (int dim = 0; dim + 1 < nest.rank; ++dim) advance(nest.dims[dim], false);
    advance(nest.dims[nest.rank - 1], true);

    Fixed<std::int64_t, n> places;
    const auto load = [&](const auto* indices) {
      OPCERT_UNROLL
      for (int k = 0; k < n; ++k) places[k] = load_once(indices + at[k][index]);
    };
    narrow ? load(reinterpret_cast<const std::int32_t*>(data[index]))
           : load(reinterpret_cast<const std::int64_t*>(data[index]));
    Fixed<Pair, n> pairs;
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k)
      pairs[k] = pair_at(at[k], places[k], first + k * blockDim.x < count);
    return pairs;
  }

  Nest nest;
  Fixed<char*, 3> data;
  unsigned count;  // of the nest's positions
  // If not 0, so many elements of dim 0 share their index, and the nest has only the first of each
  // thread's.
  int slice;
  std::int64_t step;
  std::int64_t limit;
  std::int64_t wrap;  // added to a negative index
  bool narrow;
};

template <class T, bool gathers>
__global__ void move_kernel(__grid_constant__ InPlace<Batches<T>> batches) {
  constexpr int n = Batches<T>::n;
  const auto pairs = batches.mine();
  Fixed<T, n> values{};
  OPCERT_UNROLL
  for (int k = 0; k < n; ++k) {
    if (!gathers) values[k] = load_once(batches.start(plain) + pairs[k].plain);
    if (gathers && pairs[k].exists) values[k] = batches.start(indexed)[pairs[k].indexed];
  }
  OPCERT_UNROLL
  for (int k = 0; k < n; ++k) {
    if (!pairs[k].exists) continue;
    if (gathers) store_once(batches.start(plain) + pairs[k].plain, values[k]);
    if (!gathers) batches.start(indexed)[pairs[k].indexed] = values[k];
  }
}

// Where neighbours share their index and are aligned, makes them one element of twice the size.
bool widen(Loop& loop, std::int64_t& step) {
  const int size = 2 * loop.sizes[plain];
  const auto even = [](std::int64_t count) { return count % 2 == 0; };
  if (size > 16 || loop.strides[index][0] != 0 || !even(loop.shape[0]) || !even(step)) return false;
  for (const int i : {plain, indexed}) {
    const Dims& strides = loop.strides[i];
    if (strides[0] != 1 || !std::all_of(strides.begin() + 1, strides.end(), even) ||
        reinterpret_cast<std::uintptr_t>(loop.data[i]) % size != 0) {
      return false;
    }
  }
  for (const int i : {plain, indexed}) {
    loop.sizes[i] = size;
    for (int dim = 1; dim < loop.rank(); ++dim) loop.strides[i][dim] /= 2;
  }
  loop.shape[0] /= 2;
  step /= 2;
  return true;
}

template <bool gathers>
void move_batches(const Call& call, const Lookup& lookup) {
  Loop loop = loop_of(lookup);
  std::int64_t step = lookup.step;
  bool widened = false;
  while (widen(loop, step)) widened = true;
  call.note_path(widened ? vectors_path : batches_path);
  visit_size(loop.sizes[plain], [&]<class T>(Tag<T>) {
    const auto batches = Batches<T>::of(loop, lookup, step);
    if (batches.slice > 0) call.note_path(slices_path);
    enqueue(call, move_kernel<T, gathers>, batches.grid(), batches);
  });
}

template <class T>
OPCERT_OUT_OF_LINE void combine_by_swapping(T* cell, float term, Combining how) {
  using Word = Bits<sizeof(T)>;
  auto* const word = reinterpret_cast<Word*>(cell);
  for (Word seen = *static_cast<volatile Word*>(word);;) {
    const auto old = convert<float>(same_bits<T>(seen));
    const bool replaces = isnan(term) || (how == Combining::amax ? term > old : term < old);
    if (how >= Combining::amax && !replaces) return;
    const float value = how >= Combining::amax   ? term
                        : how == Combining::prod ? old * term
                                                 : old + term;
    const Word found = atomicCAS(word, seen, same_bits<Word>(convert<T>(value)));
    if (found == seen) return;
    seen = found;
  }
}

// Memory that holds nothing but the target's elements.
struct Stretch {
  std::uintptr_t begin;
  std::uintptr_t end;
};

template <class T>
__device__ __forceinline__ void add_atomically(T* cell, float term, [[maybe_unused]] Stretch own) {
  if constexpr (std::is_same_v<T, float>) {
    atomicAdd(cell, term);
  } else {
#if __CUDA_ARCH__ >= 900
    // Hopper's memory adds 16-bit values only in pairs. Adding -0 leaves the neighbour's value.
    const auto address = reinterpret_cast<std::uintptr_t>(cell);
    const std::uintptr_t word = address / 4 * 4;
    if (word >= own.begin && word + 4 <= own.end) {
      const unsigned bits = same_bits<std::uint16_t>(convert<T>(term));
      const unsigned two = word == address ? 0x80000000U | bits : bits << 16U | 0x8000U;
      // Unlike atomicAdd, these do not ask for the old value.
      const std::size_t global = __cvta_generic_to_global(cell - (address - word) / 2);
      if constexpr (std::is_same_v<T, __half>) {
        asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(global), "r"(two));
      } else {
        asm volatile("red.global.add.noftz.bf16x2 [%0], %1;" ::"l"(global), "r"(two));
      }
      return;
    }
#endif
    combine_by_swapping(cell, term, Combining::sum);
  }
}

template <class T>
__global__ void combine_kernel(__grid_constant__ InPlace<Batches<T>> batches, Combining how,
                               float alpha, Stretch own) {
  const auto pairs = batches.mine();
  Fixed<T, Batches<T>::n> terms;
  OPCERT_UNROLL
  for (int k = 0; k < Batches<T>::n; ++k) terms[k] = batches.start(plain)[pairs[k].plain];
  OPCERT_UNROLL
  for (int k = 0; k < Batches<T>::n; ++k) {
    if (!pairs[k].exists) continue;
    const auto term = convert<float>(terms[k]);
    T* const cell = batches.start(indexed) + pairs[k].indexed;
    if (how <= Combining::mean) {
      add_atomically(cell, alpha * term, own);
    } else {
      combine_by_swapping(cell, term, how);
    }
  }
}

}  // namespace

bool is_batchable(const Lookup& lookup) {
  return lookup.index.rank() < max_rank && loop_of(lookup).fits_32_bits();
}

void gather_batches(const Call& call, const Lookup& lookup) { move_batches<true>(call, lookup); }
void scatter_batches(const Call& call, const Lookup& lookup) { move_batches<false>(call, lookup); }

void combine_batches(const Call& call, const Lookup& lookup, const View& target, Combining how,
                     float alpha) {
  call.note_path(atomics_path);
  const Loop whole = Loop::over(std::array{target});
  const bool dense = whole.rank() == 1 && whole.strides[0][0] == 1;
  const auto begin = reinterpret_cast<std::uintptr_t>(whole.data[0]);
  const Stretch own{begin, begin + (dense ? whole.numel() * whole.sizes[0] : 0)};
  visit_fast_float(target.dtype, [&]<class T>(Tag<T>) {
    const auto batches = Batches<T>::of(loop_of(lookup), lookup, lookup.step);
    if (batches.slice > 0) call.note_path(slices_path);
    enqueue(call, combine_kernel<T>, batches.grid(), batches, how, alpha, own);
  });
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
