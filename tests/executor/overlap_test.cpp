// What a worker does on a GPU, with threads beside the device, here on a stand-in for one.
#include <executor/support.h>

#include <opcert/harness/device/runtime.h>
#include <opcert/harness/support/thread_pool.h>
#include <opcert/specs/plan/plan.h>

#include <atomic>
#include <cstring>
#include <map>
#include <thread>

namespace opcert::detail {
namespace {

// Host memory that is seen only through copies, which arrive when they are waited for.
class ApartRuntime final : public Runtime {
 public:
  DLDevice device() const override { return {kDLCUDA, 0}; }
  std::string name() const override { return "a stand-in"; }
  Builtin builtin() const override { return host_builtin(); }
  std::int64_t granule() const override { return host_->granule(); }

  std::unique_ptr<Mapping> reserve(std::int64_t size, bool pinned) override {
    auto mapping = std::make_unique<Pair>(host_->reserve(size, false), host_->reserve(size, false));
    if (pinned) mapping->copy->commit(0, size);
    return mapping;
  }
  void upload(std::byte* to, const std::byte* from, std::int64_t bytes, Stream /*on*/) override {
    std::memcpy(to, from, bytes);
  }
  void download(std::byte* to, const std::byte* from, std::int64_t bytes, Stream /*on*/) override {
    queued_.emplace_back([=] { std::memcpy(to, from, bytes); });
  }
  void wait(Stream /*stream*/) override {
    for (const auto& copy : std::exchange(queued_, {})) copy();
  }

 private:
  struct Pair final : Mapping {
    Pair(std::unique_ptr<Mapping> first, std::unique_ptr<Mapping> second)
        : memory(std::move(first)), copy(std::move(second)) {
      device = memory->device;
      image = copy->image;
      size = memory->size;
    }
    void commit(std::int64_t offset, std::int64_t bytes) override {
      memory->commit(offset, bytes);
      copy->commit(offset, bytes);
    }
    std::unique_ptr<Mapping> memory;
    std::unique_ptr<Mapping> copy;
  };

  std::unique_ptr<Runtime> host_ = host_runtime();
  std::vector<std::function<void()>> queued_;
};

}  // namespace

// The linker takes this one in place of the library's.
std::unique_ptr<Runtime> cuda_runtime() { return std::make_unique<ApartRuntime>(); }

}  // namespace opcert::detail

namespace opcert::test {
namespace {

using detail::ThreadPool;
using Labels = std::map<std::size_t, std::string>;

// Of the cases that do not pass. Each case's seed is its position.
Labels failures(const Kernel& kernel, std::vector<Case> cases, int threads = 3,
                opcert_memory_kind memory = OPCERT_MEMORY_CUDA) {
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].seed = i;
  ThreadPool pool(threads);
  const auto outcomes = executor_of({kernel, {.memory_kind = memory}}).run(cases, pool);
  Labels labels;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (!outcomes[i].passed()) labels[i] = label(outcomes[i]);
  }
  return labels;
}

// Every kind of execution, over and over.
std::vector<Case> mixed(std::size_t count) {
  std::vector<Case> cases(count, round_into());
  for (std::size_t i = 0; i < count; ++i) {
    if (i % 10 == 1) cases[i].outs[0].placement.edge = Edge::start;
    if (i % 10 == 2) cases[i].repeats = 3;
    if (i % 50 == 3) cases[i].before = {round_into(input({2}), output({2}))};
    if (i % 100 == 4) cases[i] = round_into(input({300'000}), output({300'000}));
  }
  return cases;
}

