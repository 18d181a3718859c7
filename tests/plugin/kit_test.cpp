// Tiled and quantised tensors, the matcher of a test's own values, and tables.
#include <opcert/gtest.h>

#include <cmath>
#include <cstring>

namespace opcert {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Doubles = std::vector<double>;

const Device host = Device::host();

template <class Matcher>
std::string explained(const Tensor& tensor, const Matcher& matcher) {
  std::ostringstream text;
  return matcher.MatchAndExplain(tensor, &text) ? "passed" : text.str();
}

std::string refusal(const std::function<void()>& action) try {
  action();
  return "none";
} catch (const Error& error) {
  return error.what();
}

TEST(Tiles, LieInsideEachOther) {
  const Tensor x = input({4, 8}).arange().tiled({2, 4}).tiled({2, 2}).build(host);
  EXPECT_EQ(x.shape(), (Dims{4, 8}));
  EXPECT_EQ(x.stored().shape(), (Dims{2, 2, 1, 2, 2, 2}));
  EXPECT_EQ(Doubles(x.data<float>(), x.data<float>() + 18),
            (Doubles{0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15, 16, 17}));
  EXPECT_EQ(x.read(), input({4, 8}).arange().build(host).read());

  const Tensor y = input({2, 4}).arange().tiled({2, 2}).permuted({0, 1, 3, 2}).build(host);
  EXPECT_EQ(Doubles(y.data<float>(), y.data<float>() + 8), (Doubles{0, 4, 1, 5, 2, 6, 3, 7}));
}

TEST(Tiles, BlocksAreThoseOfOneDnn) {
  const Tensor x = input({2, 17, 5, 4}).arange().blocked(1, 8).padding(0).build(host);
  const auto at = [&](int n, int c, int h, int w) {
    return x.data<float>()[n * 480 + c / 8 * 160 + h * 32 + w * 8 + c % 8];
  };
  EXPECT_EQ(at(1, 9, 2, 3), ((17 + 9) * 5 + 2) * 4 + 3);
  EXPECT_EQ(at(1, 17, 2, 3), 0);

  // OI8i16o2i
  const Tensor w = input({32, 32}).arange().blocked(1, 8).blocked(0, 16).blocked(1, 2).build(host);
  EXPECT_EQ(w.data<float>()[512 + 256 + 3 * 32 + 4 * 2 + 1], 20 * 32 + 23);
}

TEST(Tiles, PaddingIsPoisonOrWhatIsAskedFor) {
  const Tensor x = input({3}).data({0.25, 1.25, 2.25}).tiled({2}).build(host);
  EXPECT_TRUE(std::isnan(x.data<float>()[3]));
  const Tensor loose = output({3}).tiled({4}).build(host);
  const Tensor strict = output({3}).tiled({4}).padding(0).build(host);
  EXPECT_THAT(explained(loose, MatchesReference("round", {x})), HasSubstr("never written"));
  for (int i = 0; i < 4; ++i) loose.data<float>()[i] = strict.data<float>()[i] = i;
  EXPECT_THAT(loose, MatchesReference("round", {x}));
  EXPECT_THAT(explained(strict, MatchesReference("round", {x})),
              HasSubstr("the padding of the result must be 0, and stored element [0,3] is 3"));
  strict.data<float>()[3] = 0;
  EXPECT_THAT(strict, MatchesValues(loose));
  loose.data<float>()[4] = 0;
  EXPECT_THAT(explained(loose, MatchesValues(strict)), HasSubstr("stray_write"));
  x.data<float>()[3] = 0;
  EXPECT_THAT(explained(strict, MatchesReference("round", {x})), HasSubstr("input_modified"));
}

TEST(Quantised, PacksCodesWithAScaleForEachBlock) {
  const Tensor w =
      input({5}).data({14, -5, 0.5, -1.75, 0}).quantised({i4x2, {2}, f16}).padding(0).build(host);
  EXPECT_EQ(w.scales().to_doubles(), (Doubles{2, 0.25, 1}));
  EXPECT_THAT(std::vector(w.data<std::uint8_t>(), w.data<std::uint8_t>() + 3),
              testing::ElementsAre(0xE7, 0x92, 0));
  EXPECT_EQ(w.to_doubles(), (Doubles{14, -4, 0.5, -1.75, 0}));

  const Tensor y = output({5}).data({14, 4, 0.5, 1.75, 0}).build(host);
  EXPECT_THAT(y, MatchesReference("abs", {w}));
  w.scales().data<std::uint16_t>()[2] = 0;
  EXPECT_THAT(explained(y, MatchesReference("abs", {w})), HasSubstr("changed the scales of input"));
}

TEST(Quantised, HasPowersOfTwoAndZeroPoints) {
  // The largest, 30, lies in the binade of 16, and e2m1's top one is that of 4.
  const Tensor mx = input({4}).data({30, -5, 1, 13}).quantised({e2m1x2, {32}, e8m0}).build(host);
  EXPECT_EQ(mx.scales().to_doubles(), Doubles{4});
  EXPECT_EQ(mx.to_doubles(), (Doubles{24, -4, 0, 12}));

  const Tensor rows =
      input({2, 2}).data({-10, 500, 0, 255}).quantised({u8, {0}, f32, i32}).build(host);
  EXPECT_EQ(rows.scales().to_doubles(), (Doubles{2, 1}));
  EXPECT_EQ(rows.zero_points().to_doubles(), (Doubles{5, 0}));
  EXPECT_EQ(rows.stored().to_doubles(), (Doubles{0, 255, 0, 255}));

  const Tensor tiny = input({2}).data({1e-30, 0}).quantised({e4m3fn, {}, f16}).build(host);
  EXPECT_EQ(tiny.scales().to_doubles(), Doubles{0x1p-24});
}

TEST(Quantised, KeepsItsValuesInAnyTiles) {
  const auto weights = [] { return input({2, 9, 7}).normal().quantised({i4x2, {4, 3}}); };
  const Tensor plain = weights().build(host);
  EXPECT_EQ(plain.scales().shape(), (Dims{2, 3, 3}));
  EXPECT_THAT(plain, MatchesValues(input({2, 9, 7}).normal().build(host), {.absolute = 0.3}));
  for (const TensorBuilder& builder :
       {weights().tiled({4, 3}), weights().blocked(1, 2).flipped(0)}) {
    EXPECT_THAT(builder.build(host), MatchesValues(plain));
  }
}

TEST(Quantised, AnOutputIsReadThroughItsScales) {
  const Tensor y = output({2}).quantised({i8}).build(host);
  const Doubles expected{1.5, -1};
  y.data<std::int8_t>()[0] = 3;
  y.data<std::int8_t>()[1] = -2;
  EXPECT_THAT(y, Not(MatchesValues(expected)));
  *y.scales().data<float>() = 0.5;
  EXPECT_THAT(y, MatchesValues(expected));
}

TEST(Tiles, RefuseWhatCannotBe) {
  EXPECT_EQ(refusal([] { input({8}).tiled({4}).tiled({3}); }),
            "tiles of 3 do not fill those of 4 in dim 0");
  EXPECT_EQ(refusal([] { input({8}).tiled({2, 2}); }), "tiles of [2,2] do not suit shape [8]");
  EXPECT_EQ(refusal([] { input({8}).blocked(0, 0); }), "no block can be 0 long");
  EXPECT_THAT(refusal([] { input({8}).offset(1).tiled({2}); }), HasSubstr("must come before"));
  EXPECT_THAT(refusal([] { input({8}).tiled({2}).spec(); }), HasSubstr("cannot be tiled"));
  EXPECT_THAT(refusal([] { input({8}).tiled({2}).broadcast(0).build(host); }),
              HasSubstr("overlap"));
  EXPECT_EQ(refusal([] { input({8}).quantised({u8}); }), "codes of u8 need zero points");
  EXPECT_THAT(refusal([] { input({8}).quantised({i8, {}, f32, u8}); }),
              HasSubstr("cannot have zero points of u8"));
  EXPECT_THAT(refusal([] { input({1}).constant(NAN).quantised({}).build(host); }),
              HasSubstr("nan cannot be quantised"));
}

TEST(Tiles, AreBuiltInAPluginsOwnMemory) {
  // A handle is no address.
  using Bytes = std::vector<std::byte>;
  const opcert_memory memory{
      .struct_size = sizeof memory,
      .allocate = [](void*, std::uint64_t bytes) -> void* { return new Bytes(bytes); },
      .free = [](void*, void* handle) { delete static_cast<Bytes*>(handle); },
      .write =
          [](void*, void* handle, const void* source, std::uint64_t bytes) {
            std::memcpy(static_cast<Bytes*>(handle)->data(), source, bytes);
            return OPCERT_OK;
          },
      .read =
          [](void*, void* handle, void* target, std::uint64_t bytes) {
            std::memcpy(target, static_cast<Bytes*>(handle)->data(), bytes);
            return OPCERT_OK;
          }};
  const Tensor w = input({2}).data({254, 4}).quantised({i8}).tiled({2}).build(
      Device::with_memory(memory, nullptr));
  std::byte* const codes = static_cast<Bytes*>(w.view().dl.data)->data() + w.view().dl.byte_offset;
  EXPECT_EQ(codes[0], std::byte{127});
  codes[1] = std::byte{5};
  EXPECT_THAT(w, MatchesValues(Doubles{254, 10}));
  codes[2] = ~codes[2];
  EXPECT_EQ(w.check_guards().kind, Kind::stray_write);
}

TEST(MatchesValues, AdmitsRoundingAndTheToleranceAndNoMore) {
  const Tensor y = output({3}).dtype(f16).data({0.1, NAN, INFINITY}).build(host);
  EXPECT_THAT(y, MatchesValues(Doubles{0.1, NAN, 1e6}));
  EXPECT_THAT(y, Not(MatchesValues(Doubles{0.1001, NAN, INFINITY})));
  EXPECT_THAT(y, MatchesValues(Doubles{0.1001, NAN, INFINITY}, {.relative = 2e-3}));
  EXPECT_THAT(y, Not(MatchesValues(Doubles{0.1, 0, INFINITY}, {.absolute = 1e9})));
  EXPECT_THAT(y, Not(MatchesValues(Doubles{INFINITY, NAN, INFINITY}, {.relative = 1})));
  EXPECT_THAT(explained(output({1}).build(host), MatchesValues(Doubles{NAN})),
              HasSubstr("never written"));

  const auto large = [](std::int64_t last) {
    return input({}).dtype(i64).constant((std::int64_t{1} << 60) + last).build(host);
  };
  EXPECT_THAT(large(1), AllOf(MatchesValues(large(1)), Not(MatchesValues(large(2)))));
  EXPECT_EQ(refusal([&] { explained(y, MatchesValues(Doubles{1})); }),
            "1 values are expected of shape [3]");
  EXPECT_THAT(refusal([&] { explained(y, MatchesValues(input({1, 3}).build(host))); }),
              HasSubstr("[1,3]"));
}

TEST(MatchesValues, ShowsTheWorstElementAndASlice) {
  const Tensor y = output({10, 10}).arange().build(host);
  y.data<float>()[1] += 1;
  y.data<float>()[98] += 4;
  const MatchesValues matcher([](const Dims& at) { return 10.0 * at[0] + at[1]; });
  EXPECT_EQ(explained(y, matcher.showing("-2:, 7:9")),
            "wrong_value: 2 of 100 elements are wrong\n"
            "  worst at [9,8]: got 102, expected 98\n"
            "  largest error 4, mean 0.05\n"
            "  at [8:10, 7:9], with * for wrong:\n"
            "    got       87   88\n"
            "              97  102*\n"
            "    expected  87   88\n"
            "              97   98*\n");
  EXPECT_THAT(explained(y, matcher), HasSubstr("at [2:10, 2:10]"));
  EXPECT_THAT(
      explained(y, MatchesReference("abs", {input({10, 10}).arange().build(host)}).showing("0")),
      AllOf(HasSubstr("first at [0,1]"), HasSubstr("worst at [9,8]"), HasSubstr("at [0, 0:10]")));
}

TEST(Table, ShowsEachMatrixOfASlice) {
  const Tensor x = input({2, 3, 12}).arange().tiled({2, 2}).build(host);
  EXPECT_EQ(table(x, ":, :2, 9:11"),
            "  at [0, 0:2, 9:11]:\n     9  10\n    21  22\n"
            "  at [1, 0:2, 9:11]:\n    45  46\n    57  58\n");
  EXPECT_THAT(testing::PrintToString(x),
              HasSubstr("f32[2,3,12] stored as f32[2,2,6,2,2]\n  at [0, 0:3, 0:8]:\n"));
  for (const char* slice : {"2", "0,0,0,0", "1:1", "a", "0,,1", "::2"}) {
    EXPECT_THAT(refusal([&] { table(x, slice); }), HasSubstr("is no slice of shape [2,3,12]"));
  }
}

}  // namespace
}  // namespace opcert
