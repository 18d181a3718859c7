// The CUDA device. Each wrong kernel here is the built-in one, given a changed call.
#include <executor/support.h>

#include <opcert/specs/files/case_file.h>

#include <cuda_runtime_api.h>

#include <iostream>

namespace opcert::test {
namespace {

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    if (!Device::has_cuda()) GTEST_SKIP() << "there is no GPU";
  }
};
using CudaDeathTest = Cuda;

opcert_status builtin(const opcert_call& call) {
  static const Backend backend = Backend::load("cuda");
  return backend.table().run(backend.table().state, &call);
}

Executor on_gpu(const Kernel& kernel) {
  return executor_of({kernel, {.memory_kind = OPCERT_MEMORY_CUDA}});
}

cudaStream_t stream_of(const opcert_call& call) { return static_cast<cudaStream_t>(call.stream); }

opcert_status on_stream(opcert_call call, void* stream) {
  call.stream = stream;
  return builtin(call);
}

// Reads its input that many bytes further on.
Kernel reading_at(std::int64_t bytes) {
  return [=](opcert_call call) {
    opcert_tensor moved = first_input(call);
    moved.dl.data = static_cast<char*>(moved.dl.data) + bytes;
    const opcert_value value{.kind = OPCERT_VALUE_TENSOR, .tensor = &moved};
    call.inputs = &value;
    return builtin(call);
  };
}

TEST_F(Cuda, PassesPyTorchsResults) {
  Executor executor(catalogue(), Backend::load("cuda"));
  EXPECT_TRUE(executor.checks_not_made().empty());
  for (const std::string file : {"copy", "join", "round", "shift"}) {
    std::vector<Case> cases = read_case_file("cases/" + file + ".json");
    for (const Edge edge : {Edge::none, Edge::end, Edge::start}) {
      for (Case& test : cases) {
        if (edge == Edge::start) test.stream = StreamMode::delayed;
        for (int i = 0; i < test.operand_count(); ++i) test.operand(i).placement.edge = edge;
      }
      for (const Outcome& outcome : executor.run(cases)) EXPECT_EQ(text(outcome), "passed") << file;
    }
  }
}

TEST_F(Cuda, BlamesTheRightCaseOfABatch) {
  const auto kernel = [](const opcert_call& call) {
    const opcert_status status = builtin(call);
    if (call.seed == 10) cudaMemsetAsync(out(call) + 6, 0, 4, stream_of(call));
    if (call.seed == 20) cudaMemsetAsync(out(call) + 768 / 4, 1, 4, stream_of(call));
    if (call.seed == 30) cudaMemsetAsync(in(call), 1, 4, stream_of(call));
    if (call.seed == 40) cudaMemsetAsync(call.scratch(&call, 1 << 20), 0, (1 << 20) + 2, nullptr);
    return status;
  };
  std::vector<Case> cases(1000, round_into());
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].seed = i;
  std::vector<std::string> failures;
  for (const Outcome& outcome : on_gpu(kernel).run(cases)) {
    if (!outcome.passed()) failures.push_back(text(outcome));
  }
  ASSERT_EQ(failures.size(), 4U);
  EXPECT_EQ(failures[0], "stray_write: wrote 4 bytes past the end of out");
  EXPECT_EQ(failures[1], "stray_write: wrote 4 bytes past the end of out, 744 bytes away");
  EXPECT_HAS(failures[2], "input_modified");
  EXPECT_EQ(failures[3], "stray_write: wrote 2 bytes past the end of scratch memory");
}

TEST_F(Cuda, TellsARightStreamFromAWrongOne) {
  cudaStream_t side = nullptr;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  const Kernel on_default = [](auto& call) { return on_stream(call, nullptr); };
  const Kernel on_side = [&](auto& call) { return on_stream(call, side); };
  const Kernel not_joined = [](auto& call) {
    cudaStreamSynchronize(stream_of(call));
    return on_stream(call, nullptr);
  };
  const Kernel synchronising = [&](auto& call) {
    cudaDeviceSynchronize();
    const opcert_status status = on_stream(call, side);
    cudaDeviceSynchronize();
    return status;
  };
  const auto expect = [](const Kernel& kernel, const char* what, const char* delayed) {
    std::vector<Case> cases(50, round_of());
    Executor executor = on_gpu(kernel);
    for (const Outcome& outcome : executor.run(cases)) ASSERT_EQ(text(outcome), "passed") << what;
    for (Case& test : cases) test.stream = StreamMode::delayed;
    for (const Outcome& outcome : executor.run(cases)) ASSERT_EQ(label(outcome), delayed) << what;
  };
  expect(builtin, "the given stream", "passed");
  expect(synchronising, "synchronising", "passed");
  expect(on_default, "the default stream", "wrong_stream");
  expect(on_side, "a stream of its own", "wrong_stream");
  expect(not_joined, "not joined", "wrong_stream");
  cudaStreamDestroy(side);
}

