// CUDA's barriers, fences, shuffles and votes.
#pragma once

#include <opcert/kernels/host/grid.h>

#include <cstdint>
#include <cstring>

namespace opcert::host {

// `source` maps the caller's lane to the lane that it reads.
template <class T, class Source>
T shuffle(unsigned mask, T value, Source source) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  const WarpValues warp = warp_exchange(mask, bits);
  const int lane = source(warp.lane);
  bits = ((warp.lanes >> lane) & 1U) != 0 ? warp.values[lane] : ~std::uint64_t{0};
  std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

}  // namespace opcert::host

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace opcert::host_cuda {

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  host::block_barrier(false, file, line);
}
inline int __syncthreads_count(int vote, const char* file = __builtin_FILE(),
                               int line = __builtin_LINE()) {
  return host::block_barrier(vote != 0, file, line);
}
inline int __syncthreads_or(int vote, const char* file = __builtin_FILE(),
                            int line = __builtin_LINE()) {
  return host::block_barrier(vote != 0, file, line) != 0;
}
inline int __syncthreads_and(int vote, const char* file = __builtin_FILE(),
                             int line = __builtin_LINE()) {
  return host::block_barrier(vote == 0, file, line) == 0;
}
inline void __syncwarp(unsigned mask = ~0U) { host::warp_barrier(mask); }
inline void __threadfence_block() { host::fence(host::Scope::block); }
inline void __threadfence() { host::fence(host::Scope::device); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned /*nanoseconds*/) { host::yield(); }
inline unsigned __activemask(int line = __builtin_LINE()) { return host::active_lanes(line); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return host::shuffle(mask, value,
                       [=](int lane) { return (lane & -width) | (source & (width - 1)); });
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int step = static_cast<int>(delta % warpSize);
  return host::shuffle(mask, value,
                       [=](int lane) { return lane % width >= step ? lane - step : lane; });
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int step = static_cast<int>(delta % warpSize);
  return host::shuffle(mask, value,
                       [=](int lane) { return lane % width + step < width ? lane + step : lane; });
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  return host::shuffle(mask, value, [=](int lane) {
    const int other = lane ^ (bits & (warpSize - 1));
    return other / width <= lane / width ? other : lane;
  });
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const host::WarpValues warp = host::warp_exchange(mask, vote != 0);
  unsigned votes = 0;
  for (unsigned rest = warp.lanes; rest != 0; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    votes |= static_cast<unsigned>(warp.values[lane]) << lane;
  }
  return votes;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }

}  // namespace opcert::host_cuda
// NOLINTEND
