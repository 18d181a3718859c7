// What the executor does about many threads and many operands.
#include <dlfcn.h>

#include <ctime>

#include "support.h"

namespace opcert::test {
namespace {

TEST(Threads, AreSetInARuntimeThatIsLoadedLateAndLocallyAndThenRestored) {
  int (*max_threads)() = nullptr;
  std::vector<int> seen;
  Executor executor = executor_of({round_then([&](const opcert_call&) {
    if (max_threads != nullptr) seen.push_back(max_threads());
  })});
  std::vector<Case> cases(3, round_of());
  cases[1].threads = 7;
  cases[2].threads = 1;
  executor.run(cases);

  void* runtime = dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL);
  if (runtime == nullptr) GTEST_SKIP() << "there is no libgomp";
  max_threads = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_max_threads"));
  reinterpret_cast<void (*)(int)>(dlsym(runtime, "omp_set_num_threads"))(5);
  const std::vector<Outcome> outcomes = executor.run(cases);
  EXPECT_EQ(seen, (std::vector<int>{usual_threads, 7, 1}));
  EXPECT_EQ(max_threads(), 5);
  EXPECT_EQ(outcomes[1].notes, (std::vector<Note>{{NoteKind::threads, "7"}}));
}

// Of a `cat` of the columns of one matrix, for a backend that asks whether any of them overlap.
double processor_seconds(std::int64_t columns, std::int64_t rows) {
  Case test{.op = "cat"};
  for (std::int64_t i = 0; i < columns; ++i) {
    test.inputs.push_back(InputSpec::tensor(u8, Layout::strided({rows}, {columns}).shifted(i),
                                            DataSpec::constant(i % 100)));
    test.inputs.back().storage = 0;
  }
  Executor executor =
      executor_of({.kernel = answering(OPCERT_REFUSED), .domain = {.limits = OPCERT_NO_ALIASING}});
  const std::clock_t start = std::clock();
  EXPECT_EQ(label(executor.run(test)), "refused_valid");
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

TEST(ManyViewsOfOneStorage, TakeTimeInProportionToTheirNumber) {
  // With the longer columns, the values are too many to be held whole.
  for (const std::int64_t rows : {2, 130}) {
    EXPECT_LT(processor_seconds(65536, rows), 64 * processor_seconds(4096, rows) + 0.5) << rows;
  }
}

}  // namespace
}  // namespace opcert::test
