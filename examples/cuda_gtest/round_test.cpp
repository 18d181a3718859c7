// A conformance suite, fuzzing, and one test written by hand.
#include <opcert/cuda_plugin.h>
#include <opcert/gtest.h>

#include "round.h"

using enum opcert::DType;

opcert::Plugin my_kernels() {
  const opcert::Domain domain{.dtypes = {f16}, .invalid_calls = false};
  return opcert::cuda_plugin("mine").add("round", domain, [](const opcert::KernelCall& call) {
    if (call.has("decimals")) throw opcert::Unsupported("decimals");
    my_round(call.input(0), call.output(), call.stream());
  });
}

OPCERT_CONFORMANCE_TESTS(MyRound, my_kernels());
OPCERT_FUZZ_TESTS(MyRound, my_kernels());

using MyRound = opcert::DeviceTest<opcert::cuda_device>;

TEST_F(MyRound, WritesThroughATransposedOutput) {
  const auto x = opcert::input({2, 3}).dtype(f16).data({0.5, 1.5, 2.5, -0.3, 7, 9.5}).build(device);
  const auto y = opcert::output({2, 3}).dtype(f16).permuted({1, 0}).build(device);
  my_round(x.view(), y.view(), device.stream());
  EXPECT_THAT(y, opcert::MatchesReference("round", {x}));
}
