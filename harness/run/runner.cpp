// A run from start to end: load the backend, check the user's input, and keep every slot busy.
#include <opcert/harness/run/runner.h>

#include <opcert/harness/process/cores.h>
#include <opcert/harness/process/gpus.h>
#include <opcert/harness/run/schedule.h>
#include <opcert/harness/run/triage_runner.h>
#include <opcert/harness/support/clock.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <thread>

namespace opcert {
namespace {

using detail::BatchTask;
using detail::ObservedFailure;
using detail::Schedule;
using workers::usable_cores;
using workers::Worker;

constexpr int most_threads = 32;  // of one worker

int slot_count(const RunOptions& options, const BackendInfo& backend, int gpus) {
  // A GPU takes long to turn from one process to another, so one with threads is the quickest,
  // unless the time goes into compiling kernels.
  const bool may_compile = options.backend.starts_with("python:");
  const int per_device = backend.memory == OPCERT_MEMORY_CUDA && !may_compile ? 1 : 4;
  const int most = backend.memory == OPCERT_MEMORY_HOST ? 32 : per_device * gpus;
  const int jobs = options.jobs > 0 ? options.jobs : std::min(usable_cores(), most);
  const auto* replay = std::get_if<ReplayWork>(&options.work);
  if (replay == nullptr) return jobs;
  return static_cast<int>(std::clamp<std::int64_t>(std::ssize(replay->cases), 1, jobs));
}

void check_options(const RunOptions& options) {
  if (!(options.timeout > 0)) throw Error("the timeout must be above 0");
  const auto* plan = std::get_if<PlanWork>(&options.work);
  if (plan != nullptr && (plan->shard < 0 || plan->shard >= plan->shards)) {
    throw Error(
        strfmt("there is no shard {} of {}: shards count from 0", plan->shard, plan->shards));
  }
  const auto* fuzz = std::get_if<FuzzWork>(&options.work);
  if (fuzz != nullptr && fuzz->cases.value_or(0) < 0) {
    throw Error("the number of cases cannot be negative");
  }
}

// Only a worker has the specs that known failures and replayed cases must suit.
void check_input(Worker& worker, const RunOptions& options) {
  workers::Check check{.known = options.known};
  if (const auto* replay = std::get_if<ReplayWork>(&options.work)) {
    check.cases = replay->cases;
    for (std::size_t i = 0; i < replay->cases.size(); ++i) {
      check.places.push_back(detail::place_of(*replay, i));
    }
  }
  worker.require(std::move(check));
}

// One thread's share of a run.
class Slot {
 public:
  Slot(const RunOptions& options, Schedule& schedule, Worker& worker, int number,
       workers::Share share)
      : options_(options),
        schedule_(schedule),
        worker_(worker),
        batches_(worker, options.timeout),
        number_(number),
        share_(std::move(share)) {}

  void work() {
    worker_.cancel_when([this] { return schedule_.is_cancelled(running_cases_); });
    try {
      if (!can_start()) return;
      worker_.share(share_);
      while (const std::optional<Schedule::Task> task = schedule_.next(number_)) {
        running_cases_ = std::holds_alternative<BatchTask>(*task);
        std::visit([this](const auto& one) { perform(one); }, *task);
      }
    } catch (const workers::Cancelled&) {
      // Its task stays undone, and shows as that in the report.
      return;
    } catch (...) {
      schedule_.abandon(std::current_exception());
    }
  }

 private:
  // The first slot has loaded the backend already. A device may have room for no more than that.
  bool can_start() {
    try {
      worker_.start();
      return true;
    } catch (const workers::LoadError&) {
      return false;
    }
  }

  void perform(const workers::Prepare& request) {
    schedule_.planned(request.op, std::get<workers::Prepared>(worker_.require(request)));
  }