TEST_F(Cuda, ProbesReturnedMemory) {
  void* memory = nullptr;
  cudaMalloc(&memory, 64);
  std::array<float, 16> on_host{};
  const auto returning = [&](void* pointer) {
    const auto kernel = [&](const opcert_call& call) {
      Dims strides{1, 4};
      opcert_tensor result = first_input(call);
      result.dl.data = memory;
      result.dl.strides = strides.data();
      result.storage_bytes = 64;
      opcert_call inner = call;
      inner.form = OPCERT_FORM_OUT;
      inner.outs = &result;
      inner.out_count = 1;
      const opcert_status status = builtin(inner);
      result.dl.data = pointer;
      call.return_result(&call, 0, &result);
      return status;
    };
    Case test = round_of();
    test.stream = StreamMode::delayed;
    return label(on_gpu(kernel).run(test));
  };
  EXPECT_EQ(returning(on_host.data()), "wrong_shape");
  EXPECT_EQ(returning(reinterpret_cast<void*>(64)), "wrong_shape");
  EXPECT_EQ(returning(memory), "passed");
  cudaFree(memory);
}

// A fault lasts for the life of a process, so each of these has one of its own.
void expect_fault(const Kernel& kernel, const std::vector<Case>& cases, const char* pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fault = [&] {
    try {
      on_gpu(kernel).run(cases);
    } catch (const DeviceLost& lost) {
      std::cerr << lost.first << "+" << lost.count << " " << text(lost.outcome) << "\n";
      std::_Exit(3);
    }
  };
  EXPECT_EXIT(fault(), testing::ExitedWithCode(3), pattern);
}

TEST_F(CudaDeathTest, AReadPastAnEdgeLosesTheDevice) {
  const Case slack = round_into(input({2, 3}).placed(Edge::end, 4));
  EXPECT_EQ(label(on_gpu(reading_at(4)).run(slack)), "wrong_value");
  expect_fault(reading_at(4), {slack, round_into(input({2, 3}).placed(Edge::end)), slack},
               "1\\+1 crash: cudaErrorIllegalAddress");
}

TEST_F(CudaDeathTest, HugeStridesMapOnlyTheirPages) {
  const Dims strides{(std::int64_t{1} << 36) + 1, 1};
  const Case test = round_into(input({3, 4}).strides(strides), output({3, 4}).strides(strides));
  EXPECT_EQ(text(on_gpu(builtin).run(test)), "passed");
  expect_fault(reading_at(1 << 30), {test}, "0\\+1 crash: cudaErrorIllegalAddress");
}

TEST_F(Cuda, JudgesPast32BitsOfElements) {
  constexpr std::int64_t count = (std::int64_t{1} << 32) + 5;
  DataSpec data = DataSpec::of(DataKind::integers);
  data.period = 1009;
  const Case test = round_into(input({count}).dtype(i8).data(data), output({count}).dtype(i8));
  const auto one_short = [](const opcert_call& call) {
    cudaMemcpyAsync(out(call), in(call), count - 1, cudaMemcpyDeviceToDevice, stream_of(call));
    return OPCERT_OK;
  };
  const Outcome outcome = on_gpu(one_short).run(test);
  if (outcome.status == Status::not_run) GTEST_SKIP() << outcome.message;
  ASSERT_EQ(label(outcome), "unwritten_output");
  EXPECT_EQ(outcome.mismatch->first, Dims{count - 1});
  EXPECT_EQ(outcome.mismatch->count, 1);
}

}  // namespace
}  // namespace opcert::test
