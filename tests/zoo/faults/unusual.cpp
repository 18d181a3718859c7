// Kernels that are right, in ways that a careless harness would take for faults.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <thread>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

void column_major_result(Job& job) {
  job.allocate = [](DType dtype, const Dims& shape) {
    return Tensor::temporary(dtype, shape).with_strides(Layout::column_major(shape).strides);
  };
  const Tensor result = job.run();
  if (!job.out) job.give_back(result);
}

void output_as_workspace(Job& job) {
  const Tensor& out = job.result();
  for (std::int64_t i = 0; i < out.numel(); ++i) out.set(i, std::int64_t{1});
  out.assign(job.right());
}

void through_scratch(Job& job) {
  job.wait();
  Tensor staged = job.x().as_if_contiguous();
  const opcert_call& call = job.call();
  staged.base =
      static_cast<std::byte*>(call.scratch(&call, staged.numel() * size_of(staged.dtype)));
  staged.layout.offset = 0;
  staged.assign(job.x());
  job.inputs[0] = staged;
  job.run();
}

void one_nan(Job& job) {
  const Tensor out = job.run();
  for (std::int64_t i = 0; i < out.numel() && is_floating(out.dtype); ++i) {
    if (std::isnan(out.real(i))) out.set(i, std::nan(""));
  }
}

void on_another_thread(Job& job) {
  const Tensor& values = job.right();
  std::jthread([&] { job.result().assign(values); }).join();
}

void talks_and_compiles(Job& job) {
  static const bool compiled = [&] {
    job.call().pause_clock(&job.call(), 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    job.call().pause_clock(&job.call(), 0);
    return true;
  }();
  std::printf("error: none, %d\n", static_cast<int>(compiled));
  job.run();
}

void flat_vectors(Job& job) {
  const Tensor& x = job.x();
  if (x.misalignment() != 0 || x.inner() % 4 != 0) std::abort();
  job.inputs[0] = x.as_if_contiguous();
  job.run();
}

}  // namespace

std::vector<Specimen> unusual_kernels() {
  constexpr std::string_view right = "Right";
  return {
      {"column_major_result", "cat", right, "returns a column-major result in memory of its own",
       column_major_result},
      {"output_as_workspace", "stack", right, "writes other values to the output first",
       output_as_workspace},
      {"through_scratch", "roll", right, "gathers its input in scratch memory", through_scratch},
      {"one_nan", "round", right, "gives every NaN the same payload", one_nan},
      {"on_another_thread", "copy", right, "writes from a thread of its own", on_another_thread},
      {"talks_and_compiles", "fft_fftshift", right,
       "prints at every call, and compiles for longer than the timeout", talks_and_compiles},
      {.name = "flat_vectors",
       .op = "round",
       .bug_class = right,
       .fault = "takes only aligned, contiguous f32 rows of whole vectors, and says so",
       .kernel = flat_vectors,
       .domain = {.dtypes = OPCERT_F32,
                  .limits = OPCERT_NON_EMPTY | OPCERT_VALID_ONLY,
                  .layouts = OPCERT_LAYOUTS_CONTIGUOUS,
                  .alignment = 16,
                  .inner_multiple = 4}},
  };
}

}  // namespace opcert::zoo
