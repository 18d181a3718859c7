// What a GPU would refuse or fail: limits, host pointers, and work that nothing waits for.
#include "support.h"

#include <opcert/kernels/runtime.h>

#include <cublas_v2.h>

namespace {

__global__ void __launch_bounds__(64, 2) bounded();
__global__ void bounded() {}
template <int threads>
__launch_bounds__(threads) __global__ void bounded_by() {}

TEST(Launch, KeepsToItsBounds) {
  bounded<<<1, 64>>>();
  bounded_by<96><<<1, 96>>>();
  EXPECT_EQ(last_error(), "");
  bounded<<<1, dim3(13, 5)>>>();
  EXPECT_EQ(last_error(), "a block of 65 threads is above the kernel's __launch_bounds__ of 64");
  bounded_by<96><<<1, 97>>>();
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
}

template <class T>
__global__ void uses_40_kib(T use) {
  __shared__ char bytes[40960];
  if (use) bytes[0] = 1;
}

TEST(Launch, CountsStaticAndDynamicSharedMemoryTogether) {
  uses_40_kib<<<1, 1, 8192>>>(true);
  uses_40_kib<<<1, 1, 40960>>>(false);
  EXPECT_EQ(last_error(), "");
  uses_40_kib<<<1, 1, 8193>>>(true);
  EXPECT_THAT(last_error(), HasSubstr("40960 bytes of static and 8193 of dynamic"));
}

TEST(Launch, GivesMoreSharedMemoryOnlyToAKernelThatAsks) {
  constexpr auto attribute = cudaFuncAttributeMaxDynamicSharedMemorySize;
  EXPECT_EQ(cudaFuncSetAttribute(uses_40_kib<int>, attribute, 232449), cudaErrorInvalidValue);
  EXPECT_THAT(last_error(), HasSubstr("232449"));
  ASSERT_EQ(cudaFuncSetAttribute(uses_40_kib<int>, attribute, 200000), cudaSuccess);
  uses_40_kib<<<1, 1, 100000>>>(1);
  EXPECT_EQ(last_error(), "");
  uses_40_kib<<<1, 1, 100000>>>(1L);
  EXPECT_THAT(last_error(), HasSubstr("above this kernel's limit of 49152"));
  uses_40_kib<<<1, 1, 200000>>>(1);
  EXPECT_THAT(last_error(), HasSubstr("above the limit of 232448"));
}

__global__ void copy_one(int* to, const int* from) { *to = *from; }
__device__ int on_device = 8;

TEST(Launch, FailsOnHostPointersAndPastAnAllocation) {
  const Buffer out(3);
  int local = 0;
  copy_one<<<1, 1>>>(out.data, &local);
  EXPECT_THAT(last_error(), HasSubstr("read the host's stack"));
  Ints heap(1);
  copy_one<<<1, 1>>>(heap.data(), out.data);
  EXPECT_THAT(last_error(), HasSubstr("wrote the host's heap"));
  copy_one<<<1, 1>>>(out.data + 3, out.data);
  EXPECT_THAT(last_error(), HasSubstr("wrote past the 12 bytes of an allocation"));

  cudaHostRegister(heap.data(), sizeof(int), 0);
  copy_one<<<1, 1>>>(heap.data(), &on_device);
  EXPECT_EQ(cudaHostUnregister(heap.data()), cudaSuccess);
  EXPECT_EQ(last_error(), "");
  EXPECT_EQ(heap[0], 8);
}

TEST(Launch, AFaultOutlastsTheErrorThatIsRead) {
  int local = 0;
  copy_one<<<1, 1>>>(&local, &on_device);
  cudaGetLastError();
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  EXPECT_TRUE(opcert::host::take_fault());

  EXPECT_NE(cublasSgemm(nullptr), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(last_error(), "the host runtime lacks cuBLAS, and cublasSgemm was called");
}

// Runs `launcher` in a call whose input arrives late. Gives the result, or why there is none.
template <class Launcher>
std::string in_late_call(Launcher launcher) {
  const Buffer values(2);
  opcert_host_stream late{[](opcert_host_stream* self) { *static_cast<int*>(self->context) = 7; },
                          values.data};
  const opcert_call call{.stream = &late};
  const opcert::host::ScopedCall scope(call);
  launcher(&late, [&](cudaStream_t stream) {
    copy_one<<<1, 1, 0, stream>>>(values.data + 1, values.data);
  });
  try {
    scope.finish();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return std::to_string(values.data[1]);
}

TEST(Streams, WorkOnTheDefaultStreamNeedsAWaitOnBothSides) {
  for (const bool before : {false, true}) {
    for (const bool after : {false, true}) {
      const std::string result = in_late_call([&](cudaStream_t, auto launch) {
        if (before) cudaDeviceSynchronize();
        launch(nullptr);
        if (after) cudaDeviceSynchronize();
      });
      EXPECT_EQ(result, !after   ? "nothing waits for the work on the default stream"
                        : before ? "7"
                                 : "0");
    }
  }
}

TEST(Streams, OpcertsOwnLaunchesAreNoWorkOfTheCall) {
  const auto launcher = [](cudaStream_t given, auto launch) {
    launch(given);
    opcert::launch(bounded, {1, 1});
  };
  EXPECT_EQ(in_late_call(launcher), "7");
}

TEST(Streams, EventsForkAndJoinAStreamOfTheLaunchersOwn) {
  for (const bool fork : {false, true}) {
    for (const bool join : {false, true}) {
      const std::string result = in_late_call([&](cudaStream_t given, auto launch) {
        cudaStream_t own = nullptr;
        cudaEvent_t event = nullptr;
        cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
        cudaEventCreate(&event);
        cudaEventRecord(event, given);
        if (fork) cudaStreamWaitEvent(own, event);
        launch(own);
        cudaEventRecord(event, own);
        if (join) cudaStreamWaitEvent(given, event);
        cudaEventDestroy(event);
        cudaStreamDestroy(own);
      });
      EXPECT_EQ(result, !join  ? "nothing waits for the work on a stream of its own"
                        : fork ? "7"
                               : "0");
    }
  }
}

TEST(FastMath, HasTheDomainsAndErrorsOfTheProgrammingGuide) {
  EXPECT_TRUE(std::isnan(__powf(-3, 2)));
  EXPECT_EQ(__fdividef(0x1p127F, 0x1p127F), 0);
  EXPECT_EQ(__sinf(1e-10F), 0);
  EXPECT_GT(std::fabs(__sinf(1e6F) - std::sin(1e6)), 1e-4);
  const auto ulps = [](float got, double exact) {
    return std::fabs(got - exact) / std::ldexp(1, std::ilogb(exact) - 23);
  };
  for (float t = -1; t <= 1; t += 0.000137F) {
    const float angle = t * 3.1415926F;
    ASSERT_LE(std::fabs(__sinf(angle) - std::sin(double{angle})), std::exp2(-21.41));
    ASSERT_LE(std::fabs(__cosf(angle) - std::cos(double{angle})), std::exp2(-21.19));
    const float near_one = std::exp2(t);
    ASSERT_LE(std::fabs(__logf(near_one) - std::log(double{near_one})), std::exp2(-21.41));
    const float x = 80 * t;
    ASSERT_LE(ulps(__expf(x), std::exp(double{x})), 2 + std::floor(std::fabs(1.173 * x)));
  }
}

}  // namespace
