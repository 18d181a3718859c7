// Poison, guard bands, guard pages, blame in batches, and large storages, on the host.
#include <executor/support.h>

#include <opcert/harness/memory/poison.h>

#include <bit>
#include <csignal>
#include <cstring>
#include <fstream>
#include <set>
#include <thread>

namespace opcert::test {
namespace {

Kernel writing_out_at(std::int64_t index) {
  return round_then([=](const opcert_call& call) { out(call)[index] = 1; });
}

Kernel reading_input_at(std::int64_t index) {
  return round_then([=](const opcert_call& call) {
    [[maybe_unused]] const float value = static_cast<volatile float*>(in(call))[index];
  });
}

TEST(Poison, IsNeverAnEverydayValue) {
  for (const DType dtype : all_dtypes.list()) {
    std::set<bool> is_nan;
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
      const Array poison = detail::Poison(dtype, seed, 0).element(dtype);
      EXPECT_NE(poison, detail::Poison(dtype, seed, 1).element(dtype));
      const double value =
          size_of(dtype) == 1 ? poison.as<std::uint8_t>()[0] : to_double(poison.get(0));
      is_nan.insert(std::isnan(value));
      EXPECT_FALSE(std::abs(value) < 20) << name(dtype);
      EXPECT_TRUE(!is_inexact(dtype) || value != std::floor(value)) << name(dtype);
    }
    EXPECT_EQ(is_nan.size(), is_inexact(dtype) ? 2U : 1U);
  }
  const Array single = detail::Poison(f32, 0, 0).element(f32);
  EXPECT_EQ(single.as<std::uint32_t>()[0] >> 22U, 0b1'11111111'0U);  // negative and signalling
}

TEST(Poison, IsTheSameAloneAndInABatch) {
  std::vector<std::uint32_t> seen;
  Executor executor = executor_of({[&](const opcert_call& call) {
    seen.push_back(std::bit_cast<std::uint32_t>(*out(call)));
    return right_round(call);
  }});
  std::vector<Case> cases(2, round_into());
  cases[1].seed = 5;
  executor.run(cases);
  executor.run(cases[1]);
  EXPECT_NE(seen[0], seen[1]);
  EXPECT_EQ(seen[1], seen[2]);
}

TEST(GuardBands, NameTheOperandAndTheDistance) {
  const Outcome past = run(writing_out_at(6), round_into());
  EXPECT_EQ(text(past), "stray_write: wrote 4 bytes past the end of out");
  EXPECT_EQ(past.operand, 1);
  EXPECT_EQ(text(run(writing_out_at(-3), round_into())),
            "stray_write: wrote 4 bytes before the start of out, 8 bytes away");
  EXPECT_EQ(text(run(writing_out_at(3), round_into(input({2, 3}), output({2, 3}).padded(1, 1)))),
            "stray_write: wrote 4 bytes in a gap of out, 12 bytes into its storage");
  EXPECT_EQ(text(run(writing_out_at(0), round_into(input({0}), output({0})))),
            "stray_write: wrote 4 bytes past the end of out");
  EXPECT_EQ(text(run(writing_out_at(5'000), round_into())),
            "stray_write: wrote 4 bytes past the end of out, 19976 bytes away");
  EXPECT_EQ(text(run(writing_out_at(5'000'000), round_into())),
            "stray_write: wrote past the end of out, 19999976 bytes away");
}

TEST(GuardBands, ShowPoisonCopiedOntoPoison) {
  const Kernel overrun =
      round_then([](auto& call) { std::memcpy(out(call) + 6, in(call) + 6, 4); });
  EXPECT_EQ(label(run(overrun, round_into())), "stray_write");
}

TEST(GuardBands, AreCheckedAfterARefusal) {
  const auto kernel = [](const opcert_call& call) {
    out(call)[4] = 0;
    return OPCERT_REFUSED;
  };
  EXPECT_EQ(text(run(kernel, round_into(input({2}).dtype(c64), output({2}).dtype(c64)))),
            "stray_write: wrote 8 bytes past the end of out");
}

TEST(Inputs, MustNotChange) {
  const Kernel scribble = round_then([](auto& call) { element(first_input(call), 4) = 9; });
  const Outcome outcome = run(scribble, round_of(input({2, 3}).arange().column_major()));
  EXPECT_EQ(text(outcome), "input_modified: changed input: element [1,1] was 4 and is 9");
  EXPECT_EQ(outcome.operand, 0);
}

TEST(Inputs, MayShareAStorageWithTheOutput) {
  const auto shared = [](const TensorBuilder& target) {
    Case test = round_into(input({4}).arange(0.25).stepped(0, 2), target);
    test.inputs[0].storage = test.outs[0].storage = 0;
    return test;
  };
  const Case interleaved = shared(output({4}).stepped(0, 2).offset(1));
  EXPECT_EQ(text(run(right_round, interleaved)), "passed");
  EXPECT_EQ(label(run(writing_out_at(1), interleaved)), "input_modified");
  EXPECT_EQ(text(run(right_round, shared(output({4}).stepped(0, 2)))), "passed");
  // The values of a partial overlap are unspecified, but the rest of the input must stay.
  const Case partial = shared(output({4}));
  EXPECT_EQ(text(run(right_round, partial)), "passed");
  EXPECT_EQ(label(run(writing_out_at(6), partial)), "input_modified");
}

TEST(Scratch, IsAlignedPoisonedAndGuarded) {
  const auto using_scratch = [](std::int64_t index) {
    return round_then([=](const opcert_call& call) {
      auto* scratch = static_cast<float*>(call.scratch(&call, 40));
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(scratch) % 256, 0U);
      EXPECT_TRUE(std::isnan(scratch[9]));
      scratch[index] = 0;
    });
  };
  EXPECT_EQ(text(run(using_scratch(9), round_of())), "passed");
  EXPECT_EQ(text(run(using_scratch(10), round_of())),
            "stray_write: wrote 4 bytes past the end of scratch memory");
}

TEST(Scratch, EndsABatchBeforeItFillsTheMachine) {
  std::vector<std::uint64_t> order;
  Executor executor = executor_of({round_then([&](const opcert_call& call) {
    order.push_back(call.seed);
    EXPECT_NE(call.scratch(&call, 24 << 20), nullptr);
  })});
  std::vector<Case> cases(5, round_of());
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].seed = i;
  for (const Outcome& outcome : executor.run(cases)) EXPECT_EQ(text(outcome), "passed");
  EXPECT_EQ(order, (std::vector<std::uint64_t>{0, 1, 2, 3, 4}));
}

TEST(GuardPages, CatchReadsAndWritesAtEitherEnd) {
  const auto at = [](Edge edge, std::int64_t slack = 0) {
    return round_into(input({2, 3}).placed(edge, slack), output({2, 3}).placed(edge, slack));
  };
  EXPECT_EQ(text(run(reading_input_at(6), round_into())), "passed");
  EXPECT_EQ(text(run(reading_input_at(6), at(Edge::end))),
            "stray_read: read past the end of input");
  EXPECT_EQ(text(run(reading_input_at(-2), at(Edge::start))),
            "stray_read: read before the start of input, 4 bytes away");
  EXPECT_EQ(text(run(writing_out_at(6), at(Edge::end))), "stray_write: wrote past the end of out");
  EXPECT_EQ(label(run(writing_out_at(-1), at(Edge::end))), "stray_write");
  EXPECT_EQ(text(run(reading_input_at(7), at(Edge::end, 8))), "passed");
  EXPECT_EQ(label(run(reading_input_at(8), at(Edge::end, 8))), "stray_read");
  EXPECT_EQ(text(run(reading_input_at(-2), at(Edge::start, 8))), "passed");
  EXPECT_EQ(label(run(reading_input_at(-3), at(Edge::start, 8))), "stray_read");
}

TEST(GuardPages, CloseAgainAndCatchAnyThread) {
  const Kernel reading = reading_input_at(6);
  Executor executor = executor_of({[&](const opcert_call& call) {
    std::thread([&] { call.seed == 1 ? right_round(call) : reading(call); }).join();
    return OPCERT_OK;
  }});
  std::vector<Case> cases(4, round_into(input({2, 3}).placed(Edge::end)));
  cases[2].seed = 1;
  const std::vector<Outcome> outcomes = executor.run(cases);
  for (const int i : {0, 1, 3}) EXPECT_EQ(label(outcomes[i]), "stray_read");
  EXPECT_EQ(label(outcomes[2]), "passed");
}

TEST(GuardPages, KeepTheDomainsAlignment) {
  const Kernel kernel = round_then([](const opcert_call& call) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(in(call)) % 16, 0U);
  });
  EXPECT_EQ(
      text(
          executor_of({kernel, {}, {.alignment = 16}}).run(round_of(input({5}).placed(Edge::end)))),
      "passed");
}

