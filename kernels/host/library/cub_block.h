// CUB's collectives of a block. They use their TempStorage as CUB's may, so to use it again without
// a barrier is a race.
#pragma once

#include <opcert/kernels/host/library/cub_warp.h>

// NOLINTBEGIN: the names and signatures are CUB's.
namespace cub {

enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
  BLOCK_REDUCE_RAKING,
  BLOCK_REDUCE_WARP_REDUCTIONS
};
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

using BlockLoadAlgorithm = opcert_algorithm;
using BlockStoreAlgorithm = opcert_algorithm;
inline constexpr auto BLOCK_LOAD_DIRECT = opcert_direct, BLOCK_LOAD_VECTORIZE = opcert_direct,
                      BLOCK_LOAD_STRIPED = opcert_striped,
                      BLOCK_LOAD_TRANSPOSE = opcert_block_barrier,
                      BLOCK_LOAD_WARP_TRANSPOSE = opcert_warp_barrier,
                      BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED = opcert_block_barrier,
                      BLOCK_STORE_DIRECT = opcert_direct, BLOCK_STORE_VECTORIZE = opcert_direct,
                      BLOCK_STORE_STRIPED = opcert_striped,
                      BLOCK_STORE_TRANSPOSE = opcert_block_barrier,
                      BLOCK_STORE_WARP_TRANSPOSE = opcert_warp_barrier,
                      BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED = opcert_block_barrier;

template <class T, int x, int items, opcert_algorithm algorithm = opcert_direct, int y = 1,
          int z = 1>
using BlockLoad = opcert_mover<T, x * y * z, items, algorithm>;
template <class T, int x, int items, opcert_algorithm algorithm = opcert_direct, int y = 1,
          int z = 1>
using BlockStore = opcert_mover<T, x * y * z, items, algorithm>;

// A value for each warp, and one more.
template <class T, int threads>
class opcert_collective {
 public:
  static constexpr int warps = (threads + 31) / 32;
  struct TempStorage {
    alignas(T) unsigned char bytes[(warps + 1) * sizeof(T)];
  };

  opcert_collective() : opcert_collective(own_storage()) {}
  explicit opcert_collective(TempStorage& storage) : slots_(reinterpret_cast<T*>(storage.bytes)) {}

 protected:
  T* slots_;
  int rank_ = opcert::host::rank_in_block();
  int warp_ = rank_ / 32;
  opcert::host::Lanes lanes_{~0U >> (32 - ::std::clamp(threads - 32 * warp_, 1, 32))};

 private:
  static __device__ TempStorage& own_storage() {
    __shared__ TempStorage storage;
    return storage;
  }
};

// Only thread 0 has the result.
template <class T, int x, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int y = 1, int z = 1>
class BlockReduce : public opcert_collective<T, x * y * z> {
 public:
  using opcert_collective<T, x * y * z>::opcert_collective;

  template <class Combine>
  OPCERT_INLINE T Reduce(T value, Combine combine, int count = x * y * z) {
    value = this->lanes_.reduce(value, combine, ::std::max(count - 32 * this->warp_, 0));
    if (this->rank_ % 32 == 0) this->slots_[this->warp_] = value;
    __syncthreads();
    for (int warp = 1; this->rank_ == 0 && warp < this->warps && 32 * warp < count; ++warp) {
      value = combine(value, T(this->slots_[warp]));
    }
    return value;
  }
  template <int items, class Combine>
  OPCERT_INLINE T Reduce(T (&values)[items], Combine combine) {
    T value = values[0];
    for (int i = 1; i < items; ++i) value = combine(value, values[i]);
    return Reduce(value, combine);
  }
  OPCERT_INLINE T Sum(T value, int count = x * y * z) { return Reduce(value, cub::Sum(), count); }
  template <int items>
  OPCERT_INLINE T Sum(T (&values)[items]) {
    return Reduce(values, cub::Sum());
  }
};

