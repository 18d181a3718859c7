// Google Benchmark of the built-in kernels, through backend.h: BACKEND/WORK/DTYPE/EDGE.
#include <benchmark/benchmark.h>
#include <opcert/kernels/builtin.h>

#if OPCERT_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "kernels/direct_call.h"

namespace opcert {
namespace {

using Memory = std::unique_ptr<void, void (*)(void*)>;

// Any byte that makes ordinary numbers will do: no kernel's time depends on its data.
constexpr int fill_byte = 0x41;

struct Target {
  const opcert_backend* backend;
  std::int64_t edge;  // results have about edge^2 elements
  int batch;          // calls between two waits
  Memory (*allocate)(std::size_t bytes);
  bool (*wait)();
};

struct Work {
  const char* name;
  const char* op;
  std::vector<Layout> inputs;
  Layout out;
  std::int64_t stack_dim = 0;
};

std::vector<Work> workloads(std::int64_t n) {
  const auto rows = Layout::row_major;
  const Layout square = rows({n, n});
  const Layout part = rows({n, n / 4});
  const Dims images{n / 128, 64, 128, n / 64};
  const Layout cube = rows(Dims::filled(3, static_cast<std::int64_t>(std::cbrt(n * n) - 1) | 1));
  return {
      {"round_tiny", "round", {Layout::column_major({3, 4, 5})}, rows({3, 4, 5})},
      {"round_contiguous", "round", {square}, square},
      {"round_transposed", "round", {Layout::column_major({n, n})}, square},
      {"round_sliced", "round", {rows({n, n - 2}).padded(1, 2).shifted(1)}, rows({n, n - 2})},
      {"copy_to_channels_last", "copy", {rows(images)}, Layout::channels_last(images)},
      {"ifftshift_square", "fft_ifftshift", {square}, square},
      {"ifftshift_odd_cube", "fft_ifftshift", {cube}, cube},
      {"hstack_contiguous", "hstack", {4, part}, square},
      {"hstack_transposed", "hstack", {4, Layout::column_major(part.shape)}, square},
      {"stack_first_dim", "stack", {4, part}, rows({4, n, n / 4})},
      {"stack_last_dim", "stack", {4, part}, rows({n, n / 4, 4}), -1},
  };
}

void time_work(benchmark::State& state, const Target& target, const Work& work, DType dtype) {
  std::vector<Memory> memory;
  std::vector<test::Operand> operands;
  for (std::size_t i = 0; i <= work.inputs.size(); ++i) {
    const Layout& layout = i < work.inputs.size() ? work.inputs[i] : work.out;
    memory.push_back(target.allocate(layout.span_end() * size_of(dtype)));
    if (!memory.back()) return state.SkipWithError("out of memory");
    operands.push_back({memory.back().get(), dtype, layout});
  }
  test::DirectCall call(work.op, {operands.begin(), operands.end() - 1}, operands.back());
  if (work.stack_dim != 0) call.attr("dim", work.stack_dim);
  const auto run = [&](int count) {
    for (int i = 0; i < count; ++i) {
      if (call.run(*target.backend) != OPCERT_OK) return state.SkipWithError(call.message.c_str());
    }
    if (!target.wait()) state.SkipWithError("a kernel failed");
  };
  run(1);  // loads the kernel
  while (state.KeepRunningBatch(target.batch)) run(target.batch);
  state.SetBytesProcessed(state.iterations() * 2 * work.out.numel() * size_of(dtype));
  state.SetLabel(call.paths);
}

std::vector<Target> targets() {
  const auto on_host = [](std::size_t bytes) {
    Memory memory(std::malloc(bytes), std::free);
    if (memory) std::memset(memory.get(), fill_byte, bytes);
    return memory;
  };
  std::vector<Target> all;
  all.push_back({host_builtin().backend, 512, 1, on_host, [] { return true; }});
#if OPCERT_HAS_CUDA
  const auto on_gpu = [](std::size_t bytes) {
    void* memory = nullptr;
    if (cudaMalloc(&memory, bytes) == cudaSuccess) cudaMemset(memory, fill_byte, bytes);
    return Memory(memory, [](void* pointer) { cudaFree(pointer); });
  };
  const opcert_backend* const cuda = cuda_builtin().backend;
  if (cuda->start(cuda->state) == nullptr) {
    all.push_back({cuda, 8192, 20, on_gpu, [] { return cudaDeviceSynchronize() == cudaSuccess; }});
  }
#endif
  return all;
}

void register_benchmarks() {
  for (const Target& target : targets()) {
    for (const Work& work : workloads(target.edge)) {
      for (const DType dtype : {f32, f16}) {
        const std::string title = std::string(target.backend->name) + '/' + work.name + '/' +
                                  std::string(name(dtype)) + '/' + std::to_string(target.edge);
        benchmark::RegisterBenchmark(title.c_str(), time_work, target, work, dtype)
            ->UseRealTime()
            ->Unit(benchmark::kMicrosecond);
      }
    }
  }
}

}  // namespace
}  // namespace opcert

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  opcert::register_benchmarks();
  const std::size_t count = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return count > 0 ? 0 : 2;
}
