// A run from start to end: load the backend, check the user's input, and keep every slot busy.
#include <opcert/harness/run/runner.h>

#include <opcert/harness/process/cores.h>
#include <opcert/harness/process/gpus.h>
#include <opcert/harness/run/inheritance.h>
#include <opcert/harness/run/saved_cases.h>
#include <opcert/harness/run/schedule.h>
#include <opcert/harness/run/scout.h>
#include <opcert/harness/run/triage_runner.h>
#include <opcert/harness/support/clock.h>
#include <opcert/harness/workers/in_process_worker.h>
#include <opcert/harness/workers/spares.h>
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
using workers::WorkerHandle;

constexpr int most_threads = 32;  // of one worker
constexpr std::chrono::milliseconds progress_interval{100};

int slot_count(const RunOptions& options, const workers::Loaded& loaded, int gpus) {
  const BackendInfo& backend = loaded.summary.info;
  // A GPU takes long to turn from one process to another, so one with threads is the quickest,
  // unless the time goes into compiling kernels.
  const bool may_compile = is_python(options.backend) && !options.backend.starts_with("torch:");
  int per_device = backend.memory == OPCERT_MEMORY_CUDA && !may_compile ? 1 : 4;
  // A finding is shrunk on one core, and many ops have many findings.
  const auto is_offered = [](const OpSummary& op) { return op.domain.has_value(); };
  const std::int64_t ops = options.ops.empty()
                               ? std::ranges::count_if(loaded.summary.ops, is_offered)
                               : std::ssize(options.ops);
  if (backend.memory == OPCERT_MEMORY_CUDA && may_compile && ops >= 16) {
    per_device = std::clamp(usable_cores() / gpus / 2, 4, 8);
  }
  const int most = backend.memory == OPCERT_MEMORY_HOST ? 32 : per_device * gpus;
  const int jobs = options.jobs > 0 ? options.jobs : std::min(usable_cores(), most);
  const auto* replay = std::get_if<ReplayWork>(&options.work);
  if (replay == nullptr) return jobs;
  return static_cast<int>(std::clamp<std::int64_t>(std::ssize(replay->cases), 1, jobs));
}

// For each GPU. Starting one keeps a core busy.
int spare_count(int gpus) { return std::min(usable_cores() / gpus / 4, 4); }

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

// Makes a run's workers. Those of a Python backend on one GPU come from one interpreter.
class WorkerSource {
 public:
  explicit WorkerSource(const RunOptions& options) : options_(options) {}

  std::unique_ptr<WorkerHandle> make(int slot, const std::string& gpu) {
    std::shared_ptr<workers::ForkServer>& server = servers_[gpu];
    if (!server && is_python(options_.backend)) server = std::make_shared<workers::ForkServer>();
    return std::make_unique<WorkerHandle>(options_, slot, gpu, server);
  }

 private:
  const RunOptions& options_;
  std::map<std::string, std::shared_ptr<workers::ForkServer>> servers_;
};

// One thread's share of a run.
class Slot {
 public:
  Slot(const RunOptions& options, Schedule& schedule, Worker& worker, int number,
       workers::Share share)
      : options_(options),
        schedule_(schedule),
        worker_(worker),
        batches_(worker, options.timeout),
        inheritance_(options, worker),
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
        // No other thread is there to do it.
        if (options_.in_process && options_.on_progress) {
          options_.on_progress(schedule_.await_progress({}).value_or(Progress{}));
        }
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
      inheritance_.look_up(settled.failures);
      return schedule_.settle(batch_task, std::move(settled));
    });
    if (batch_task.isolated) worker_.refresh();
    schedule_.ran(batch_task, seconds_since(began));
  }

  void perform(const ObservedFailure& observed) {
    const Clock::time_point began = Clock::now();
    std::optional<Finding> finding =
        detail::run_triage(worker_, schedule_.job_for(observed),
                           {options_.timeout, schedule_.seconds_left(), observed.large});
    schedule_.triaged(observed, std::move(finding), seconds_since(began));
  }

  const RunOptions& options_;
  Schedule& schedule_;
  Worker& worker_;
  detail::BatchRunner batches_;
  detail::Inheritance inheritance_;
  int number_;
  workers::Share share_;
  bool running_cases_ = false;
};