// The values of each function are one T or an array. `more` is nothing, a T for the block's total,
// or a function from that to what comes before the block.
template <class T, int x, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int y = 1, int z = 1>
class BlockScan : public opcert_collective<T, x * y * z> {
  template <class Values>
  using In = const opcert::host::Given<Values>&;
  template <class Combine>
  using IfCombines = ::std::enable_if_t<::std::is_invocable_v<Combine&, T, T>>;

 public:
  using opcert_collective<T, x * y * z>::opcert_collective;

  template <class Values, class Combine, class... More>
  OPCERT_INLINE void InclusiveScan(In<Values> input, Values& output, Combine combine,
                                   More&... more) {
    scan(input, output, true, nullptr, combine, more...);
  }
  template <class Values, class Combine, class... More>
  OPCERT_INLINE IfCombines<Combine> ExclusiveScan(In<Values> input, Values& output, T first,
                                                  Combine combine, More&... more) {
    scan(input, output, false, &first, combine, more...);
  }
  template <class Values, class Combine, class... More>
  OPCERT_INLINE IfCombines<Combine> ExclusiveScan(In<Values> input, Values& output, Combine combine,
                                                  More&... more) {
    scan(input, output, false, nullptr, combine, more...);
  }
  template <class Values, class... More>
  OPCERT_INLINE void InclusiveSum(In<Values> input, Values& output, More&... more) {
    InclusiveScan(input, output, Sum(), more...);
  }
  template <class Values, class... More>
  OPCERT_INLINE void ExclusiveSum(In<Values> input, Values& output, More&... more) {
    ExclusiveScan(input, output, T{}, Sum(), more...);
  }

 private:
  // What comes before a value, which may be nothing.
  template <class Combine>
  struct Prefix {
    void add(const T& next) {
      value = has_value ? T(combine(value, next)) : next;
      has_value = true;
    }
    Combine& combine;
    T value;
    bool has_value = false;
  };

  template <class Values, class Combine, class... More>
  OPCERT_INLINE void scan(const Values& input, Values& output, bool inclusive, const T* first,
                          Combine& combine, More&... more) {
    constexpr int items = sizeof(Values) / sizeof(T);
    const T* const values = reinterpret_cast<const T*>(&input);
    Prefix<Combine> own{combine, values[0]};
    for (int i = 0; i < items; ++i) own.add(values[i]);
    const T in_warp = this->lanes_.inclusive_scan(own.value, combine);
    const T before_in_warp = this->lanes_.from(this->lanes_.rank() - 1, in_warp);

    Prefix<Combine> total{combine, this->lanes_.from(this->lanes_.size() - 1, in_warp),
                          this->warps == 1};
    Prefix<Combine> before_warp{combine, in_warp};
    if (this->warps > 1) {
      if (this->rank_ % 32 == 0) this->slots_[this->warp_] = total.value;
      __syncthreads();
      for (int warp = 0; warp < this->warps; ++warp) {
        total.add(T(this->slots_[warp]));
        if (warp + 1 == this->warp_) before_warp.add(total.value);
      }
    }

    Prefix<Combine> prefix{combine, in_warp};
    if (first != nullptr) prefix.add(*first);
    (hand_over(total.value, prefix, more), ...);
    if (before_warp.has_value) prefix.add(before_warp.value);
    if (this->lanes_.rank() > 0) prefix.add(before_in_warp);
    for (int i = 0; i < items; ++i) {
      const T before = prefix.value;
      prefix.add(values[i]);
      reinterpret_cast<T*>(&output)[i] = inclusive ? prefix.value : before;
    }
  }

  template <class Combine, class More>
  OPCERT_INLINE void hand_over(T total, Prefix<Combine>& prefix, More& more) {
    if constexpr (::std::is_same_v<More, T>) {
      more = total;
    } else {
      if (this->warp_ == 0) total = this->lanes_.from(0, T(more(total)));
      if (this->warps > 1) {
        if (this->rank_ == 0) this->slots_[this->warps] = total;
        __syncthreads();
        total = this->slots_[this->warps];
      }
      prefix.add(total);
    }
  }
};

}  // namespace cub
// NOLINTEND
