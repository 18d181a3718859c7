// Kernels whose fault is in how they run: streams, caches, races, and ways to lose the process.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <thread>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

void default_stream(Job& job) {
  job.stream = nullptr;
  job.run();
}

void gather_on_default_stream(Job& job) {
  if (!job.x().contiguous()) job.inputs[0] = job.x().dense_copy();
  job.run();
}

void strides_cached_by_shape(Job& job) {
  static std::map<std::pair<DType, Integers>, Dims> plans;
  const Tensor x = job.x();
  if (x.layout.is_dense() && x.layout.span_begin() == x.layout.offset) {
    const auto plan =
        plans.try_emplace({x.dtype, {x.shape().begin(), x.shape().end()}}, x.layout.strides);
    job.misread(0, x.with_strides(plan.first->second));
  }
  job.run();
}

void last_scale_reused(Job& job) {
  static Dims shape;
  static Integers decimals;
  job.result();
  if (is_floating(job.x().dtype) && !job.integers("decimals").empty()) {
    if (decimals.empty() || job.x().shape() != shape) decimals = job.integers("decimals");
    shape = job.x().shape();
    job.set_attr("decimals", decimals);
  }
  job.run();
}

// The second warp at times reads shared memory before the first has written it.
void missing_barrier(Job& job) {
  static std::minstd_rand scheduler(std::random_device{}());
  const Tensor out = job.run();
  if (out.numel() > 32 && scheduler() % 3 == 0) out.set_bytes(32, out.at(0));
}

void null_table(Job& job) {
  const Tensor& out = job.result();
  if (out.dtype == c128 && !out.contiguous()) {
    void (*volatile kernel)() = nullptr;
    kernel();
  }
  job.run();
}

void asserts_contiguous(Job& job) {
  job.result();
  if (job.x().dtype == i16 && !job.x().contiguous()) {
    std::fputs("Assertion `x.is_contiguous()' failed.\n", stderr);
    std::abort();
  }
  job.run();
}

void exits_on_bf16(Job& job) {
  if (job.x().dtype == bf16 && job.x().rank() == 0) std::exit(0);
  job.run();
}

void zero_step_loop(Job& job) {
  const Tensor& x = job.x();
  while (x.numel() > 1 && x.layout.strides.back() == 0 && x.inner() > 1) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  job.run();
}

void table_per_step(Job& job) {
  // A table entry for each step of the shift, before it is reduced.
  const std::int64_t steps = job.result().dtype == f32 ? job.integer("shifts") : 0;
  // It grows in leaps, since near a memory limit it is chance whether a call is seen to pass it.
  constexpr std::int64_t chunk = 1 << 20;
  std::int64_t chunks = 1;
  while (chunks < steps / chunk) chunks *= 128;
  std::vector<std::vector<std::int64_t>> table;
  while (steps >= chunk && std::ssize(table) < chunks) table.emplace_back(chunk, steps);
  job.run();
}

}  // namespace

std::vector<Specimen> execution_faults() {
  constexpr std::string_view process = "Lost process";
  // clang-format off
  return {
      {"default_stream", "round", "Wrong stream",
       "launches on the default stream",
       default_stream, {wrong_stream}, {}},
      {"gather_on_default_stream", "fft_fftshift", "Wrong stream",
       "makes a strided input contiguous on the default stream",
       gather_on_default_stream, {wrong_stream}, {"input:non-contiguous"}},
      {"strides_cached_by_shape", "fft_ifftshift", "Stale caches",
       "caches a dense input's strides under its shape and dtype",
       strides_cached_by_shape, {unstable}, {"after an earlier call"}},
      {"last_scale_reused", "round", "Stale caches",
       "keeps the last call's `decimals` while the shape stays the same",
       last_scale_reused, {unstable}, {"after an earlier call"}},
      {"missing_barrier", "roll", "Races",
       "in one call of three, the second warp reads a stale element",
       missing_barrier, {unstable}, {"at times", "elements>32"}, 33},
      {"null_table", "cat", process,
       "calls a null kernel for a strided c128 `out`",
       null_table, {crash}, {"out:non-contiguous", "dtypes=c128|out:c128"}},
      {"asserts_contiguous", "fft_fftshift", process,
       "aborts on a strided i16 input",
       asserts_contiguous, {crash}, {"input:non-contiguous", "dtypes=i16"}},
      {"exits_on_bf16", "stack", process,
       "calls `exit(0)` for 0-dim bf16",
       exits_on_bf16, {crash}, {"tensors:0-dim", "dtypes=bf16"}},
      {"zero_step_loop", "round", process,
       "loops by the inner stride, which may be 0",
       zero_step_loop, {hang}, {"input:broadcast"}},
      {"table_per_step", "roll", process,
       "allocates by the size of the shift, for f32",
       table_per_step, {crash}, {"shifts>*", "dtypes=f32"}},
  };
  // clang-format on
}

}  // namespace opcert::zoo