void run_slots(const RunOptions& options, Schedule& schedule, std::unique_ptr<WorkerHandle> first,
               int slots, WorkerSource& source, const workers::GpuShare& gpus, bool has_spares) {
  workers::Share share{std::clamp(usable_cores() / slots, 1, most_threads)};
  if (slots == 1) share.ops = schedule.ops();
  int next_number = slots;
  detail::Scout scout(schedule, source.make(next_number++, gpus.of(0)), options.timeout);
  std::map<std::string, workers::Spares> spares;  // by GPU
  std::vector<std::jthread> threads;
  try {
    for (int slot = 0; slot < slots; ++slot) {
      std::unique_ptr<WorkerHandle> worker =
          slot == 0 ? std::exchange(first, nullptr) : source.make(slot, gpus.of(slot));
      // Fuzzing has no list of cases to go ahead in.
      if (!std::holds_alternative<FuzzWork>(options.work)) {
        worker->when_compiling([&scout] { scout.start(); });
      }
      if (has_spares) {
        const std::string gpu = gpus.of(slot);
        std::vector<std::unique_ptr<WorkerHandle>> handles;
        const int count = spares.contains(gpu) ? 0 : spare_count(gpus.own_count());
        for (int i = 0; i < count; ++i) handles.push_back(source.make(next_number++, gpu));
        worker->restart_from(spares.try_emplace(gpu, std::move(handles)).first->second);
      }
      threads.emplace_back([&, slot, own = std::move(worker)]() mutable {
        Slot(options, schedule, *own, slot, share).work();
        schedule.leave();
        own.reset();
      });
    }
    while (const std::optional<Progress> progress = schedule.await_progress(progress_interval)) {
      if (options.on_progress) options.on_progress(*progress);
    }
  } catch (...) {
    schedule.abandon();
    throw;
  }
}

// What comes before and after the slots' work.
class Run {
 public:
  explicit Run(const RunOptions& options) : options_(options) {
    check_options(options);
    report_.backend.name = options.backend;
    report_.known_hits.resize(options.known.size());
  }

  Report finish(const std::function<void()>& work) {
    try {
      work();
    } catch (const workers::Cancelled&) {
      report_.complete = report_.out_of_time = false;
      report_.incomplete_reason = "interrupted";
    }
    report_.seconds = seconds_since(began_);
    return std::move(report_);
  }

  void learn(const workers::Loaded& loaded) {
    report_.backend = loaded.summary.info;
    report_.checks_not_made = loaded.checks_not_made;
    const auto is_supported = [](const OpSummary& op) { return op.domain.has_value(); };
    if (std::ranges::none_of(loaded.summary.ops, is_supported)) {
      throw Error(strfmt("backend {} supports no op", report_.backend.name));
    }
  }

  Schedule& begin(Worker& worker, int slots) {
    check_input(worker, options_);
    std::vector<detail::OpQueue> queues = detail::select_ops(options_, worker.start().summary);
    saved_ = std::make_unique<detail::SavedCases>(options_, queues, began_);
    if (options_.on_start) options_.on_start(report_.backend);
    saved_->try_findings(worker, report_);
    schedule_ = std::make_unique<Schedule>(options_, std::move(queues), slots, began_);
    return *schedule_;
  }

  void conclude(Worker& worker) {
    schedule_->write(report_);
    try {
      saved_->conclude(worker, report_);
    } catch (const workers::LoadError&) {
      // A fault can leave a device unusable, and its finding is then worth the most.
      if (report_.findings.empty()) throw;
    }
  }

 private:
  const RunOptions& options_;
  const Clock::time_point began_ = Clock::now();
  Report report_;
  std::unique_ptr<detail::SavedCases> saved_;
  std::unique_ptr<Schedule> schedule_;
};

void run_on_workers(const RunOptions& options, Run& run) {
  WorkerSource source(options);
  auto first = source.make(0, "");
  const workers::Loaded loaded = first->start();
  run.learn(loaded);
  const workers::GpuShare gpus(options.backend, loaded.gpus);
  if (!gpus.first_is_placed()) first = source.make(0, gpus.of(0));
  const int slots = slot_count(options, loaded, gpus.own_count());
  Schedule& schedule = run.begin(*first, slots);
  run_slots(options, schedule, std::move(first), slots, source, gpus,
            is_python(options.backend) && loaded.summary.info.memory == OPCERT_MEMORY_CUDA);
  run.conclude(*source.make(0, gpus.of(0)));
}

}  // namespace

Report run(const RunOptions& options) {
  Run whole(options);
  return whole.finish([&] { run_on_workers(options, whole); });
}

Report run_in_process(RunOptions options, workers::LoadedBackend backend) {
  options.in_process = true;
  Run whole(options);
  workers::InProcessWorker worker(options, std::move(backend));
  return whole.finish([&] {
    whole.learn(worker.start());
    Slot(options, whole.begin(worker, 1), worker, 0, {}).work();
    worker.cancel_when(nullptr);
    whole.conclude(worker);
  });
}

BackendSummary describe_backend(const RunOptions& options) {
  try {
    return WorkerHandle(options, 0).start().summary;
  } catch (const workers::Cancelled&) {
    throw Error("interrupted");
  }
}

}  // namespace opcert
