// The case file: what it reads, what it refuses and in what words, and that writing loses nothing.
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/random.h>

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <limits>

namespace opcert {
namespace {

using namespace std::string_literals;

constexpr double inf = std::numeric_limits<double>::infinity();

std::string file_of(const std::string& members) {
  return R"({"format": 1, "cases": [{)" + members + "}]}";
}
std::string with_input(const std::string& members) {
  return file_of(R"("op": "round", "inputs": [{)" + members + "}]");
}
std::string with_data(const std::string& dtype, const std::string& shape, const std::string& data) {
  return with_input(R"("dtype": ")" + dtype + R"(", "shape": )" + shape + R"(, "data": )" + data);
}

Case parsed(const std::string& text) { return parse_cases(text, "a.json").at(0); }
Case reread(const Case& test) { return parsed(format_cases({&test, 1})); }
Array values(const std::string& dtype, const std::string& shape, const std::string& data) {
  return parsed(with_data(dtype, shape, data)).inputs[0].data.values;
}
double value(const std::string& dtype, const std::string& number) {
  return to_double(values(dtype, "[]", number).get(0));
}

template <class Work>
std::string error_from(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}
std::string error_of(const std::string& text) {
  return error_from([&] { parse_cases(text, "a.json"); });
}
void expect_error(const std::string& text, const std::string& part) {
  const std::string error = error_of(text);
  EXPECT_NE(error.find(part), std::string::npos) << "wanted: " << part << "\ngot: " << error;
}

TEST(CaseFile, ReadsTheDocumentedForm) {
  const Case test = parsed(file_of(R"("name": "n", "op": "round", "attrs": {"decimals": -1},
      "inputs": [{"dtype": "f32", "shape": [2, 2], "strides": [1, 2], "offset": 1, "data": [25, 35, 1, -0.0]}],
      "out": {"dtype": "f32", "shape": [2, 2], "strides": [-4, 1]},
      "expect": [{"dtype": "f32", "shape": [2, 2], "data": [20, 40, 0, -0.0]}])"));
  EXPECT_EQ(test.name, "n");
  EXPECT_EQ(test.call, CallForm::out);
  EXPECT_EQ(test.attrs.integer("decimals"), -1);
  EXPECT_TRUE(test.inputs.at(0).layout == (Layout{{2, 2}, {1, 2}, 1}));
  EXPECT_TRUE(test.inputs.at(0).data.values == Array::of(f32, {25, 35, 1, -0.0}));
  EXPECT_EQ(test.outs.at(0).layout.offset, 4);
  EXPECT_TRUE(test.expect->results.at(0).values == Array::of(f32, {20, 40, 0, -0.0}));
}

TEST(CaseFile, ReadsWhatPythonAndWindowsWrite) {
  const std::string text = with_data("torch.float32", "[2.0,\r\n 3]",
                                     R"([[NaN, Infinity, -Infinity], ["-INF", -0, true]])");
  const Array got = parsed("\xef\xbb\xbf" + text + "\r\n").inputs[0].data.values;
  EXPECT_TRUE(got == Array::of(f32, {std::nan(""), inf, -inf, -inf, -0.0, 1}));
  EXPECT_EQ(parsed(file_of(R"("name": "\"NaN\" NaN", "op": "a", "inputs": [], "out": null)")).name,
            R"("NaN" NaN)");
  EXPECT_EQ(values("f32", "[2, 0]", "[[], []]").size(), 0);
  EXPECT_EQ(parsed(file_of(R"("op": "cat", "inputs": [[null, null], null])")).inputs.size(), 3U);
}

TEST(CaseFile, TellsComplexPairsFromNesting) {
  const std::vector<Scalar> two{std::complex(1.0, 2.0), std::complex(3.0, 0.0)};
  EXPECT_TRUE(values("c64", "[2, 1]", "[[1, 2], 3]") == Array::of(c64, two));
  EXPECT_TRUE(values("c64", "[2, 1]", "[[[1, 2]], [[3, 0]]]") == Array::of(c64, two));
  EXPECT_TRUE(values("c128", "[]", "[1, 2]") == values("c128", "[]", "[[1, 2]]"));
  expect_error(with_data("c64", "[2, 2]", "[[1, 2], [3, 4]]"), "has 2 values");
  expect_error(with_data("c64", "[1]", "[[1, 2, 3]]"), "data[0]: a complex value is [re, im]");
}

TEST(CaseFile, ReadsIntegersExactly) {
  const Array got =
      values("i64", "[4]", "[9007199254740993, 9007199254740993.0, -9.223372036854775808e18, 1e3]");
  EXPECT_TRUE(std::ranges::equal(
      got.as<std::int64_t>(),
      std::vector<std::int64_t>{9007199254740993, 9007199254740993,
                                std::numeric_limits<std::int64_t>::min(), 1000}));
}

TEST(CaseFile, RoundsOnceFromTheDigits) {
  // Each long number is so near a tie that the nearest double is the tie.
  EXPECT_EQ(value("f16", "1.00048828125"), 1);
  EXPECT_EQ(value("f16", "1.00048828125000000000001"), 1 + 0x1p-10);
  EXPECT_EQ(value("f16", "-1.00146484374999999999999"), -1 - 0x1p-10);
  EXPECT_EQ(value("f16", "65519.9999999999999999"), 65504);
  EXPECT_EQ(value("bf16", "0.100390625000000000001e1"), 1 + 0x1p-7);
  EXPECT_EQ(value("f32", "16777217.0000000000001"), 16777218);
  EXPECT_EQ(value("f32", "16777217"), 16777216);
  EXPECT_TRUE(std::signbit(value("f64", "-1e-999")));
}

TEST(CaseFile, NamesTheFileThePlaceAndTheCause) {
  EXPECT_EQ(error_of("{\"format\": 1,\r\n\"cases\": [{\"op\": \"a\", \"inputs\": [null,\r\n"
                     R"( {"dtype": "u8", "shape": [2], "data": [1, 256]}]}]})"),
            "a.json:3:44: cases[0].inputs[1].data[1]: u8 cannot hold 256");
  EXPECT_EQ(error_of(with_input(R"("dtype": "f32", "shape": [], "stride": [])")),
            R"(a.json:1:82: cases[0].inputs[0]: unknown key "stride"; did you mean "strides"?)");
  expect_error(file_of(R"("\u001b[2J": 1)"), R"(unknown key "\x1b[2J")");
}

TEST(CaseFile, RefusesValuesThatTheDTypeCannotHold) {
  const std::vector<std::pair<std::string, std::string>> refused{
      {"i8", "-129"},  {"u8", "-1"},    {"i32", "1.5"},     {"i64", "9223372036854775808"},
      {"i16", "NaN"},  {"bool", "2"},   {"f16", "65520"},   {"i64", "1.00000000000000000001"},
      {"f32", "1e39"}, {"c64", "1e39"}, {"i32", "\"inf\""}, {"f16", "\"nan:0x7fc00000\""}};
  for (const auto& [dtype, number] : refused) {
    expect_error(with_data(dtype, "[1]", "[" + number + "]"), dtype + " cannot hold " + number);
  }
  expect_error(with_data("f64", "[1]", "[1e999]"), "too large for any dtype");
  expect_error(with_data("f32", "[1]", "[null]"), "data[0]: must be a number");
  expect_error(with_data("u8", "[1]", R"({"kind": "constant", "value": 256})"), "cannot hold 256");
}

TEST(CaseFile, RefusesBrokenJson) {
  expect_error(" \n", "the file ends too soon");
  expect_error("{\"format\": 1,\n \"cases\": [",
               "a.json:2:12: broken JSON: the file ends too soon");
  expect_error(R"({"format": 1, "cases": [],})", "1:27: broken JSON: a comma must be followed");
  expect_error(R"({"format": 1 "cases": []})", "1:14: broken JSON, or not UTF-8: ");
  expect_error("{'format': 1}", "double quotes");
  expect_error(with_data("f32", "[1]", "[nan]"), "in quotes");
  expect_error(with_data("f32", "[1]", "[-NaN]"), "broken JSON");
  expect_error("{\"format\": 1, \"cases\": []}\0{"s, "a zero byte");
  expect_error("{\"caf\xe9\": 1}", "ill-formed UTF-8 byte");
  expect_error("\xff\xfe{\0}\0"s, "not UTF-8");
  expect_error("\0{\0}"s, "not UTF-8");
  expect_error(file_of(R"("op": "a", "inputs": [], "op": "b")"),
               R"(1:51: cases[0]: the key "op" is given twice)");
}

TEST(CaseFile, RefusesWhatIsNoCase) {
  expect_error(R"({"format": 2, "suites": []})", "format 2 is newer than this opcert");
  expect_error(R"({"cases": []})", R"("format" is missing)");
  expect_error("[]", R"(must be {"format": 1, "cases": [...]})");
  expect_error(file_of(R"("inputs": [])"), R"(cases[0]: "op" is missing)");
  expect_error(file_of(R"("op": 3, "inputs": [])"), "op: must be a string, not 3");
  expect_error(file_of(R"("op": "a", "inputs": [2.5])"), "inputs[0]: must be a tensor");
  expect_error(file_of(R"("op": "a", "inputs": [], "expect": "eror")"), "expect: must be a list");
  expect_error(file_of(R"("op": "a", "inputs": [], "repeats": 0)"), "repeats: 0 is not between");
  expect_error(
      file_of(R"("op": "a", "call": "new", "inputs": [], "out": {"dtype": "f32", "shape": []})"),
      R"(call: is "new", but)");
  expect_error(with_input(R"("scaler": 2)"), R"(did you mean "scalar"?)");
  expect_error(with_data("flaot32", "[]", "1"),
               R"(dtype: unknown dtype "flaot32"; did you mean "float32"?)");
  expect_error(with_data("f32", "[]", R"({"kind": "unifrom"})"), R"(did you mean "uniform"?)");
  expect_error(with_data("f32", "[]", R"({"kind": "normal", "low": 1})"), R"(unknown key "low")");
  expect_error(with_data("f32", "[2, 2]", "[1, 2, 3]"), "has 3 values, but shape [2,2] has 4");
  expect_error(with_data("f32", "[2, 3]", "[[1, 2], [3, 4], [5, 6]]"), "needs a list of 2 here");
  expect_error(with_data("f32", "[2, 2]", "[[1, 2], [3]]"), "data[1]: shape [2,2] needs a list");
  expect_error(with_data("f32", "[-1]", "[]"), "shape: shape [-1] has a negative extent");
  expect_error(with_data("f32", R"([2], "strides": [1, 1])", "[1, 2]"),
               "2 strides for a shape of rank 1");
  expect_error(with_data("f32", R"([2], "strides": [-1], "offset": 0)", "[1, 2]"),
               "offset: the view lies outside");
  expect_error(with_data("f32", R"([2], "storage_size": 1)", "[1, 2]"), "outside its storage");
  expect_error(with_data("f32", R"([2], "strides": [0])", "[1, 2]"), "contradicts the layout");
}

TEST(CaseFile, HasLimitsThatAdmitTheLargeCases) {
  const std::string zeros = R"({"kind": "zeros"})";
  EXPECT_EQ(error_of(with_data("c128", "[8589934592]", zeros)), "no error");
  EXPECT_EQ(error_of(with_data("f64", R"([3], "strides": [8589934592])", "[1, 2, 3]")), "no error");
  expect_error(with_data("u8", "[1,1,1,1,1,1,1,1,1]", "[1]"), "rank 9 is above the limit of 8");
  expect_error(with_data("u8", "[4294967296, 4294967296]", "[]"), "overflows");
  expect_error(with_data("u8", "[1e19]", "[]"), "shape[0]: 1e19 overflows");
  expect_error(with_data("u8", "[1e15]", "[1]"), "has 1 value, but");
  expect_error(with_data("u8", "[1, 1e15]", "[[1]]"), "needs a list of");
  expect_error(with_data("f32", "[1e12]", zeros), "take 3725 GiB, above the limit of 512 GiB");
  expect_error(with_data("f32", R"([2], "strides": [1e15])", zeros), "the storages span");
  expect_error(
      file_of(R"("op": "a", "inputs": [], "expect": {"dtype": "u8", "shape": [1e12], "data": )" +
              zeros + "}"),
      "generated results are limited");
  expect_error(std::string(100000, '['), "1:33: the nesting is deeper than the limit of 32");
}

TEST(CaseFile, RefusesWhatIsNoSmallFile) {
  const auto error_reading = [](const std::string& path) {
    return error_from([&] { read_case_file(path); });
  };
  EXPECT_EQ(error_reading("absent.json"), "absent.json: cannot be read: No such file or directory");
  EXPECT_EQ(error_reading("cases"), "cases: cannot be read: Is a directory");
  const std::string path = testing::TempDir() + "opcert_large_case_file.json";
  std::ofstream(path).put(' ');
  std::filesystem::resize_file(path, case_limits::file_bytes + 1);
  EXPECT_NE(error_reading(path).find("larger than the limit of 64 MiB"), std::string::npos);
  std::filesystem::remove(path);
}

TEST(CaseFile, GivesOnlyErrorsForDamagedText) {
  const std::string text = format_cases(read_case_file("cases/copy.json"));
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = text;
    const char replacement = random.pick(std::string_view(R"([]{}",:-.e09 \N)"));
    damaged[random.below(std::ssize(text))] = replacement;
    const std::string error = error_of(damaged);
    ASSERT_TRUE(error == "no error" || error.starts_with("a.json:")) << error;
    refused += error == "no error" ? 0 : 1;
  }
  EXPECT_GT(refused, 1000);
}

TEST(CaseFile, KeepsEveryBitOfEveryDType) {
  Random random(2);
  for (const DType dtype : all_dtypes.list()) {
    // Every pattern of the types of up to 16 bits, and random ones of the rest.
    const bool all = size_of(dtype) <= 2;
    Array bits(dtype, size_of(dtype) == 2 ? 65536 : 4096);
    std::uint16_t next = 0;
    for (std::uint16_t& word : bits.as<std::uint16_t>()) word = all ? next++ : random.bits();
    const InputSpec input =
        InputSpec::tensor(dtype, Layout::row_major({bits.size()}), DataSpec::custom(bits));
    EXPECT_TRUE(reread({.op = "a", .inputs = {input}}).inputs[0].data.values == bits)
        << name(dtype);
  }
}

TEST(CaseFile, KeepsTheParametersOfEveryGenerator) {
  for (const DataKindInfo& kind : data_kinds()) {
    if (kind.kind == DataKind::custom) continue;
    DataSpec data = DataSpec::of(kind.kind, kind.a_name == "p" ? 0.1 : 7, 9.1, ~std::uint64_t{0});
    data.axis = kind.has_axis ? 1 : 0;
    data.period = 5;
    const InputSpec input = InputSpec::tensor(f64, Layout::row_major({2, 3}), data);
    const DataSpec got = reread({.op = "a", .inputs = {input}}).inputs[0].data;
    EXPECT_TRUE(std::tie(got.kind, got.a, got.b, got.seed, got.axis, got.period) ==
                std::tie(data.kind, data.a, data.b, data.seed, data.axis, data.period))
        << kind.name;
  }
}

TEST(CaseFile, WritesEveryMemberAndReadsItBack) {
  InputSpec view =
      InputSpec::tensor(f16, {{2}, {-3}, 5}, DataSpec::custom(Array::of(f16, {0.1, -0.0})));
  view.data.patches = {{1, 1, 1, inf}};
  view.storage = 0;
  view.storage_size = 9;
  view.placement = {Placement::Edge::end, 16};
  InputSpec ones = InputSpec::tensor(i8, Layout::row_major({9}), DataSpec::constant(true));
  ones.data.patches = {{0, 3, 4, std::int64_t{-5}}};
  const InputSpec out = InputSpec::tensor(i64, Layout::strided({2}, {-1}));
  const Case test{
      .name = "a \"b\"\n",
      .op = "made_up",
      .call = CallForm::out,
      .attrs = {{"a", Attr{}}, {"b", true}, {"c", std::int64_t{2}}, {"d", 2.0}},
      .inputs = {view, ones, InputSpec::absent(), InputSpec::number(std::int64_t{2}),
                 InputSpec::number(2.0), InputSpec::number(std::complex(-0.0, 1e300)),
                 InputSpec::number(std::bit_cast<double>(0x7ff8000000000001))},
      .outs = {out, out},
      .expect = Claim{.results = {{{}, Array::of(boolean, {1})}}},
      .stream = StreamMode::delayed,
      .repeats = 3,
      .threads = 7,
      .seed = ~std::uint64_t{0},
      .before = {{.op = "first",
                  .call = CallForm::inplace,
                  .attrs = {{"e", -inf}, {"f", "inf"s}, {"g", "tanh"s}, {"h", Integers{1}}},
                  .expect = Claim{.error = true}}}};
  const std::string text = R"({"format": 1, "cases": [
{"name": "a \"b\"\n", "op": "made_up", "call": "out", "attrs": {"a": null, "b": true, "c": 2, "d": 2.0}, "stream": "delayed", "repeats": 3, "threads": 7, "seed": 18446744073709551615,
 "inputs": [{"dtype": "f16", "shape": [2], "strides": [-3], "offset": 5, "storage": 0, "storage_size": 9, "placement": {"edge": "end", "slack": 16}, "data": {"kind": "custom", "values": [0.1, -0.0], "patches": [{"begin": 1, "value": "inf"}]}},
            {"dtype": "i8", "shape": [9], "data": {"kind": "constant", "value": true, "patches": [{"begin": 0, "count": 3, "step": 4, "value": -5}]}},
            null,
            {"scalar": 2},
            {"scalar": 2.0},
            {"scalar": [-0.0, 1e+300]},
            {"scalar": "nan:0x7ff8000000000001"}],
 "out":    [{"dtype": "i64", "shape": [2], "strides": [-1]},
            {"dtype": "i64", "shape": [2], "strides": [-1]}],
 "expect": [{"dtype": "bool", "shape": [], "data": [true]}],
 "before": [{"op": "first", "call": "inplace", "attrs": {"e": "-inf", "f": {"text": "inf"}, "g": "tanh", "h": [1]},
             "inputs": [],
             "expect": "error"}]}
]}
)";
  EXPECT_EQ(format_cases({&test, 1}), text);
  EXPECT_EQ(format_cases(parse_cases(text, "a.json")), text);
  EXPECT_TRUE(parse_cases(format_cases({}), "a.json").empty());
}

}  // namespace
}  // namespace opcert
