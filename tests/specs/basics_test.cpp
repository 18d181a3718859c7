// Dtypes, layouts, data and the rules of the ops. Expected values are PyTorch's or worked by hand.
#include <gtest/gtest.h>

#include <opcert/specs/rules.h>
#include <opcert/specs/simplify/edit.h>
#include <opcert/specs/traits/traits.h>
#include <opcert/specs/values.h>

#include <cmath>
#include <set>

namespace opcert {
namespace {

InputSpec dense(DType dtype, const Dims& shape) {
  return InputSpec::tensor(dtype, Layout::row_major(shape));
}

OpSpec builtin(const std::string& op) {
  const std::vector<OpSpec> all = builtin_specs();
  return *std::ranges::find(all, op, &OpSpec::name);
}

std::vector<double> doubles(const Array& array) {
  const Array wide = array.converted(f64);
  return {wide.as<double>().begin(), wide.as<double>().end()};
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(DTypes, PromoteAsInPyTorch) {
  // torch.promote_types, with rows and columns in the order of DType.
  const std::array<std::array<DType, 12>, 12> table{{
      {boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, c64, c128},
      {u8, u8, i16, i16, i32, i64, f16, bf16, f32, f64, c64, c128},
      {i8, i16, i8, i16, i32, i64, f16, bf16, f32, f64, c64, c128},
      {i16, i16, i16, i16, i32, i64, f16, bf16, f32, f64, c64, c128},
      {i32, i32, i32, i32, i32, i64, f16, bf16, f32, f64, c64, c128},
      {i64, i64, i64, i64, i64, i64, f16, bf16, f32, f64, c64, c128},
      {f16, f16, f16, f16, f16, f16, f16, f32, f32, f64, c64, c128},
      {bf16, bf16, bf16, bf16, bf16, bf16, f32, bf16, f32, f64, c64, c128},
      {f32, f32, f32, f32, f32, f32, f32, f32, f32, f64, c64, c128},
      {f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, c128, c128},
      {c64, c64, c64, c64, c64, c64, c64, c64, c64, c128, c64, c128},
      {c128, c128, c128, c128, c128, c128, c128, c128, c128, c128, c128, c128},
  }};
  for (const DType a : all_dtypes.list()) {
    for (const DType b : all_dtypes.list()) {
      EXPECT_EQ(name(promote(a, b)), name(table[static_cast<int>(a)][static_cast<int>(b)]));
    }
  }
}

TEST(DTypes, LowerRanksCountOnlyWithAHigherCategory) {
  EXPECT_EQ(result_type(std::array{dense(f16, {2}), dense(f64, {})}), f16);
  EXPECT_EQ(result_type(std::array{dense(i8, {2}), dense(f64, {})}), f64);
  EXPECT_EQ(result_type(std::array{dense(i8, {2}), InputSpec::number(2.5)}), f32);
  EXPECT_EQ(result_type(std::array{dense(u8, {}), InputSpec::number(std::int64_t{300})}), u8);
  EXPECT_EQ(result_type(std::array{dense(f32, {2}), dense(c128, {})}), c64);
}

TEST(DTypes, ParseOtherSpellingsAndSuggestTheNearest) {
  EXPECT_EQ(parse_dtype("torch.bfloat16"), bf16);
  EXPECT_EQ(parse_dtype("long"), i64);
  EXPECT_EQ(error_of([] { parse_dtype("flaot32"); }),
            "unknown dtype \"flaot32\"; did you mean \"float32\"?");
}

TEST(Scalars, SixteenBitFloatsRoundOnceToEven) {
  EXPECT_EQ(encode_16(f16, 1), 0x3c00);
  EXPECT_EQ(encode_16(f16, 65519), 0x7bff);
  EXPECT_EQ(encode_16(f16, 65520), 0x7c00);
  EXPECT_EQ(encode_16(f16, 0x1p-25), 0);
  EXPECT_EQ(encode_16(f16, -0x3p-25), 0x8002);
  EXPECT_EQ(encode_16(bf16, 1 + 0x1p-8), 0x3f80);
  EXPECT_EQ(encode_16(bf16, 1 + 0x1p-8 + 0x1p-40), 0x3f81);  // through f32 it would be a tie
  for (const DType dtype : {f16, bf16}) {
    for (int bits = 0; bits <= 0xffff; ++bits) {
      const double value = decode_16(dtype, bits);
      ASSERT_TRUE(std::isnan(value) || encode_16(dtype, value) == bits) << bits;
    }
  }
}

TEST(Scalars, KnowWhatADTypeHolds) {
  EXPECT_TRUE(holds(i8, -128.0));
  EXPECT_FALSE(holds(i8, std::int64_t{128}));
  EXPECT_FALSE(holds(i64, 0x1p63));
  EXPECT_FALSE(holds(i32, 0.5));
  EXPECT_FALSE(holds(f16, 65520.0));
  EXPECT_FALSE(holds(f32, std::complex(1.0, 1.0)));
  EXPECT_EQ(next_after(f16, 0, -1), -0x1p-24);
  EXPECT_EQ(to_string(round_to(f16, 0.1), f16), "0.1");
}

TEST(Layouts, RecipesGiveTheStridesOfPyTorchsViews) {
  const Layout base = Layout::row_major({2, 3, 4});
  EXPECT_EQ(Layout::column_major({2, 3, 4}).strides, (Dims{1, 2, 6}));
  EXPECT_EQ(Layout::channels_last({2, 3, 4, 5}).strides, (Dims{60, 1, 15, 3}));
  EXPECT_EQ(base.permuted({1, 2, 0}).strides, (Dims{1, 8, 2}));
  EXPECT_EQ(base.stepped(1, 2).strides, (Dims{24, 8, 1}));
  EXPECT_EQ(base.padded(2, 1).strides, (Dims{15, 5, 1}));
  EXPECT_EQ(base.broadcast(1).strides, (Dims{4, 0, 1}));
  EXPECT_EQ(base.shifted(3).flipped(1), (Layout{{2, 3, 4}, {12, -4, 1}, 11}));
  EXPECT_EQ(base.shifted(3).flipped(1).span_end(), 27);
}

TEST(Layouts, OverlapIsExact) {
  EXPECT_TRUE(Layout::strided({3, 3}, {1, 1}).overlaps_itself());
  EXPECT_FALSE(Layout::strided({3, 2}, {2, 3}).overlaps_itself());  // 0 3 2 5 4 7
  EXPECT_TRUE(Layout::strided({4, 3}, {2, 3}).overlaps_itself());   // 6 twice
  const Layout even = Layout::strided({4}, {2});
  EXPECT_FALSE(overlap(even, even.shifted(1)));
  EXPECT_TRUE(overlap(even, even.shifted(6)));
}

TEST(Layouts, BadOnesAreRefusedWithTheCause) {
  EXPECT_EQ(error_of([] { validate(Layout{{3}, {-1}, 1}); }),
            "the view lies outside its storage: with offset 1 it reaches element -1");
  EXPECT_NE(error_of([] { validate(Layout::row_major({1LL << 40, 1LL << 40})); }).find("overflows"),
            std::string::npos);
}

TEST(Layouts, RefitKeepsOrderGapsAndSigns) {
  EXPECT_EQ(refit(Layout::column_major({5, 7}), {2, 3}).strides, (Dims{1, 2}));
  EXPECT_EQ(refit(Layout::strided({5, 7}, {9, 1}), {2, 3}).strides, (Dims{5, 1}));
  EXPECT_EQ(refit(Layout::strided({5, 7}, {14, -2}), {2, 3}), (Layout{{2, 3}, {6, -2}, 4}));
}

TEST(Data, PlainKindsHaveTheirTextbookValues) {
  const auto made = [](const DataSpec& data) { return doubles(generate(data, f32, {2, 3}, 0, 6)); };
  EXPECT_EQ(made(DataSpec::of(DataKind::eye)), (std::vector<double>{1, 0, 0, 0, 1, 0}));
  EXPECT_EQ(made(DataSpec::of(DataKind::arange, 1, -2)),
            (std::vector<double>{1, -1, -3, -5, -7, -9}));
  EXPECT_EQ(made(DataSpec::of(DataKind::linspace, 0, 10)),
            (std::vector<double>{0, 2, 4, 6, 8, 10}));
  DataSpec patched = DataSpec::constant(1.0);
  patched.patches = {{1, 2, 3, 7.0}};
  EXPECT_EQ(made(patched), (std::vector<double>{1, 7, 1, 1, 7, 1}));
}

TEST(Data, AnyRangeIsThatPartOfTheWhole) {
  for (const DataKindInfo& kind : data_kinds().subspan(1)) {
    for (const DType dtype : all_dtypes.list()) {
      DataSpec data = DataSpec::of(kind.kind, 9);
      data.period = kind.seeded ? 13 : 0;
      data.patches = {{3, 5, 7, true}};
      const Array whole = generate(data, dtype, {5, 12}, 0, 60);
      EXPECT_TRUE(whole.slice(17, 40) == generate(data, dtype, {5, 12}, 17, 40))
          << kind.name << ' ' << name(dtype);
    }
  }
}

TEST(Data, NormalHasItsMeanAndDeviation) {
  double sum = 0;
  double squares = 0;
  for (const double x :
       doubles(generate(DataSpec::of(DataKind::normal, 3, 2), f64, {40000}, 0, 40000))) {
    sum += x;
    squares += (x - 3) * (x - 3);
  }
  EXPECT_NEAR(sum / 40000, 3, 0.04);
  EXPECT_NEAR(std::sqrt(squares / 40000), 2, 0.03);
}

TEST(Data, ExactRowsHaveNoZeroAndASmallTotal) {
  const std::vector<double> row =
      doubles(generate(DataSpec::of(DataKind::exact), bf16, {100001}, 0, 100001));
  double sum = 0;
  for (const double x : row) sum += x;
  EXPECT_EQ(std::ranges::count(row, 0), 0);
  EXPECT_LE(std::abs(sum), 4);
}

TEST(Data, ExactColumnsCancelToo) {
  DataSpec data = DataSpec::of(DataKind::exact);
  data.axis = 1;
  const std::vector<double> all = doubles(generate(data, i8, {2, 300, 7}, 0, 4200));
  std::vector<double> sums(14);
  for (std::size_t i = 0; i < all.size(); ++i) sums[i / 2100 * 7 + i % 7] += all[i];
  for (const double sum : sums) EXPECT_TRUE(std::abs(sum) == 1 || std::abs(sum) == 2) << sum;
}

TEST(Data, BitsRunThroughEverySixteenBitValue) {
  const Array all = generate(DataSpec::of(DataKind::bits), f16, {65536}, 0, 65536);
  EXPECT_EQ(std::set(all.as<std::uint16_t>().begin(), all.as<std::uint16_t>().end()).size(),
            65536U);
}

TEST(Values, AgreeWithALayoutThatOverlapsItself) {
  InputSpec window =
      InputSpec::tensor(i32, Layout::strided({2, 2}, {1, 1}), DataSpec::of(DataKind::arange));
  EXPECT_EQ(doubles(Values(window).all()), (std::vector<double>{0, 1, 1, 3}));
  window.data = DataSpec::custom(Array::of(i32, {0, 1, 2, 3}));
  EXPECT_EQ(error_of([&] { materialise({.inputs = {window}}); }),
            "inputs[0]: data contradicts the layout: element [1,0] is 2, but shares its address "
            "with one that is 1");
}

TEST(Values, ALargeBroadcastIsReadInRanges) {
  const Values values(InputSpec::tensor(i32, Layout::strided({1 << 24, 3}, {0, 1}),
                                        DataSpec::of(DataKind::arange)));
  EXPECT_EQ(doubles(values.read(30000002, 3)), (std::vector<double>{2, 0, 1}));
}

TEST(Rules, CatSkipsButPromotesShapeZero) {
  const Inference inference =
      infer(builtin("cat"), {.attrs = {{"dim", std::int64_t{-1}}},
                             .inputs = {dense(u8, {2, 3}), dense(i8, {0}), dense(u8, {2, 1})}});
  EXPECT_EQ(inference.results.at(0).dtype, i16);
  EXPECT_EQ(inference.results.at(0).shape, (Dims{2, 4}));
}

TEST(Rules, OutMayNarrowWithinACategoryAndNotOverlap) {
  Case test{.call = CallForm::out, .inputs = {dense(f64, {2})}, .outs = {dense(f16, {2})}};
  EXPECT_EQ(infer(builtin("cat"), test).validity, Validity::valid);
  EXPECT_EQ(infer(builtin("round"), test).validity, Validity::invalid);
  test.outs[0].dtype = i64;
  EXPECT_EQ(infer(builtin("cat"), test).validity, Validity::invalid);
  test.outs[0].dtype = f64;
  test.inputs[0].storage = test.outs[0].storage = 0;
  EXPECT_EQ(infer(builtin("cat"), test).validity, Validity::invalid);
  EXPECT_EQ(infer(builtin("round"), test).validity, Validity::valid);
  test.outs[0].layout.offset = 1;
  EXPECT_EQ(infer(builtin("round"), test).validity, Validity::unspecified);
}

TEST(Rules, AMalformedCallIsAnErrorNotAnInvalidCall) {
  EXPECT_EQ(error_of([] {
              infer(builtin("round"),
                    {.attrs = {{"decimal", std::int64_t{1}}}, .inputs = {dense(f32, {2})}});
            }),
            "attrs: unknown attribute \"decimal\"; did you mean \"decimals\"?");
  EXPECT_EQ(error_of([] {
              infer(
                  builtin("round"),
                  {.call = CallForm::out, .inputs = {dense(f32, {2})}, .outs = {dense(f32, {3})}});
            }),
            "out: has shape [3], but the result has [2]");
}

TEST(Traits, ScopesMatchFeaturesAndBounds) {
  const OpSpec round = builtin("round");
  const Traits traits = traits_of(
      round, {.attrs = {{"decimals", std::int64_t{-1}}},
              .inputs = {InputSpec::tensor(f16, Layout::column_major({2, 2}),
                                           DataSpec::custom(Array::of(f16, {25, 1, -0.0, 3})))}});
  EXPECT_TRUE(
      (Scope{{f16}, {"input:permuted", "decimals<0", "values:tie", "elements>3"}}.covers(traits)));
  EXPECT_FALSE((Scope{{f32}, {}}.covers(traits)));
  for (const char* unmet : {"input:gaps", "values:nan", "elements>4", "call=out"}) {
    EXPECT_FALSE(Scope{.conditions = {unmet}}.covers(traits)) << unmet;
  }
  for (const std::string& feature : traits.features) {
    EXPECT_EQ(error_of([&] { validate_condition(round, feature); }), "no error");
  }
  EXPECT_EQ(error_of([&] { validate_condition(round, "out:noncontiguous"); }),
            "unknown condition \"out:noncontiguous\"; did you mean \"out:non-contiguous\"?");
}

TEST(Traits, TellTheAlignmentOfRowsAndTheSignOfANumber) {
  const OpSpec op = builtin("leaky_relu");
  const auto traits = [&](const Layout& layout, double slope) {
    return traits_of(
        op, {.attrs = {{"negative_slope", slope}}, .inputs = {InputSpec::tensor(f16, layout, {})}});
  };
  EXPECT_TRUE(meets(traits({{2, 8}, {24, 1}, 32}, 1), "input.alignment==16"));
  EXPECT_TRUE(meets(traits({{2, 8}, {24, 1}, 2}, 1), "input.alignment==4"));
  EXPECT_TRUE(meets(traits({{1, 8}, {9, 1}, 0}, 1), "input.alignment==256"));
  EXPECT_TRUE(meets(traits(Layout::row_major({2}), -0.5), "negative_slope:negative"));
  EXPECT_FALSE(meets(traits(Layout::row_major({2}), 0), "negative_slope:negative"));
  for (const char* condition : {"input.alignment<16", "negative_slope:negative"}) {
    EXPECT_EQ(error_of([&] { validate_condition(op, condition); }), "no error");
  }
}

TEST(Resize, DoesNotMultiplyAnOperandByGrowingManyDimsAtOnce) {
  Case test{.inputs = {InputSpec::tensor(f32, Layout::row_major({8, 8, 8, 8}))}};
  const DimChoice all{0, 0, DimChoice::Match::same_extent};
  EXPECT_FALSE(resize(all, 136)(test));
  EXPECT_TRUE(resize(all, 9)(test));
  EXPECT_EQ(test.inputs[0].shape(), (Dims{9, 9, 9, 9}));
}

}  // namespace
}  // namespace opcert
