// A thread's run of elements, and moving it between memory and registers.
#pragma once

#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/tiling.h>

#include <cstdint>
#include <cstring>

namespace opcert::kernels::inline OPCERT_RUNTIME {

template <class T, int width>
using Run = Fixed<T, width>;

// A run in whole registers. Taking it apart waits for its load, so that is put off.
template <class T, int width>
using RunBits = Bits<sizeof(T) * width>;

template <class To, class From>
__device__ __forceinline__ To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

template <class T>
__device__ __forceinline__ T* element(const Tiling& tiling, int operand, std::int64_t offset) {
  return reinterpret_cast<T*>(tiling.data[operand]) + offset;
}

// Which elements of a run exist, as a bit each: those in [0, extent) of a run at `first`.
template <int width>
__device__ __forceinline__ unsigned present(int first, int extent) {
  const int end = max(min(extent - first, width), 0);
  return ((1U << end) - 1) & (~0U << max(-first, 0));
}

template <class T, int width>
__device__ __forceinline__ bool is_vector(const T* first, int step, unsigned mask) {
  return mask == (1U << width) - 1 && step == 1 &&
         reinterpret_cast<std::uintptr_t>(first) % (sizeof(T) * width) == 0;
}

// The address as that of one access of `bytes`. A GPU faults if it is misaligned; so does the host.
template <int bytes>
__device__ __forceinline__ Bits<bytes>* as_vector(const void* address) {
#ifndef __CUDACC__
  if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) {
    host::fault(cudaErrorMisalignedAddress, "a vector access is misaligned");
  }
#endif
  return static_cast<Bits<bytes>*>(const_cast<void*>(address));  // NOLINT(*-const-cast)
}

template <class T, int width>
__device__ __forceinline__ RunBits<T, width> load_vector(const T* first) {
  return *as_vector<sizeof(T) * width>(first);
}

// These touch only the elements in `mask`. The others read as zero.

template <class T, int width>
__device__ __forceinline__ Run<T, width> load_singly(const T* first, int step, unsigned mask) {
  Run<T, width> run{};
  OPCERT_UNROLL
  for (int k = 0; k < width; ++k, first += step) {
    if (((mask >> k) & 1U) != 0) run[k] = *first;
  }
  return run;
}

template <class T, int width>
OPCERT_INLINE_ON_GPU RunBits<T, width> load_run(const T* first, int step, unsigned mask) {
  if (is_vector<T, width>(first, step, mask)) return load_vector<T, width>(first);
  return same_bits<RunBits<T, width>>(load_singly<T, width>(first, step, mask));
}

template <class T, int width>
OPCERT_INLINE_ON_GPU void store_run(T* first, int step, unsigned mask, RunBits<T, width> bits) {
  if (is_vector<T, width>(first, step, mask)) {
    *as_vector<sizeof(bits)>(first) = bits;
    return;
  }
  const auto run = same_bits<Run<T, width>>(bits);
  OPCERT_UNROLL
  for (int k = 0; k < width; ++k, first += step) {
    if (((mask >> k) & 1U) != 0) *first = run[k];
  }
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
