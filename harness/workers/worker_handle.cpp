#include <opcert/harness/workers/worker_handle.h>

#include <opcert/harness/support/clock.h>
#include <opcert/harness/workers/launch.h>
#include <opcert/harness/workers/spares.h>
#include <opcert/specs/strfmt.h>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>
#include <tuple>

namespace opcert::workers {
namespace {

using Word = Control::Word;

std::int64_t memory_allowance(const RunOptions& options) {
  if (options.backend_memory > 0) return options.backend_memory;
  constexpr std::int64_t gib = std::int64_t{1} << 30;
  return std::clamp(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 8, gib, 4 * gib);
}

constexpr std::string_view closed_descriptor = "closed a file descriptor that is opcert's";

// A damaged process may send a message that is well-formed, and no answer to the request.
bool suits(const Reply& reply, const Request& request) {
  const auto* batch = std::get_if<Batch>(&request);
  if (batch == nullptr || std::holds_alternative<Refusal>(reply)) return true;
  const auto* results = std::get_if<Results>(&reply);
  return results != nullptr ? results->marks.size() == batch->indices.size()
                            : std::holds_alternative<Lost>(reply);
}

}  // namespace

WorkerHandle::WorkerHandle(const RunOptions& options, int slot, std::string gpu,
                           std::shared_ptr<ForkServer> server)
    : Worker(options), slot_(slot), gpu_(std::move(gpu)), server_(std::move(server)) {}

const Loaded& WorkerHandle::start() {
  if (alive_) return loaded_;
  const bool is_restart = child_ > 0;
  if (is_restart && spares_ != nullptr && spares_->revive(*this) && is_ending(child_)) end_child();
  if (!alive_) load();
  if (share_.threads > 1) require(share_);
  return loaded_;
}

void WorkerHandle::swap_processes(WorkerHandle& other) {
  const auto parts = [](WorkerHandle& one) {
    return std::tie(one.slot_, one.supervisor_, one.channel_, one.child_, one.alive_, one.used_,
                    one.loaded_bytes_, one.load_seconds_, one.loaded_);
  };
  auto ours = parts(*this);
  auto theirs = parts(other);
  ours.swap(theirs);
}

void WorkerHandle::dismiss() {
  alive_ = false;
  supervisor_.reset();
}

void WorkerHandle::load() {
  const Clock::time_point began = Clock::now();
  if (!supervisor_ || supervisor_->gone()) launch();
  fork_child();
  Setup setup = setup_for(options());
  // On a GPU that does not start, the default would quietly become `host`.
  if (setup.backend.empty() && !gpu_.empty()) setup.backend = "cuda";
  auto answer = exchange(setup, {.other_seconds = options().load_timeout});
  if (const auto* death = std::get_if<Death>(&answer)) fail_to_load(death->outcome.message);
  if (const auto* refusal = std::get_if<Refusal>(&std::get<Reply>(answer))) {
    end_child();
    throw LoadError(with_output(refusal->message, output_));
  }
  loaded_ = std::get<Loaded>(std::get<Reply>(std::move(answer)));
  loaded_bytes_ = resident_bytes(child_);
  load_seconds_ = seconds_since(began);
}

void WorkerHandle::share(const Share& share) {
  if (share == share_) return;
  share_ = share;
  if (alive_) require(share_);
}

void WorkerHandle::launch() {
  supervisor_ = std::make_unique<Supervisor>(launch_for(options(), slot_, gpu_), server_);
  const Control hello = await_word();
  if (hello.word != Word::ready || hello.value != protocol_version) {
    throw LoadError("the worker belongs to another version of opcert");
  }
}

void WorkerHandle::fork_child() {
  std::construct_at(&supervisor_->page());
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  supervisor_->send({Word::start}, theirs.get());
  child_ = await_word().value;
  if (child_ < 0) fail_to_load("cannot fork: " + std::generic_category().message(-child_));
  channel_ = Channel(std::move(ours));
  alive_ = true;
  used_ = false;
}

Control WorkerHandle::await_word() {
  const Clock::time_point began = Clock::now();
  while (true) {
    if (const std::optional<Control> control = supervisor_->listen()) return *control;
    const bool gone = supervisor_->gone();
    if (gone || seconds_since(began) > options().load_timeout) {
      const int status = supervisor_->dismiss();
      output_ = supervisor_->take_output();
      fail_to_load(gone ? "the process " + describe_end(status)
                        : strfmt("made no progress for {:.4g} s", options().load_timeout));
    }
    check_cancelled();
  }
}

void WorkerHandle::fail_to_load(const std::string& cause) {
  const std::string name = options().backend.empty() ? "" : " " + options().backend;
  throw LoadError(with_output(strfmt("cannot load the backend{}: {}", name, cause), output_));
}

void WorkerHandle::check_cancelled() {
  if (!is_cancelled()) return;
  dismiss();
  throw Cancelled();
}

std::optional<int> WorkerHandle::rehearsed_op() const {
  const int number = supervisor_ ? supervisor_->page().rehearsed_op.load() : 0;
  return number > 0 ? std::optional(number - 1) : std::nullopt;
}

void WorkerHandle::refresh() {
  if (!is_fresh()) end_child();
}

std::variant<Reply, Death> WorkerHandle::ask(const Request& request, double timeout) {
  return ask_within(request, {timeout});
}

std::variant<Reply, Death> WorkerHandle::triage(const TriageJob& job, Referee& referee) {
  Request request = job;
  while (true) {
    auto answer = ask_within(request, referee.begin_probe());
    auto* reply = std::get_if<Reply>(&answer);
    auto* probed = reply == nullptr ? nullptr : std::get_if<Probed>(reply);
    if (probed == nullptr) return answer;
    request = referee.end_probe(std::move(probed->outcome));
  }
}

std::variant<Reply, Death> WorkerHandle::ask_within(const Request& request, CallLimits limits) {
  start();
  used_ = used_ || runs_cases(request);
  // Compiling a kernel can take minutes.
  const double patience = 5 * std::max(options().load_timeout, options().timeout);
  return exchange(request, {limits.timeout, patience,
                            loaded_bytes_ + limits.memory_factor * memory_allowance(options())});
}

std::variant<Reply, Death> WorkerHandle::exchange(const Request& request, const Limits& limits) {
  channel_.post(encode(request));
  Watchdog watchdog(supervisor_->page(), child_, limits);
  std::optional<std::string> bytes;
  while (!(bytes = channel_.pump()) && !channel_.closed()) {
    if (const std::optional<Control> ended = supervisor_->listen(&channel_)) {
      if (!supervisor_->page().cut_off) return bury(ended->value);
      return bury_unheard(ended->value, closed_descriptor);
    }
    if (supervisor_->gone()) break;
    if (when_compiling_ && supervisor_->page().compiled) when_compiling_();
    const std::optional<Alarm> alarm = watchdog.look();
    paused_seconds_ += watchdog.take_paused_seconds();
    if (alarm) {
      Death death = bury(std::nullopt);
      death.cause = alarm->memory ? Death::Cause::memory : Death::Cause::time;
      death.outcome = Outcome::failure(alarm->memory ? Kind::crash : Kind::hang, alarm->message);
      return death;
    }
    check_cancelled();
  }

  std::optional<Reply> reply = bytes ? decode_reply(*bytes) : std::nullopt;
  if (reply && !suits(*reply, request)) reply.reset();
  if (reply && !std::holds_alternative<Lost>(*reply)) {
    output_ = supervisor_->take_output();
    return std::move(*reply);
  }
  if (reply) {
    Death death = bury(std::nullopt);
    death.cause = Death::Cause::fault;
    death.outcome = std::get<Lost>(*reply).outcome;
    return death;
  }
  if (bytes || channel_.garbled()) return bury_unheard(std::nullopt, "sent a garbled message");
  if (channel_.closed() && (!is_ending(child_) || supervisor_->page().cut_off)) {
    return bury_unheard(std::nullopt, closed_descriptor);
  }
  return bury(std::nullopt);
}

// It ran on after the fault, so the page does not say when that was.
Death WorkerHandle::bury_unheard(std::optional<int> status, std::string_view what_it_did) {
  Death death = bury(status);
  death.cause = Death::Cause::fault;
  death.outcome = Outcome::failure(Kind::crash, strfmt("the process {}", what_it_did));
  death.in_backend = false;
  death.executing = death.backend_ran;
  return death;
}

int WorkerHandle::end_child() {
  alive_ = false;
  supervisor_->send({Word::end});
  while (!supervisor_->gone()) {
    if (const std::optional<Control> ended = supervisor_->listen()) return ended->value;
    check_cancelled();
  }
  return supervisor_->dismiss();
}

Death WorkerHandle::bury(std::optional<int> status) {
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
