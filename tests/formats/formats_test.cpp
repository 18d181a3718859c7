// The storage dtypes: their values, their casts, their files, and who is handed them.
#include <opcert/harness/judge/judge.h>
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/plan/plan.h>

#include <set>

#include "executor/support.h"

namespace opcert::test {
namespace {

constexpr double inf = HUGE_VAL;

Array bytes_of(DType dtype, const std::vector<int>& bytes) {
  Array array(dtype, std::ssize(bytes));
  std::ranges::copy(bytes, array.as<std::uint8_t>().begin());
  return array;
}

Case copy_of(const InputSpec& source, DType to) {
  return {.op = "copy",
          .call = CallForm::out,
          .inputs = {source},
          .outs = {InputSpec::tensor(to, Layout::row_major(source.shape()))}};
}

std::string cast_to(DType dtype, const std::vector<double>& values, const std::vector<int>& bytes) {
  const std::vector<Values> inputs{Values(input({std::ssize(values)}).data(values).spec())};
  const ResultSpec result{f32, {std::ssize(values)}};
  const Array got = bytes_of(dtype, bytes);
  const Observed observed{[&](auto begin, auto count) { return got.slice(begin, count); }};
  return text(
      judge(catalogue().at("copy").reference, {inputs, {}, {&result, 1}, {dtype}}, {&observed, 1}));
}

Case read_case(const std::string& tensor) {
  const std::string file =
      R"({"format": 1, "cases": [{"op": "copy", "inputs": [)" + tensor + "]}]}";
  return parse_cases(file, "a.json").at(0);
}

std::string refusal(const std::string& dtype, const std::string& data) {
  return error_of(
      [&] { read_case(R"({"dtype": ")" + dtype + R"(", "shape": [1], "data": )" + data + "}"); });
}

TEST(Formats, HaveTheirRanges) {
  struct Row {
    DType dtype;
    double least;
    double largest;
  };
  for (const auto& [dtype, least, largest] :
       {Row{e4m3fn, 0x1p-9, 448}, Row{e4m3fnuz, 0x1p-10, 240}, Row{e5m2, 0x1p-16, 57344},
        Row{e5m2fnuz, 0x1p-17, 57344}, Row{e2m1x2, 0.5, 6}}) {
    EXPECT_EQ(next_after(dtype, 0, 1), least);
    EXPECT_EQ(to_double(lowest(dtype)), -largest);
    EXPECT_EQ(next_after(dtype, largest, 1), dtype == e5m2 ? inf : largest);
  }
  EXPECT_EQ(to_double(lowest(e8m0)), 0x1p-127);
  EXPECT_EQ(to_string(highest(u64)), "18446744073709551615");
  EXPECT_EQ(to_string(lowest(i4x2)), "-8");
}

TEST(Formats, KeepEveryBitInACaseFile) {
  for (const DType dtype : storage_dtypes.list()) {
    const Array all = generate(DataSpec::of(DataKind::bits), dtype, {16, 16}, 0, 256);
    Case test = copy_of(input({16, 16}).data(all).spec(), dtype);
    test.inputs[0].data.patches = {{3, 1, 1, highest(dtype)}};
    const Case again = parse_cases(format_cases({&test, 1}), "a.json").at(0);
    EXPECT_EQ(Values(again.inputs[0]).all(), Values(test.inputs[0]).all()) << name(dtype);
  }
}

TEST(Formats, LoadUnderPyTorchsNames) {
  const Case test = read_case(
      R"({"dtype": "torch.float4_e2m1fn_x2", "shape": [1, 2], "data": [[[0.5, -6], [1, 0]]]})");
  EXPECT_EQ(test.inputs[0].data.values, bytes_of(e2m1x2, {0xf1, 0x02}));
  EXPECT_EQ(parse_dtype("float8_e4m3fn"), e4m3fn);
  EXPECT_EQ(parse_dtype("uint64"), u64);
}

TEST(Formats, RefuseWhatTheyCannotHold) {
  EXPECT_HAS(refusal("e4m3fn", "[465]"), "e4m3fn cannot hold 465");
  EXPECT_HAS(refusal("e4m3fn", R"(["inf"])"), "cannot hold");
  EXPECT_HAS(refusal("e8m0", "[0]"), "e8m0 cannot hold 0");
  EXPECT_HAS(refusal("e8m0", "[-2]"), "e8m0 cannot hold -2");
  EXPECT_HAS(refusal("e2m1x2", R"([["nan", 0]])"), "cannot hold");
  EXPECT_HAS(refusal("e2m1x2", "[1]"), "a list of its two lanes");
  EXPECT_HAS(refusal("i4x2", "[[0, 8]]"), "i4x2 cannot hold 8");
  EXPECT_HAS(refusal("u64", "[18446744073709551616]"), "u64 cannot hold");
  EXPECT_HAS(refusal("u32", "[-1]"), "u32 cannot hold -1");
}

TEST(Formats, AreBuiltOnTheDevice) {
  const Device host = Device::host();
  const Tensor nibbles = input({2, 1}).dtype(i4x2).data({-8, 7, 1, -1}).stepped(0, 3).build(host);
  EXPECT_EQ(nibbles.read(), bytes_of(i4x2, {0x78, 0xf1}));
  EXPECT_EQ(nibbles.to_doubles(), (std::vector<double>{-8, 7, 1, -1}));
  EXPECT_EQ(nibbles.view().dl.dtype.lanes, 2);
  const std::vector<std::uint64_t> huge{~std::uint64_t{0} - 1};
  EXPECT_EQ(input({1}).dtype(u64).data(huge).build(host).read().as<std::uint64_t>()[0], huge[0]);
  const Array drawn = input({4096}).dtype(e2m1x2).uniform(-6, 6).build(host).read();
  const auto bytes = drawn.as<std::uint8_t>();
  EXPECT_GT(std::set(bytes.begin(), bytes.end()).size(), 200U);
}

TEST(CastToFp8, MaySaturateOrNotButOneWayThroughout) {
  const std::vector<double> values{464, 465, -1000};
  EXPECT_EQ(cast_to(e4m3fn, values, {0x7e, 0x7e, 0xfe}), "passed");
  EXPECT_EQ(cast_to(e4m3fn, values, {0x7e, 0x7f, 0x7f}), "passed");
  EXPECT_EQ(cast_to(e4m3fn, values, {0x7e, 0x7e, 0xff}),
            "wrong_value: overflow is not treated the same way throughout: compare [2] with [1]");
  EXPECT_HAS(cast_to(e4m3fn, values, {0x7f, 0x7f, 0xff}), "wrong_value");
  EXPECT_HAS(cast_to(e4m3fn, values, {0x7e, 0x7e, 0x7e}), "wrong_value");
  EXPECT_EQ(cast_to(e5m2, {61440, inf}, {0x7b, 0x7c}), "passed");
  EXPECT_HAS(cast_to(e5m2, {inf, -inf}, {0x7b, 0xfc}), "infinity is not treated");
  EXPECT_HAS(cast_to(e5m2, {61440}, {0x7f}), "wrong_value");
  EXPECT_HAS(cast_to(e4m3fnuz, {-0.0}, {0x80}), "wrong_value");
}

TEST(CastToFp8, KeepsToItsWayAcrossTheRangesOfALargeResult) {
  const std::vector<double> values((1 << 20) + 1, 500);
  std::vector<int> bytes(values.size(), 0x7e);
  bytes.back() = 0x7f;
  EXPECT_HAS(cast_to(e4m3fn, values, bytes), "compare [1048576] with [0]");
}

TEST(CastToE8m0, RoundsInOneDirectionThroughout) {
  const std::vector<double> values{1.25, 1.75, 4};
  EXPECT_EQ(cast_to(e8m0, values, {127, 128, 129}), "passed");
  EXPECT_EQ(cast_to(e8m0, values, {127, 127, 129}), "passed");
  EXPECT_EQ(cast_to(e8m0, values, {128, 128, 129}), "passed");
  EXPECT_HAS(cast_to(e8m0, values, {128, 127, 129}), "the same way throughout");
  EXPECT_HAS(cast_to(e8m0, values, {128, 128, 130}), "wrong_value");
}

TEST(HostCopy, CastsEveryPatternOfTheNarrowTypes) {
  Executor host(catalogue(), Backend::load("host"));
  const DTypeSet bytes = fp8_dtypes | DTypeSet{e8m0};
  for (const DType byte : bytes.list()) {
    for (const DType other : (bytes | DTypeSet{f16, bf16, u16, u64}).list()) {
      const auto all_of = [](DType dtype) {
        return input({size_of(dtype) == 2 ? 65536 : 256}).dtype(dtype).data(DataKind::bits).spec();
      };
      EXPECT_EQ(text(host.run(copy_of(all_of(byte), other))), "passed");
      EXPECT_EQ(text(host.run(copy_of(all_of(other), byte))), "passed");
    }
  }
}

TEST(StorageDtypes, GoOnlyToABackendThatNamesThem) {
  const OpSpec& copy = catalogue().at("copy").spec;
  const Case into_fp8 = copy_of(input({3}).spec(), e4m3fn);
  for (const std::uint32_t mask : {0U, 0xffffU, ~0U, ~std::uint32_t{OPCERT_BOOL}}) {
    for (const bool outside : {false, true}) {
      Executor executor =
          executor_of({answering(OPCERT_FAILED), {}, {.dtypes = mask}}, {.ignore_domain = outside});
      EXPECT_TRUE((executor.domain(copy).value().dtypes & storage_dtypes).empty());
      EXPECT_EQ(text(executor.run(into_fp8)), "unsupported: outside the domain: dtype e4m3fn");
    }
  }
  Executor named =
      executor_of({answering(OPCERT_FAILED), {}, {.dtypes = OPCERT_F32 | OPCERT_E4M3FN}});
  EXPECT_EQ(named.domain(copy).value().dtypes, (DTypeSet{f32, e4m3fn}));
  EXPECT_EQ(label(named.run(round_of(input({3}).dtype(e4m3fn)))), "unsupported");
  EXPECT_TRUE(named.run(into_fp8).failed());
}

TEST(StorageDtypes, AreInNoPlanOfABackendThatNamesNone) {
  for (const char* op : {"copy", "_scaled_mm"}) {
    const OpSpec& spec = catalogue().at(op).spec;
    const std::optional<Domain> domain = executor_of({answering(OPCERT_FAILED)}).domain(spec);
    if (!domain) continue;
    const Plan plan(spec, *domain, Profile::quick);
    for (std::int64_t i = 0; i < plan.size(); ++i) {
      ASSERT_EQ(unnamed_dtype(Domain{}, spec, plan.at(i)), std::nullopt) << op << "/" << i;
    }
  }
}

}  // namespace
}  // namespace opcert::test
