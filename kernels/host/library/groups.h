// <cooperative_groups.h>, with reduce, scan and memcpy_async.
#pragma once

#include <opcert/kernels/host/async_copy.h>
#include <opcert/kernels/host/library/lanes.h>

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace cooperative_groups {

// A block, or lanes of one warp.
class thread_group {
 public:
  explicit thread_group(opcert::host::Lanes its_lanes) : lanes(its_lanes) {}

  void sync() const { lanes.mask == 0 ? __syncthreads() : __syncwarp(lanes.mask); }
  unsigned thread_rank() const {
    return lanes.mask == 0 ? opcert::host::rank_in_block() : lanes.rank();
  }
  unsigned size() const {
    return lanes.mask == 0 ? blockDim.x * blockDim.y * blockDim.z : lanes.size();
  }
  unsigned num_threads() const { return size(); }

  opcert::host::Lanes lanes;  // none for a block
};

class thread_block : public thread_group {
 public:
  thread_block() : thread_group({0}) {}

  static void sync() { __syncthreads(); }
  static unsigned thread_rank() { return opcert::host::rank_in_block(); }
  static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned num_threads() { return size(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

template <unsigned = 1024>
struct block_tile_memory {};

inline thread_block this_thread_block() { return {}; }
template <unsigned size>
thread_block this_thread_block(block_tile_memory<size>&) {
  return {};
}

class grid_group {
 public:
  static bool is_valid() { return false; }
  static void sync(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    opcert::host::kernel_needs("barriers of a whole grid", file, line);
  }
  static unsigned long long num_blocks() { return 1ULL * gridDim.x * gridDim.y * gridDim.z; }
  static unsigned long long block_rank() {
    return (1ULL * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  }
  static unsigned long long size() { return num_blocks() * thread_block::size(); }
  static unsigned long long num_threads() { return size(); }
  static unsigned long long thread_rank() {
    return block_rank() * thread_block::size() + thread_block::thread_rank();
  }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
  static dim3 group_dim() { return gridDim; }
};

inline grid_group this_grid() { return {}; }

class coalesced_group : public thread_group {
 public:
  explicit coalesced_group(opcert::host::Lanes its_lanes, unsigned rank = 0, unsigned count = 1)
      : thread_group(its_lanes), meta_rank_(rank), meta_size_(count) {}

  unsigned meta_group_rank() const { return meta_rank_; }
  unsigned meta_group_size() const { return meta_size_; }

  template <class T>
  T shfl(T value, unsigned source) const {
    return lanes.from(source % size(), value);
  }
  template <class T>
  T shfl_up(T value, unsigned delta) const {
    return lanes.from(thread_rank() - delta, value);
  }
  template <class T>
  T shfl_down(T value, unsigned delta) const {
    return lanes.from(thread_rank() + delta, value);
  }
  template <class T>
  T shfl_xor(T value, unsigned bits) const {
    return lanes.from(thread_rank() ^ bits, value);
  }
  int any(int vote) const { return __any_sync(lanes.mask, vote); }
  int all(int vote) const { return __all_sync(lanes.mask, vote); }
  unsigned ballot(int vote) const { return lanes.by_rank(__ballot_sync(lanes.mask, vote)); }
  template <class T>
  unsigned match_any(T value) const {
    return lanes.by_rank(__match_any_sync(lanes.mask, value));
  }
  template <class T>
  unsigned match_all(T value, int& same) const {
    return lanes.by_rank(__match_all_sync(lanes.mask, value, &same));
  }

 private:
  unsigned meta_rank_;
  unsigned meta_size_;
};

inline coalesced_group coalesced_threads(int line = __builtin_LINE()) {
  return coalesced_group({__activemask(line)});
}

template <class Label>
coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
  return coalesced_group({__match_any_sync(parent.lanes.mask, label)});
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool side) {
  return labeled_partition(parent, side);
}

inline coalesced_group tiled_partition(const thread_group& parent, unsigned width) {
  if (width > warpSize) opcert::host::kernel_needs("tiles of more than 32 threads");
  const unsigned tile = parent.thread_rank() / width;
  unsigned mask = opcert::host::Lanes::tile(width).mask;
  if (parent.lanes.mask != 0) {
    mask = 0;
    unsigned rank = 0;
    for (unsigned rest = parent.lanes.mask; rest != 0; rest &= rest - 1)
      mask |= rank++ / width == tile ? rest & -rest : 0;
  }
  return coalesced_group({mask}, tile, (parent.size() + width - 1) / width);
}

template <unsigned width, class Parent = void>
class thread_block_tile : public thread_block_tile<width> {
  using thread_block_tile<width>::thread_block_tile;
};

template <unsigned width>
class thread_block_tile<width, void> : public coalesced_group {
 public:
  explicit thread_block_tile(const thread_group& parent)
      : coalesced_group(tiled_partition(parent, width)) {}

  static constexpr unsigned size() { return width; }
  static constexpr unsigned num_threads() { return width; }
  static unsigned thread_rank() { return thread_block::thread_rank() % width; }
};

template <unsigned width, class Parent>
thread_block_tile<width, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<width, Parent>(static_cast<const thread_group&>(parent));
}
inline thread_block_tile<1> this_thread() { return thread_block_tile<1>(this_thread_block()); }

template <class Group>
void sync(const Group& group) {
  group.sync();
}
template <class Group>
auto thread_rank(const Group& group) {
  return group.thread_rank();
}
template <class Group>
auto group_size(const Group& group) {
  return group.size();
}

// Unlike std's, `less` and `greater` give the lesser and the greater value.
#define OPCERT_OPERATOR(name, value)               \
  template <class T>                               \
  struct name {                                    \
    T operator()(T a, T b) const { return value; } \
  };
OPCERT_OPERATOR(plus, a + b)
OPCERT_OPERATOR(less, b < a ? b : a)
OPCERT_OPERATOR(greater, a < b ? b : a)
OPCERT_OPERATOR(bit_and, (a & b))
OPCERT_OPERATOR(bit_or, a | b)
OPCERT_OPERATOR(bit_xor, a ^ b)
#undef OPCERT_OPERATOR

template <class T, class Combine>
T reduce(const coalesced_group& group, T value, Combine combine) {
  const unsigned size = group.size();
  if ((size & (size - 1)) != 0) return group.shfl(group.lanes.reduce(value, combine, size), 0);
  for (unsigned bit = size / 2; bit > 0; bit /= 2)
    value = combine(value, group.shfl_xor(value, bit));
  return value;
}
template <class T, class Combine = plus<T>>
T inclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  return group.lanes.inclusive_scan(value, combine);
}
template <class T, class Combine = plus<T>>
T exclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  const T before = group.shfl_up(inclusive_scan(group, value, combine), 1);
  return group.thread_rank() == 0 ? T{} : before;
}

template <class Group, class T>
OPCERT_INLINE void memcpy_async(const Group& group, T* target, const T* source, std::size_t bytes) {
  opcert::host::copy_share(group.thread_rank(), group.size(), target, source, bytes);
  opcert::host::commit_copies();
}
template <class Group, class T>
OPCERT_INLINE void memcpy_async(const Group& group, T* target, std::size_t room, const T* source,
                                std::size_t count) {
  memcpy_async(group, target, source, std::min(room, count) * sizeof(T));
}
template <unsigned pending, class Group>
void wait_prior(const Group& group) {
  opcert::host::wait_for_copies(pending);
  group.sync();
}
template <class Group>
void wait(const Group& group) {
  wait_prior<0>(group);
}

}  // namespace cooperative_groups
// NOLINTEND
