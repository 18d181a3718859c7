// Triage of a modelled fault, with a set number of probes in place of a clock.
#include <opcert/harness/triage/triage.h>

#include <gtest/gtest.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr int plenty = 100000;

Case call_of(const std::string& op, const Layout& layout, const Attrs& attrs = {}) {
  return {.op = op, .attrs = attrs, .inputs = {InputSpec::tensor(f32, layout)}};
}

std::string diagnosis_of(const Case& failing, bool (*fails)(const Case&), int shrinking_probes) {
  static const std::vector<OpSpec> specs = builtin_specs();
  const Outcome wrong = Outcome::failure(Kind::wrong_value, "");
  int probes = 0;
  const Prober prober{.run =
                          [&](const Case& test) {
                            ++probes;
                            return fails(test) ? wrong : Outcome{};
                          },
                      .shrink_expired = [&] { return probes >= shrinking_probes; },
                      .expired = [] { return false; }};
  const OpSpec& op = *std::ranges::find(specs, failing.op, &OpSpec::name);
  return triage(op, {}, failing, wrong, {}, prober).diagnosis.text;
}

bool always(const Case& /*test*/) { return true; }

TEST(UnfinishedShrinking, BlamesNothingThatItDidNotTry) {
  for (const Case& failing :
       {call_of("neg", Layout::row_major({2, 3, 4, 5})),
        call_of("neg", Layout::strided({2, 3}, {1 << 20, 1})),
        call_of("flip", Layout::row_major({2, 3}), {{"dims", Integers{0, 1}}})}) {
    EXPECT_EQ(diagnosis_of(failing, always, 0), "there was no time to find what triggers it");
    EXPECT_EQ(diagnosis_of(failing, always, plenty), "fails on the simplest call");
  }
}

TEST(UnfinishedShrinking, KeepsWhatAnExperimentConfirms) {
  const auto past_rank_3 = [](const Case& test) { return test.inputs[0].layout.rank() > 3; };
  EXPECT_EQ(diagnosis_of(call_of("neg", Layout::row_major({1, 1, 1, 1})), past_rank_3, 0),
            "fails only when the rank is above 3");
}

TEST(UnfinishedShrinking, NamesThePowerOfTwoOfAHugeCase) {
  const auto past_int = [](const Case& test) { return test.inputs[0].layout.numel() > INT32_MAX; };
  EXPECT_EQ(diagnosis_of(call_of("neg", Layout::row_major({1301, 1303, 1307})), past_int, 10),
            "fails only when there are about 2^31 elements or more");
}

TEST(Shrinking, NarrowsSlicesOfOneBufferTogether) {
  Case failing = call_of("neg", Layout::strided({2, 648}, {1296, 1}));
  failing.call = CallForm::out;
  failing.outs = {InputSpec::tensor(f32, failing.inputs[0].layout.shifted(648))};
  failing.inputs[0].storage = failing.outs[0].storage = 0;
  const auto interleaved = [](const Case& test) {
    if (test.outs.empty() || test.outs[0].storage == InputSpec::own_storage) return false;
    const Layout& input = test.inputs[0].layout;
    return test.outs[0].layout.offset > input.offset &&
           test.outs[0].layout.offset < input.span_end();
  };
  const std::string diagnosis = diagnosis_of(failing, interleaved, plenty);
  EXPECT_NE(diagnosis.find("share a storage"), std::string::npos) << diagnosis;
  EXPECT_EQ(diagnosis.find("longer"), std::string::npos) << diagnosis;
}

TEST(Triage, DoesNotTakeAnEarlierCallsOwnFailureForTheOneUnderStudy) {
  const std::vector<OpSpec> specs = builtin_specs();
  const OpSpec& op = *std::ranges::find(specs, "round", &OpSpec::name);
  const auto call = [](DType dtype) {
    return Case{.op = "round", .inputs = {InputSpec::tensor(dtype, Layout::row_major({4}))}};
  };
  // A call in f64 fails, and makes a later one of four elements fail too.
  const auto run_calls = [](const Case& test) {
    const auto in_f64 = [](const Case& one) { return main_dtype(one) == f64; };
    if (!std::ranges::any_of(test.before, in_f64)) return Outcome{};
    if (element_count(test) == 4) return Outcome::failure(Kind::wrong_value, "stale");
    Outcome earlier = Outcome::failure(Kind::accepted_invalid, "its own");
    earlier.earlier_call = 0;
    return earlier;
  };
  const auto never = [] { return false; };
  const Triage result =
      triage(op, op.domain, call(f32), Outcome::failure(Kind::wrong_value, "stale"),
             {1, [&](std::int64_t) { return call(f64); }}, {run_calls, run_calls, never, never});
  EXPECT_EQ(result.outcome.kind, Kind::unstable);
  EXPECT_EQ(result.outcome.message, "stale");
  EXPECT_EQ(element_count(result.smallest), 4);
}

}  // namespace
}  // namespace opcert