TEST(GuardPagesDeathTest, LeaveOtherFaultsToTheHandlerBefore) {
  const auto crash = [] {
    std::signal(SIGSEGV, [](int) { std::_Exit(42); });
    run(round_then([](auto&) { *reinterpret_cast<volatile int*>(64) = 0; }), round_of());
  };
  EXPECT_EXIT(crash(), testing::ExitedWithCode(42), "");
}

std::vector<std::string> labels_in_a_batch(const Kernel& kernel) {
  std::vector<Case> cases(4, round_into());
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].seed = i;
  std::vector<std::string> labels;
  for (const Outcome& outcome : executor_of({kernel}).run(cases)) labels.push_back(label(outcome));
  return labels;
}

TEST(Batches, BlameAWildWriteOnTheCaseThatMadeIt) {
  // Each block here takes 768 bytes. These land in a neighbour's input, output and guard band.
  for (const std::int64_t bytes : {768, -2 * 768, 2 * 768 + 100}) {
    const Kernel kernel = round_then([=](const opcert_call& call) {
      if (call.seed == 1) out(call)[bytes / 4] = 0.5;
    });
    EXPECT_EQ(labels_in_a_batch(kernel),
              (std::vector<std::string>{"passed", "stray_write", "passed", "passed"}));
  }
}

