// A kernel on quantised, tiled weights, against the product of the values that they stand for.
#include <opcert/cuda_plugin.h>
#include <opcert/gtest.h>

#include "int4_matmul.h"

using enum opcert::DType;
using Int4Matmul = opcert::DeviceTest<opcert::cuda_device>;

TEST_F(Int4Matmul, HandlesPartialTiles) {
  const opcert::Quantisation int4{.codes = i4x2, .block = {32, 1}, .scales = f16};
  const auto x = opcert::input({3, 70}).normal().build(device);
  const auto w = opcert::input({70, 21}).normal().quantised(int4).tiled({32, 16}).build(device);
  const auto y = opcert::output({3, 21}).build(device);
  int4_matmul(x.view(), w.view(), w.scales().view(), y.view(), device.stream());
  EXPECT_THAT(y, opcert::MatchesReference("mm", {x, w}));
}

TEST_F(Int4Matmul, GivesTheWeightsForAnIdentity) {
  const opcert::Quantisation int4{.codes = i4x2, .block = {32, 1}, .scales = f16};
  const auto x = opcert::input({40, 40}).eye().build(device);
  const auto w = opcert::input({40, 16}).quantised(int4).tiled({32, 16}).build(device);
  const auto y = opcert::output({40, 16}).column_major().build(device);
  int4_matmul(x.view(), w.view(), w.scales().view(), y.view(), device.stream());
  EXPECT_THAT(y, opcert::MatchesValues(w).showing("30:34, :4"));
}
