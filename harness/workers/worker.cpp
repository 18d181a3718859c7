#include <opcert/harness/workers/worker.h>

#include <opcert/harness/support/clock.h>
#include <opcert/harness/workers/launch.h>
#include <opcert/specs/strfmt.h>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>

namespace opcert::workers {
namespace {

using Word = Control::Word;

Setup setup_for(const RunOptions& options) {
  Setup setup{.backend = options.backend,
              .accuracy = options.accuracy,
              .op_accuracy = options.op_accuracy,
              .source = Source::replay,
              .seed = options.seed,
              .dtypes = options.dtypes,
              .probe_outside = options.probe_outside};
  for (const KnownFailure& known : options.known) {
    // Each case that hangs would cost a timeout.
    if (known.skip || known.kinds == std::vector{Kind::hang}) setup.skipped.push_back(known);
  }
  if (const auto* plan = std::get_if<PlanWork>(&options.work)) {
    setup.source = Source::plan;
    setup.profile = plan->profile;
  } else if (const auto* fuzz = std::get_if<FuzzWork>(&options.work)) {
    setup.source = Source::fuzz;
    setup.small = fuzz->small;
  }
  return setup;
}

std::int64_t memory_allowance(const RunOptions& options) {
  if (options.backend_memory > 0) return options.backend_memory;
  constexpr std::int64_t gib = std::int64_t{1} << 30;
  return std::clamp(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 8, gib, 4 * gib);
}

std::string with_output(const std::string& message, const std::string& output) {
  const std::size_t last = output.find_last_not_of(" \r\n");
  if (last == std::string::npos) return message;
  return message + "\nIt printed:\n" + output.substr(0, last + 1);
}

bool runs_cases(const Request& request) {
  if (std::holds_alternative<Measure>(request)) return true;
  const auto* batch = std::get_if<Batch>(&request);
  return batch != nullptr ? !batch->verdict : std::holds_alternative<TriageJob>(request);
}

}  // namespace

Worker::Worker(const RunOptions& options, int slot, std::string gpu)
    : options_(options), slot_(slot), gpu_(std::move(gpu)) {}

const Loaded& Worker::start() {
  if (alive_) return loaded_;
  if (!supervisor_ || supervisor_->gone()) launch();
  fork_child();
  Setup setup = setup_for(options_);
  // On a GPU that does not start, the default would quietly become `host`.
  if (setup.backend.empty() && !gpu_.empty()) setup.backend = "cuda";
  auto answer = exchange(setup, {.other_seconds = options_.load_timeout});
  if (const auto* death = std::get_if<Death>(&answer)) fail_to_load(death->outcome.message);
  if (const auto* refusal = std::get_if<Refusal>(&std::get<Reply>(answer))) {
    end_child();
    throw LoadError(with_output(refusal->message, output_));
  }
  loaded_ = std::get<Loaded>(std::get<Reply>(std::move(answer)));
  loaded_bytes_ = resident_bytes(child_);
  if (share_.threads > 1) require(share_);
  return loaded_;
}

void Worker::share(const Share& share) {
  if (share == share_) return;
  share_ = share;
  if (alive_) require(share_);
}

void Worker::launch() {
  supervisor_ = std::make_unique<Supervisor>(launch_for(options_, slot_, gpu_));
  const Control hello = await_word();
  if (hello.word != Word::ready || hello.value != protocol_version) {
    throw LoadError("the worker belongs to another version of opcert");
  }
}

void Worker::fork_child() {
  std::construct_at(&supervisor_->page());
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  supervisor_->send({Word::start}, theirs.get());
  child_ = await_word().value;
  if (child_ < 0) fail_to_load("cannot fork: " + std::generic_category().message(-child_));
  channel_ = Channel(std::move(ours));
  alive_ = true;
  used_ = false;
}

Control Worker::await_word() {
  const Clock::time_point began = Clock::now();
  while (true) {
    if (const std::optional<Control> control = supervisor_->listen()) return *control;
    const bool gone = supervisor_->gone();
    if (gone || seconds_since(began) > options_.load_timeout) {
      const int status = supervisor_->dismiss();
      output_ = supervisor_->take_output();
      fail_to_load(gone ? "the process " + describe_end(status)
                        : strfmt("made no progress for {:.4g} s", options_.load_timeout));
    }
    check_cancelled();
  }
}

void Worker::fail_to_load(const std::string& cause) {
  const std::string name = options_.backend.empty() ? "" : " " + options_.backend;
  throw LoadError(with_output(strfmt("cannot load the backend{}: {}", name, cause), output_));
}

void Worker::check_cancelled() {
  if (!cancelled_ || !cancelled_()) return;
  alive_ = false;
  supervisor_.reset();
  throw Cancelled();
}

void Worker::refresh() {
  if (!is_fresh()) end_child();
}

std::variant<Reply, Death> Worker::ask(const Request& request, double timeout, int leeway) {
  start();
  used_ = used_ || runs_cases(request);
  // Compiling a kernel can take minutes.
  const double patience = 5 * std::max(options_.load_timeout, options_.timeout);
  return exchange(request,
                  {timeout, patience, loaded_bytes_ + leeway * memory_allowance(options_)});
}

Reply Worker::require(const Request& request) {
  const bool fresh = is_fresh();
  auto answer = ask(request, options_.timeout);
  if (const auto* death = std::get_if<Death>(&answer)) {
    if (!fresh) return require(request);
    throw Error(
        with_output("a worker failed while making cases: " + death->outcome.message, output_));
  }
  if (const auto* refusal = std::get_if<Refusal>(&std::get<Reply>(answer))) {
    throw Error(refusal->message);
  }
  return std::get<Reply>(std::move(answer));
}

std::variant<Reply, Death> Worker::exchange(const Request& request, const Limits& limits) {
  channel_.post(encode(request));
  Watchdog watchdog(supervisor_->page(), child_, limits);
  std::optional<std::string> bytes;
  while (!(bytes = channel_.pump()) && !channel_.closed()) {
    if (const std::optional<Control> ended = supervisor_->listen(&channel_)) {
      return bury(ended->value);
    }
    if (supervisor_->gone()) break;
    if (const std::optional<Alarm> alarm = watchdog.look()) {
      Death death = bury(std::nullopt);
      death.cause = alarm->memory ? Death::Cause::memory : Death::Cause::time;
      death.outcome = Outcome::failure(alarm->memory ? Kind::crash : Kind::hang, alarm->message);
      return death;
    }
    check_cancelled();
  }

  std::optional<Reply> reply = bytes ? decode_reply(*bytes) : std::nullopt;
  if (reply && !std::holds_alternative<Lost>(*reply)) {
    output_ = supervisor_->take_output();
    return std::move(*reply);
  }
  const bool spoke = bytes || channel_.garbled();
  Death death = bury(std::nullopt);
  if (!spoke) return death;
  death.cause = Death::Cause::fault;
  if (reply) {
    death.outcome = std::get<Lost>(*reply).outcome;
  } else {
    death.outcome = Outcome::failure(Kind::crash, "the process sent a garbled message");
    // It ran on afterwards, so the page does not say when that was.
    death.in_backend = false;
    death.executing = death.backend_ran;
  }
  return death;
}

int Worker::end_child() {
  alive_ = false;
  supervisor_->send({Word::end});
  while (!supervisor_->gone()) {
    if (const std::optional<Control> ended = supervisor_->listen()) return ended->value;
    check_cancelled();
  }
  return supervisor_->dismiss();
}

Death Worker::bury(std::optional<int> status) {
  // Read first: a child that we are about to stop may yet move on to another case.
  const StatusPage& page = supervisor_->page();
  Death death{.executing = page.executing,
              .in_backend = page.phase != Activity::Phase::harness,
              .backend_ran = page.backend_ran,
              .first = page.first,
              .count = page.count};
  alive_ = false;
  const int how = status ? *status : end_child();
  output_ = supervisor_->take_output();
  if (WIFSIGNALED(how) && WTERMSIG(how) == SIGKILL) death.cause = Death::Cause::killed;
  death.outcome = Outcome::failure(Kind::crash, "the process " + describe_end(how));
  return death;
}

}  // namespace opcert::workers
