// The input builder, and checking tensors against a reference.
#include <executor/support.h>

namespace opcert::test {
namespace {

using Doubles = std::vector<double>;

TEST(Tensor, PutsLogicalValuesAtStridedAddresses) {
  const Tensor x = input({2, 3}).data({1, 2, 3, 4, 5, 6}).permuted({1, 0}).build(Device::host());
  EXPECT_EQ(x.strides(), (Dims{1, 2}));
  EXPECT_EQ(Doubles(x.data<float>(), x.data<float>() + 6), (Doubles{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(x.view().storage_bytes, 24U);
}

TEST(Tensor, ReadsBackTheSameInEveryLayoutAndDType) {
  std::vector<Device> devices{Device::host()};
  if (Device::has_cuda()) devices.push_back(Device::cuda());
  const auto base = [] { return input({2, 1, 3}).data({1, 0, 0, 1, 1, 0}); };
  for (const Device& device : devices) {
    for (TensorBuilder builder :
         {base(), base().column_major(), base().channels_last().offset(3),
          base().stepped(-1, 2).flipped(0), base().padded(2, 5).unit_dim_strides(99),
          base().strides({1LL << 32, 0, -1}), base().placed(Edge::end)}) {
      for (const DType dtype : {boolean, i16, bf16, f64, c128}) {
        const Tensor x = builder.dtype(dtype).build(device);
        EXPECT_EQ(text(x.check_guards()), "passed");
        EXPECT_EQ(x.to_doubles(), (Doubles{1, 0, 0, 1, 1, 0}));
      }
    }
  }
}

TEST(Tensor, TakesEveryKindOfData) {
  const Device host = Device::host();
  EXPECT_EQ(input({2, 2}).eye().build(host).to_doubles(), (Doubles{1, 0, 0, 1}));
  EXPECT_EQ(input({3}).linspace(1, 2).build(host).to_doubles(), (Doubles{1, 1.5, 2}));
  EXPECT_EQ(input({2, 2}).arange().broadcast(0).build(host).to_doubles(), (Doubles{0, 1, 0, 1}));
  EXPECT_EQ(input({2, 2}).arange().windowed(0, 1).build(host).to_doubles(), (Doubles{0, 1, 1, 3}));
  EXPECT_EQ(output({}).constant(7).build(host).to_doubles(), Doubles{7});
  EXPECT_TRUE(std::isnan(output({1}).build(host).to_doubles()[0]));
  EXPECT_TRUE(input({0, 2}).build(host).read().empty());
  EXPECT_NE(input({4}).seed(1).normal().build(host).read(), input({4}).normal().build(host).read());
  const std::vector<std::int64_t> exact{9007199254740993};
  EXPECT_EQ(*input({1}).data(exact).dtype(i64).build(host).data<std::int64_t>(), exact[0]);
}

TEST(Tensor, RefusesWhatCannotBe) {
  const Device host = Device::host();
  EXPECT_HAS(error_of([&] { input({3}).data({1, 2}).build(host); }), "f32[3]");
  EXPECT_HAS(error_of([&] { input({1}).dtype(u8).data({300}).build(host); }), "u8 cannot hold 300");
  EXPECT_HAS(error_of([&] { input({2}).data({1, 2}).broadcast(0).build(host); }), "contradicts");
  EXPECT_HAS(error_of([&] { input({1 << 20, 1 << 20}).build(host); }), "needs 4.0 TiB");
  EXPECT_EQ(error_of([] { input({2}).flipped(1); }), "dim 1 is out of range for shape [2]");
  EXPECT_EQ(error_of([] { input({2, 2}).permuted({0, 0}); }), "(0,0) is no order of 2 dims");
  EXPECT_NE(error_of([] { input({-1}); }), "no error");
}

TEST(CheckResults, JudgesValuesAndMemory) {
  const Device host = Device::host();
  const Tensor x = input({2, 3}).data({0.5, 1.5, 2.5, -0.3, 7, 9.5}).build(host);
  const Tensor y = output({2, 3}).permuted({1, 0}).padded(0, 1).build(host);
  const auto check = [&] { return check_results("round", {y}, {x}); };
  EXPECT_EQ(label(check()), "unwritten_output");
  round_tensor(x.view(), y.view());
  EXPECT_EQ(text(check()), "passed");
  EXPECT_EQ(y.to_doubles(), (Doubles{0, 2, 2, -0.0, 7, 10}));
  EXPECT_EQ(label(check_results("round", {y}, {x}, {{"decimals", std::int64_t{1}}})),
            "wrong_value");
  *x.data<float>() = 4;
  EXPECT_EQ(text(check()), "input_modified: changed input: element [0,0] was 0.5 and is 4");
  y.data<float>()[2] = 0;
  EXPECT_HAS(text(check()), "stray_write: wrote 4 bytes in a gap of the result");
}

TEST(CheckResults, TakesEveryCallForm) {
  const Device host = Device::host();
  const Tensor x = input({2}).data({0.5, 1.5}).build(host);
  const auto holding = [&](DType dtype) {
    return input({2}).dtype(dtype).data({0, 1}).build(host);
  };
  EXPECT_EQ(text(check_results("copy", {holding(i32)}, {x})), "passed");
  EXPECT_EQ(label(check_results("round", {holding(f64)}, {x})), "wrong_dtype");
  EXPECT_EQ(text(check_results("hstack", {holding(f32)}, {x, x})),
            "wrong_shape: the result is f32[2], expected f32[4]");
  EXPECT_HAS(error_of([&] { check_results("round", {x}, {holding(c64)}); }), "is invalid");
  EXPECT_EQ(label(check_results("round", {x}, {x})), "wrong_value");
  round_tensor(x.view(), x.view());
  EXPECT_EQ(text(check_results("round", {x}, {x})), "passed");
}

}  // namespace
}  // namespace opcert::test