TEST(Batches, NeverLoseAFailure) {
  int calls = 0;
  const Kernel kernel = round_then([&](const opcert_call& call) {
    if (++calls == 3) out(call)[0] += 1;
    if (call.seed == 0) out(call)[6] = 0;  // too short to have reached case 2
  });
  EXPECT_EQ(labels_in_a_batch(kernel),
            (std::vector<std::string>{"stray_write", "passed", "unstable", "passed"}));
}

TEST(Batches, KeepMemoryFlat) {
  const auto mapped_pages = [] {
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages;
  };
  std::vector<Case> cases(600, round_into());
  for (std::size_t i = 0; i < cases.size(); i += 20) cases[i].inputs[0].placement.edge = Edge::end;
  Executor executor = executor_of({reading_input_at(6)});
  executor.run(cases);
  const std::int64_t before = mapped_pages();
  for (int i = 0; i < 3; ++i) executor.run(cases);
  EXPECT_LT(mapped_pages() - before, 16'384);  // a single mapping kept would be twice this
}

TEST(LargeCases, HugeStridesTakeOnlyTheirPages) {
  const Dims strides{(std::int64_t{1} << 31) + 1, 1};
  const Case test = round_into(input({3, 4}).strides(strides), output({3, 4}).strides(strides));
  const ExecutorOptions little{.memory_limit = 1 << 20};
  EXPECT_EQ(text(executor_of({right_round}, little).run(test)), "passed");

  const auto narrow_index = [](const opcert_call& call) {
    for (std::int64_t i = 0; i < 12; ++i) {
      const auto at = static_cast<std::int32_t>(i / 4 * first_input(call).dl.strides[0] + i % 4);
      element(*call.outs, i) = std::nearbyint(in(call)[at]);
    }
    return OPCERT_OK;
  };
  EXPECT_HAS(text(run(narrow_index, test)), "stray_read: read before the start of input");
  EXPECT_EQ(text(run(writing_out_at(1 << 20), test)),
            "stray_write: wrote in a gap of out, 4194304 bytes into its storage");
  EXPECT_HAS(text(run(writing_out_at(4), test)), "wrote 4 bytes in a gap of out");
}

TEST(LargeCases, AreBuiltAndJudgedInChunks) {
  constexpr std::int64_t count = 4'500'000;
  DataSpec data = DataSpec::of(DataKind::integers);
  data.period = 1009;
  const Case test = round_into(input({count}).data(data), output({count}));
  const auto copying = [](std::int64_t elements) {
    return [=](const opcert_call& call) {
      std::memcpy(out(call), in(call), elements * sizeof(float));
      return OPCERT_OK;
    };
  };
  EXPECT_EQ(text(run(copying(count), test)), "passed");
  EXPECT_EQ(run(copying(count - 1), test).mismatch->first, Dims{count - 1});
  EXPECT_HAS(text(executor_of({right_round}, {.memory_limit = 1 << 20}).run(test)),
             "of host memory, and the limit is 1.0 MiB");
}

TEST(LargeCases, CountTheRowsThatAReferenceHoldsWhole) {
  const auto outcome_of = [](const Dims& shape) {
    const Case test{.op = "softmax",
                    .attrs = {{"dim", std::int64_t{1}}},
                    .inputs = {input(shape).dtype(f16).data(DataSpec::constant(1.0)).spec()}};
    return text(executor_of({answering(OPCERT_REFUSED)}, {.memory_limit = 512 << 20}).run(test));
  };
  EXPECT_HAS(outcome_of({1 << 12, 1 << 12}), "refused_valid");
  EXPECT_HAS(outcome_of({1, 1 << 24}), "not_run: needs");
}

TEST(LargeCases, AbsurdSizesAreNotRun) {
  const Kernel never = answering(OPCERT_FAILED);
  constexpr std::int64_t big = std::int64_t{1} << 25;
  EXPECT_EQ(label(run(never, round_of(input({big, big})))), "not_run");
  EXPECT_EQ(label(run(never, round_of(input({big, big}).broadcast(0).broadcast(1)))), "not_run");
  EXPECT_EQ(label(run(never, round_of(input({2}).strides({big * big})))), "not_run");
  EXPECT_HAS(text(run(never, round_of(input({big, 1024}).dtype(c128)))), "not_run: needs");
}

}  // namespace
}  // namespace opcert::test
