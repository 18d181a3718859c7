#include <opcert/harness/measure/sampler.h>

#include <opcert/harness/support/clock.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace opcert::bench {
namespace {

using detail::CallPurpose;
using measure::Timed;

// The first call may compile or tune, and the rest bring a GPU's clock up.
constexpr int least_warm_ups = 2;
constexpr int most_warm_ups = 100;
constexpr double warm_up_seconds = 0.01;
constexpr double least_lead = 100e-6;
constexpr double longest_lead = 20e-3;
constexpr std::int64_t stream_delay_microseconds = 2000;

// Broadcast and sliding-window views read an address once.
std::int64_t distinct_elements(const Layout& layout) {
  std::int64_t count = 1;
  for (int dim = 0; dim < layout.rank(); ++dim) {
    if (layout.strides[dim] != 0 || layout.shape[dim] == 0) count *= layout.shape[dim];
  }
  return std::min(count, layout.span_end() - layout.span_begin());
}

std::int64_t least_bytes(const detail::PreparedCase& prepared) {
  const Case& test = *prepared.test;
  const OpSpec& op = prepared.op->spec;
  std::int64_t bytes = 0;
  std::int64_t written = 0;
  for (const detail::PreparedCase::Slot& slot : prepared.slots) {
    bytes += slot.layout.numel() * size_of(prepared.blocks[slot.block].dtype);
    written += slot.layout.numel();
  }
  // An op with indices need read no more of a table than it writes.
  const bool picks = std::ranges::count(op.params, Role::index, &Param::role) > 0;
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const InputSpec& input = test.inputs[i];
    const auto is_same = [&](const InputSpec& other) { return same_view(other, input); };
    if (!input.is_tensor() || std::any_of(test.inputs.data(), &input, is_same)) continue;
    const std::int64_t elements = distinct_elements(input.layout);
    const bool is_table = picks && param_of(op, test, i).role == Role::value;
    bytes += (is_table ? std::min(elements, written) : elements) * size_of(input.dtype);
  }
  return bytes;
}

}  // namespace

void Sampler::release() {
  resident_.reset();
  halves_.reset();
}

Outcome Sampler::queue() {
  if (resident_) return resident_->call(CallPurpose::timed);
  stopwatch_->copy(halves_->device + bytes_ / 2, halves_->device, bytes_ / 2);
  return {};
}

Outcome Sampler::build(const measure::Mount& job) {
  const Case& test = *job.test;
  const Op& op = executor_.catalogue().at(test.op);
  if (infer(op.spec, test).validity != Validity::valid) {
    return {.status = Status::unsupported, .message = "no valid call, so nothing to time"};
  }
  if (const std::optional<Domain> domain = executor_.domain(op.spec);
      job.checks && (!domain || excludes(*domain, op.spec, test))) {
    return {.status = Status::unsupported, .message = "outside the domain"};
  }
  // The rules of a plug-in's own op need not be safe on other threads.
  static const std::vector<OpSpec> builtin = builtin_specs();
  device_.use_threads(std::ranges::count(builtin, test.op, &OpSpec::name) > 0 ? job.threads : 1);
  elements_ = element_count(test);
  device_.allow_elements(elements_);
  resident_ = std::make_unique<measure::ResidentCase>(device_, op, test, job.accuracy);
  bytes_ = least_bytes(resident_->prepared());
  cleared_ = job.cleared;
  if (!job.checks) return {};
  Outcome outcome = check(CallPurpose::checked);
  if (outcome.passed() && device_.runtime().is_host()) resident_->rebuild();
  return outcome;
}

// Makes a call, and looks at all that it left. Results with the bits of right ones are right.
Outcome Sampler::check(CallPurpose purpose) {
  device_.begin_call(0, elements_);
  if (purpose == CallPurpose::rejudged) {
    resident_->poison_late(std::llround(2e6 * lead_) + stream_delay_microseconds);
  }
  Outcome outcome = resident_->call(purpose);
  device_.wait();
  if (outcome.passed()) resident_->fetch_all();
  device_.wait();
  device_.end_call();
  if (!outcome.passed()) return outcome;

  const std::uint64_t digest = resident_->digest();
  outcome = digest == cleared_ ? resident_->inspect_memory() : resident_->inspect();
  if (outcome.passed()) cleared_ = digest;
  return outcome;
}

Timed Sampler::mount(const measure::Mount& job) {
  release();
  if (!stopwatch_) stopwatch_ = make_stopwatch(device_);
  if (job.test) {
    if (Outcome outcome = build(job); !outcome.passed()) return {std::move(outcome)};
  } else {
    elements_ = bytes_ = 2 * stopwatch_->copy_bytes();
    device_.allow_elements(bytes_ / 16);
    halves_ = committed(device_.runtime(), bytes_);
    // Pages that were never written would all be one page of zeros.
    if (device_.runtime().is_host()) std::memset(halves_->device, 1, bytes_);
  }

  double spent = 0;
  // On the host a call may take seconds, and the check has warmed it already.
  const int least = device_.runtime().is_host() ? 0 : least_warm_ups;
  for (int call = 0; call < most_warm_ups && (call < least || spent < warm_up_seconds); ++call) {
    device_.begin_call(0, elements_);
    const Clock::time_point start = Clock::now();
    const Outcome outcome = queue();
    lead_ = std::min(least_lead + 3 * seconds_since(start), longest_lead);
    device_.wait();
    device_.end_call();
    if (!outcome.passed()) return {outcome};
    if (call > 0 || least == 0) spent += seconds_since(start);
  }
  return sample(1);
}

Timed Sampler::sample(std::int64_t calls) {
  Timed timed{.bytes = bytes_, .operations = resident_ ? resident_->prepared().operations() : 0};
  for (std::int64_t call = 0; call < calls && timed.outcome.passed(); ++call) {
    device_.begin_call(0, elements_);
    timed.seconds += stopwatch_->time([&] { timed.outcome = queue(); }, lead_);
    device_.end_call();
  }
  return timed;
}

// A kernel that passed its check may still go wrong once it is tuned, or has run before.
Outcome Sampler::check_again() {
  // What any timed call did to the inputs and the guard bands is still there. If one more call
  // needs no more than poison in its results, it will also be there afterwards.
  if (!resident_->late_poison_suffices()) {
    device_.begin_call(0, elements_);
    resident_->fetch_all();
    device_.wait();
    device_.end_call();
    if (Outcome damage = resident_->inspect_memory(); damage.failed()) return damage;
    resident_->rebuild();
  }
  Outcome outcome = check(CallPurpose::rejudged);
  if (!outcome.failed() || !outcome.mismatch || severity(outcome.kind) == Severity::memory)
    return outcome;
  return Outcome::failure(Kind::unstable,
                          strfmt("right before it was timed, and wrong after ({}: {})",
                                 name(outcome.kind), outcome.message));
}

Timed Sampler::dismount() {
  Timed timed;
  if (resident_) timed = {.outcome = check_again(), .cleared = cleared_};
  release();
  return timed;
}

}  // namespace opcert::bench