TEST(ThreadPool, TakesEachTurnOnceAndThrowsTheEarliestError) {
  ThreadPool pool(4);
  std::vector<std::atomic<int>> turns(100 * std::size_t{100});
  pool.run(100, 1 << 30, [&](std::int64_t outer) {
    pool.run(100, 1 << 30, [&](std::int64_t inner) { ++turns[outer * 100 + inner]; });
  });
  EXPECT_EQ(std::count(turns.begin(), turns.end(), 1), 10'000);
  const auto throwing = [](std::int64_t turn) {
    if (turn >= 40) throw Error(std::to_string(turn));
  };
  EXPECT_EQ(error_of([&] { pool.run(100, 1 << 30, throwing); }), "40");
}

TEST(Overlap, TheBackendSeesTheCallsInOrderOnOneThread) {
  std::vector<std::uint64_t> seen;
  const Kernel kernel = round_then([&, own = std::this_thread::get_id()](const opcert_call& call) {
    EXPECT_EQ(std::this_thread::get_id(), own);
    seen.push_back(call.seed);
  });
  EXPECT_EQ(failures(kernel, mixed(1000)), Labels{});
  std::vector<std::uint64_t> expected;
  for (std::uint64_t i = 0; i < 1000; ++i) {
    if (i % 50 == 3) expected.push_back(0);
    expected.insert(expected.end(), i % 10 == 2 ? 3 : 1, i);
  }
  EXPECT_EQ(seen, expected);
}

TEST(Overlap, EachFaultIsPinnedOnItsCase) {
  const Labels expected{{100, "wrong_value"}, {201, "stray_write"},    {302, "wrong_value"},
                        {353, "wrong_value"}, {404, "wrong_value"},    {412, "unstable"},
                        {415, "stray_write"}, {416, "input_modified"}, {420, "stray_write"}};
  for (const opcert_memory_kind memory : {OPCERT_MEMORY_CUDA, OPCERT_MEMORY_HOST}) {
    for (const int threads : {1, 3}) {
      int repeats = 0;
      const Kernel kernel = round_then([&](const opcert_call& call) {
        const std::uint64_t seed = call.seed;
        if (seed == 100 || seed == 302 || seed == 353) out(call)[5] += 1;
        if (seed == 201) out(call)[6] = 0;
        if (seed == 404) out(call)[299'999] += 1;
        if (seed == 412 && ++repeats == 2) out(call)[0] += 1;
        if (seed == 415) static_cast<char*>(call.scratch(&call, 1 << 20))[1 << 20] = 0;
        if (seed == 416) in(call)[0] += 1;
        if (seed == 420) out(call)[-3 * 768 / 4] = 0.5;  // another case's input
      });
      // In a batch with that wild write, a failure that does not come again is taken for its
      // victim.
      std::vector<Case> cases = mixed(500);
      cases[413].before = {round_into()};
      EXPECT_EQ(failures(kernel, cases, threads, memory), expected) << threads << " threads";
    }
  }
}

TEST(Overlap, RoundsOutlastTheReuseOfTheirMemory) {
  // Three times what the ring of two threads holds.
  std::vector<Case> cases(50, round_into(input({500'000}).arange(), output({500'000})));
  const auto copying = [](const opcert_call& call) {
    std::memcpy(out(call), in(call), 500'000 * sizeof(float));
    if (call.seed % 16 == 1) out(call)[250'000] = 0;
    return OPCERT_OK;
  };
  const std::string wrong = "wrong_value";
  EXPECT_EQ(failures(copying, cases, 2),
            (Labels{{1, wrong}, {17, wrong}, {33, wrong}, {49, wrong}}));
}

TEST(Overlap, EarlierCallsStillShareAddresses) {
  std::vector<float*> addresses;
  std::vector<Case> cases(3, round_into());
  cases[1].before = {round_into(), round_into()};
  const Kernel kernel = round_then([&](const opcert_call& call) { addresses.push_back(in(call)); });
  EXPECT_EQ(failures(kernel, cases), Labels{});
  EXPECT_EQ(addresses.at(1), addresses.at(3));
  EXPECT_EQ(addresses.at(2), addresses.at(3));
}

TEST(Overlap, TheBuiltInKernelsPassTheirPlans) {
  const Backend host = Backend::load("host");
  const auto kernel = [&](const opcert_call& call) {
    return host.table().run(host.table().state, &call);
  };
  for (const char* name : {"add", "sum", "sort"}) {
    const OpSpec& op = catalogue().at(name).spec;
    const Plan plan(op, intersect(op.domain, host.domain(name).value()), Profile::quick);
    std::vector<Case> cases;
    for (std::int64_t i = 0; i < plan.size(); i += 3) cases.push_back(plan.at(i));
    // Launches here finish at once, so the stand-in has no way to be late.
    for (Case& test : cases) test.stream = StreamMode::plain;
    EXPECT_EQ(failures(kernel, cases), Labels{}) << name;
  }
}

TEST(Overlap, AMalformedCaseIsAnError) {
  std::vector<Case> cases = mixed(300);
  cases[250].repeats = 0;
  EXPECT_HAS(error_of([&] { failures(right_round, cases); }), "repeats: 0");
}

}  // namespace
}  // namespace opcert::test