  void perform(const BatchTask& batch_task) {
    if (batch_task.isolated) worker_.refresh();
    // Large cases run last and one at a time, when the other slots have little to do.
    worker_.share(batch_task.large ? workers::Share{std::min(usable_cores(), most_threads)}
                                   : share_);
    worker_.start();
    const Clock::time_point began = Clock::now();
    batches_.run(batch_task.batch, [&](detail::BatchResult settled) {
      return schedule_.settle(batch_task, std::move(settled));
    });
    if (batch_task.isolated) worker_.refresh();
    schedule_.ran(batch_task, seconds_since(began));
  }

  void perform(const ObservedFailure& observed) {
    const Clock::time_point began = Clock::now();
    std::optional<Finding> finding;
    // An outside result belongs to its one case, and no smaller case has one.
    if (observed.failure.outcome.kind != Kind::reference_mismatch) {
      finding = detail::run_triage(worker_, schedule_.job_for(observed),
                                   {options_.timeout, schedule_.seconds_left(), observed.large});
    }
    schedule_.triaged(observed, std::move(finding), seconds_since(began));
  }

  const RunOptions& options_;
  Schedule& schedule_;
  Worker& worker_;
  detail::BatchRunner batches_;
  int number_;
  workers::Share share_;
  bool running_cases_ = false;
};

void run_slots(const RunOptions& options, Schedule& schedule, std::unique_ptr<Worker> first,
               int slots, const workers::GpuShare& gpus) {
  workers::Share share{std::clamp(usable_cores() / slots, 1, most_threads)};
  if (slots == 1) share.ops = schedule.ops();
  std::vector<std::jthread> threads;
  try {
    for (int slot = 0; slot < slots; ++slot) {
      auto worker = slot == 0 ? std::exchange(first, nullptr)
                              : std::make_unique<Worker>(options, slot, gpus.of(slot));
      threads.emplace_back([&, slot, own = std::move(worker)]() mutable {
        Slot(options, schedule, *own, slot, share).work();
        schedule.leave();
        own.reset();
      });
    }
    while (const std::optional<Progress> progress = schedule.await_progress()) {
      if (options.on_progress) options.on_progress(*progress);
    }
  } catch (...) {
    schedule.abandon();
    throw;
  }
}

void cancel_on_stop(Worker& worker, const RunOptions& options) {
  worker.cancel_when([&options] { return options.stop != nullptr && *options.stop; });
}

}  // namespace

Report run(const RunOptions& options) {
  check_options(options);
  const Clock::time_point began = Clock::now();
  Report report{.backend = {.name = options.backend}};
  report.known_hits.resize(options.known.size());
  auto first = std::make_unique<Worker>(options, 0);
  cancel_on_stop(*first, options);
  try {
    const workers::Loaded loaded = first->start();
    report.backend = loaded.summary.info;
    report.checks_not_made = loaded.checks_not_made;
    const auto is_supported = [](const OpSummary& op) { return op.domain.has_value(); };
    if (std::ranges::none_of(loaded.summary.ops, is_supported)) {
      throw Error(strfmt("backend {} supports no op", report.backend.name));
    }
    const workers::GpuShare gpus(options.backend, loaded.gpus);
    if (!gpus.first_is_placed()) {
      first = std::make_unique<Worker>(options, 0, gpus.of(0));
      cancel_on_stop(*first, options);
    }
    check_input(*first, options);
    const int slots = slot_count(options, report.backend, gpus.own_count());
    Schedule schedule(options, detail::select_ops(options, loaded.summary), slots, began);
    if (options.on_start) options.on_start(report.backend);
    run_slots(options, schedule, std::move(first), slots, gpus);
    schedule.write(report);
  } catch (const workers::Cancelled&) {
    report.complete = false;
    report.incomplete_reason = "interrupted";
  }
  report.seconds = seconds_since(began);
  return report;
}

BackendSummary describe_backend(const RunOptions& options) {
  Worker worker(options, 0);
  cancel_on_stop(worker, options);
  try {
    return worker.start().summary;
  } catch (const workers::Cancelled&) {
    throw Error("interrupted");
  }
}

}  // namespace opcert
