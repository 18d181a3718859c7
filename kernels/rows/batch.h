// What a thread of the fast row kernels holds at once, and moving that between memory and
// registers. Only this code knows the stored types, so a kernel is compiled once for all three.
#pragma once

#include <opcert/kernels/core/packed.h>
#include <opcert/kernels/rows/plan.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

static_assert(run_length == quad_size);

template <int n = batch_runs>
using Batch = Fixed<Quad, n>;

// Where a batch lies in an operand of f32, f16 or bf16.
struct Place {
  __device__ static int size_of(DType dtype) { return dtype == DType::f32 ? 4 : 2; }

  char* first;
  DType dtype;
  std::int64_t step;  // in bytes, from one run to the next
  int spread;         // in elements, from one of a run to the next
  int runs;           // that exist
  int items;          // that exist in each run
  bool vectors;       // whether runs are whole, adjacent and aligned
  bool full;  // and all exist, a warp's runs apart: that needs no masks, and only one address
};

template <class Visit>
__device__ __forceinline__ void visit_float_dtype(DType dtype, Visit visit) {
  if (dtype == DType::f32) return visit(Tag<float>{});
  dtype == DType::f16 ? visit(Tag<__half>{}) : visit(Tag<__nv_bfloat16>{});
}

template <class Stored>
__device__ __forceinline__ Packed<Stored>* packed_at(char* address) {
  return reinterpret_cast<Packed<Stored>*>(as_vector<sizeof(Packed<Stored>)>(address));
}

// Calls use(k, run) for each of `n` runs, with loads under way for `together` of them at a time.
// Elements that do not exist read as zero.
template <int n, int together, class Use>
__device__ __forceinline__ void read_runs(const Place& place, Use use) {
  visit_float_dtype(place.dtype, [&]<class Stored>(Tag<Stored>) {
    const auto each = [&](std::int64_t step, int count, auto load, auto to_floats) {
      char* address = place.first;
      OPCERT_UNROLL
      for (int first = 0; first < n; first += together) {
        Fixed<decltype(load(address, true)), together> runs;
        OPCERT_UNROLL
        for (int k = 0; k < together; ++k, address += step) {
          runs[k] = load(address, first + k < count);
        }
        OPCERT_UNROLL
        for (int k = 0; k < together; ++k) use(first + k, to_floats(runs[k]));
      }
    };
    const auto load_whole = [](char* address, bool exists) {
      Packed<Stored> run{};
      if (exists) run = *packed_at<Stored>(address);
      return run;
    };
    const auto widen = [](Packed<Stored> run) { return run.widened(); };
    if (place.full) return each(warp_lanes * sizeof(Packed<Stored>), n, load_whole, widen);
    if (place.vectors) return each(place.step, place.runs, load_whole, widen);

    using Words = Run<unsigned, run_length>;
    const auto load_apart = [&](const char* address, bool exists) {
      const auto* const elements = reinterpret_cast<const Bits<sizeof(Stored)>*>(address);
      Words words{};
      OPCERT_UNROLL
      for (int c = 0; c < run_length; ++c) {
        if (exists && c < place.items) words[c] = elements[c * place.spread];
      }
      return words;
    };
    each(place.step, place.runs, load_apart, [](const Words& words) {
      Quad run;
      OPCERT_UNROLL
      for (int c = 0; c < run_length; ++c) run[c] = Packed<Stored>::low(words[c]);
      return run;
    });
  });
}

template <int n = batch_runs>
OPCERT_INLINE_ON_GPU Batch<n> load_batch(const Place& place) {
  Batch<n> batch;
  read_runs<n, n>(place, [&](int k, const Quad& run) { batch[k] = run; });
  return batch;
}

template <int n>
OPCERT_INLINE_ON_GPU void store_batch(const Place& place, const Batch<n>& batch) {
  visit_float_dtype(place.dtype, [&]<class Stored>(Tag<Stored>) {
    char* address = place.first;
    const auto store_whole = [&](std::int64_t step, int count) {
      OPCERT_UNROLL
      for (int k = 0; k < n; ++k, address += step) {
        const auto run = Packed<Stored>::of(batch[k]);
        if (k < count) *packed_at<Stored>(address) = run;
      }
    };
    if (place.full) return store_whole(warp_lanes * sizeof(Packed<Stored>), n);
    if (place.vectors) return store_whole(place.step, place.runs);
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k, address += place.step) {
      const auto run = same_bits<Run<Stored, run_length>>(Packed<Stored>::of(batch[k]));
      OPCERT_UNROLL
      for (int c = 0; c < run_length; ++c) {
        if (k >= place.runs || c >= place.items) continue;
        reinterpret_cast<Stored*>(address)[c * place.spread] = run[c];
      }
    }
  });
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
