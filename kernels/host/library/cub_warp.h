// CUB's operators, and its collectives of a warp.
#pragma once

#include <opcert/kernels/host/library/lanes.h>

// NOLINTBEGIN: the names and signatures are CUB's.
#define CUB_VERSION 200800

namespace cub {

using Sum = ::std::plus<>;
using Max = cuda::maximum<>;
using Min = cuda::minimum<>;
using Equality = ::std::equal_to<>;
struct NullType {};

template <class K, class V>
struct KeyValuePair {
  using Key = K;
  using Value = V;
  KeyValuePair() = default;
  KeyValuePair(const K& its_key, const V& its_value) : key(its_key), value(its_value) {}
  K key;
  V value;
};

// Of equal values, the one with the lower key.
struct ArgMax {
  template <class Pair>
  Pair operator()(const Pair& a, const Pair& b) const {
    return b.value > a.value || (a.value == b.value && b.key < a.key) ? b : a;
  }
};
struct ArgMin {
  template <class Pair>
  Pair operator()(const Pair& a, const Pair& b) const {
    return b.value < a.value || (a.value == b.value && b.key < a.key) ? b : a;
  }
};

inline unsigned LaneId() { return opcert::host::own_lane(); }

template <class T, int width = 32>
class WarpReduce {
 public:
  struct TempStorage {};
  explicit WarpReduce(TempStorage&) {}

  template <class Combine>
  T Reduce(T value, Combine combine, int count = width) {
    return opcert::host::Lanes::tile(width).reduce(value, combine, count);
  }
  T Sum(T value, int count = width) { return Reduce(value, cub::Sum(), count); }
  T Max(T value, int count = width) { return Reduce(value, cub::Max(), count); }
  T Min(T value, int count = width) { return Reduce(value, cub::Min(), count); }
};

template <class T, int width = 32>
class WarpScan {
 public:
  struct TempStorage {};
  explicit WarpScan(TempStorage&) {}

  T Broadcast(T value, unsigned source) { return lanes_.from(source, value); }

  template <class Combine>
  void InclusiveScan(T input, T& output, Combine combine) {
    output = lanes_.inclusive_scan(input, combine);
  }
  template <class Combine>
  void InclusiveScan(T input, T& output, Combine combine, T& total) {
    InclusiveScan(input, output, combine);
    total = Broadcast(output, width - 1);
  }
  template <class Combine>
  void ExclusiveScan(T input, T& output, T first, Combine combine, T& total) {
    InclusiveScan(input, input, combine, total);
    const T before = Broadcast(input, lanes_.rank() - 1);
    output = lanes_.rank() == 0 ? first : T(combine(first, before));
  }
  template <class Combine>
  void ExclusiveScan(T input, T& output, T first, Combine combine) {
    ExclusiveScan(input, output, first, combine, input);
  }
  template <class Combine>
  void ExclusiveScan(T input, T& output, Combine combine) {
    output = Broadcast(lanes_.inclusive_scan(input, combine), lanes_.rank() - 1);
  }
  template <class... Total>
  void InclusiveSum(T input, T& output, Total&... total) {
    InclusiveScan(input, output, Sum(), total...);
  }
  template <class... Total>
  void ExclusiveSum(T input, T& output, Total&... total) {
    ExclusiveScan(input, output, T{}, Sum(), total...);
  }

 private:
  opcert::host::Lanes lanes_ = opcert::host::Lanes::tile(width);
};

// Loads and stores of `items` elements by each of a group's threads. Only the striped algorithm
// changes who gets which. One that transposes has a barrier inside, which kernels come to rely on.
enum opcert_algorithm { opcert_direct, opcert_striped, opcert_warp_barrier, opcert_block_barrier };

template <class T, int threads, int items, opcert_algorithm algorithm>
class opcert_mover {
 public:
  struct TempStorage {};
  opcert_mover() = default;
  explicit opcert_mover(TempStorage&) {}

  template <class Iterator>
  OPCERT_INLINE void Load(Iterator source, T (&values)[items], int count = threads * items) {
    for (int i = 0; i < items && position(i) < count; ++i) values[i] = source[position(i)];
    wait();
  }
  template <class Iterator, class Default>
  OPCERT_INLINE void Load(Iterator source, T (&values)[items], int count, Default beyond) {
    for (T& value : values) value = beyond;
    Load(source, values, count);
  }
  template <class Iterator>
  OPCERT_INLINE void Store(Iterator target, T (&values)[items], int count = threads * items) {
    wait();
    for (int i = 0; i < items && position(i) < count; ++i) target[position(i)] = values[i];
  }

 private:
  static int position(int item) {
    const int rank = opcert::host::rank_in_block() % threads;
    return algorithm == opcert_striped ? item * threads + rank : rank * items + item;
  }
  static void wait() {
    if (algorithm == opcert_warp_barrier)
      __syncwarp(opcert::host::Lanes::tile(::std::min(threads, 32)).mask);
    if (algorithm == opcert_block_barrier) __syncthreads();
  }
};

using WarpLoadAlgorithm = opcert_algorithm;
using WarpStoreAlgorithm = opcert_algorithm;
inline constexpr auto WARP_LOAD_DIRECT = opcert_direct, WARP_LOAD_VECTORIZE = opcert_direct,
                      WARP_LOAD_STRIPED = opcert_striped, WARP_LOAD_TRANSPOSE = opcert_warp_barrier,
                      WARP_STORE_DIRECT = opcert_direct, WARP_STORE_VECTORIZE = opcert_direct,
                      WARP_STORE_STRIPED = opcert_striped,
                      WARP_STORE_TRANSPOSE = opcert_warp_barrier;

template <class T, int items, opcert_algorithm algorithm = opcert_direct, int width = 32>
using WarpLoad = opcert_mover<T, width, items, algorithm>;
template <class T, int items, opcert_algorithm algorithm = opcert_direct, int width = 32>
using WarpStore = opcert_mover<T, width, items, algorithm>;

}  // namespace cub
// NOLINTEND
