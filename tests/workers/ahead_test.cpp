// What is done ahead of the workers: cases that the scout holds, and processes that stand ready.
#include "unruly.h"

#include <opcert/harness/run/op_queue.h>
#include <opcert/harness/workers/spares.h>

namespace opcert::testing {
namespace {

using detail::OpQueue;
using Indices = std::vector<std::int64_t>;

// The scout has all five of its small cases, and the large one is left.
OpQueue rehearsed_queue(bool in_order) {
  OpQueue queue(0, {.name = "round"});
  queue.in_order = in_order;
  queue.set_entries({{0}, {1}, {2}, {3}, {4}, {.index = 5, .large = true}});
  queue.begin_rehearsals();
  EXPECT_EQ(queue.take_to_rehearse().indices, (Indices{0, 1, 2, 3, 4}));
  return queue;
}

Indices run_next(OpQueue& queue) {
  if (!queue.can_take()) return {};
  const detail::BatchTask batch_task = queue.take();
  queue.finish(batch_task, 1e-3);
  return batch_task.batch.indices;
}

TEST(HeldCases, KeepThePlansOrder) {
  OpQueue queue = rehearsed_queue(true);
  queue.set_ready(1);
  queue.set_ready(3);
  EXPECT_TRUE(queue.has_next());
  EXPECT_EQ(run_next(queue), Indices{});
  queue.set_ready(0);
  EXPECT_EQ(run_next(queue), (Indices{0, 1}));
  queue.end_rehearsals();
  EXPECT_EQ(run_next(queue), (Indices{2, 3, 4}));
  EXPECT_EQ(run_next(queue), Indices{5});
  EXPECT_FALSE(queue.has_next());
}

TEST(HeldCases, OvertakeUnderATimeLimitAndTheRestCountAsNotRun) {
  OpQueue queue = rehearsed_queue(false);
  queue.set_ready(3);
  EXPECT_EQ(run_next(queue), Indices{3});
  queue.record({.cases = 1});
  EXPECT_FALSE(queue.is_settled_before(3, true));
  EXPECT_TRUE(queue.is_settled_before(3, false));
  EXPECT_EQ(queue.close("no time"), 5);
}

TEST(HeldCases, AreRehearsedAgainByANewScout) {
  OpQueue queue = rehearsed_queue(true);
  queue.set_ready(2);
  queue.rehearse_anew();
  EXPECT_EQ(queue.take_to_rehearse().indices, (Indices{0, 1, 3, 4}));
}

TEST(HeldCases, DoNotRunTwiceIfAWorkerHadThemFirst) {
  OpQueue queue(0, {.name = "round"});
  queue.set_entries({{0}, {1}});
  const detail::BatchTask batch_task = queue.take();
  queue.begin_rehearsals();
  EXPECT_EQ(queue.take_to_rehearse().indices, batch_task.batch.indices);
  queue.set_ready(0);
  EXPECT_FALSE(queue.has_next());
}

TEST(Spares, StandInForAWorkerThatHasDied) {
  const RunOptions options = unruly("segfault", ReplayWork{});
  const auto server = std::make_shared<workers::ForkServer>();
  std::vector<std::unique_ptr<workers::WorkerHandle>> handles;
  handles.push_back(std::make_unique<workers::WorkerHandle>(options, 1, "", server));
  workers::Spares spares(std::move(handles));
  workers::WorkerHandle worker(options, 0, "", server);
  worker.restart_from(spares);
  const int op = detail::find_op(worker.start().summary, "round");
  const auto dies_in = [&](DType dtype) {
    const auto answer = worker.ask(workers::Batch{op, {0}, {round_case(dtype)}}, 10);
    const auto* death = std::get_if<workers::Death>(&answer);
    return death != nullptr && death->in_backend && has(death->outcome.message, "SIGSEGV");
  };
  for (int life = 0; life < 4; ++life) {
    EXPECT_TRUE(worker.is_fresh());
    EXPECT_FALSE(dies_in(f32));
    EXPECT_TRUE(dies_in(f64));
  }
  EXPECT_TRUE(spares.revive(worker));
  EXPECT_FALSE(dies_in(f32));
}

}  // namespace
}  // namespace opcert::testing
