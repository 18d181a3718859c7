#include <opcert/harness/measure/fixture.h>

#include <algorithm>
#include <utility>

namespace opcert::measure {

using detail::Block;
using detail::CallPurpose;
using detail::Stream;
using Phase = Activity::Phase;

Station::Station(const Backend& backend, workers::StatusPage& page)
    : backend_(backend.table()),
      page_(page),
      runtime_(backend_.memory_kind == OPCERT_MEMORY_CUDA ? detail::cuda_runtime()
                                                          : detail::host_runtime()),
      own_(backend_.memory_kind == OPCERT_MEMORY_OWN ? std::make_unique<detail::OwnMemory>(backend_)
                                                     : nullptr),
      target_{*runtime_, !own_ && runtime_->has_zones(), 0},
      loader_(*runtime_) {}

Station::Berth Station::take_berth() {
  if (idle_.empty()) return {std::make_unique<detail::Workspace>(*runtime_, own_.get())};
  Berth berth = std::move(idle_.back());
  idle_.pop_back();
  return berth;
}

void Station::begin_call(std::int64_t label, std::int64_t elements) {
  page_.first = label;
  page_.count = 1;
  page_.elements = elements;
  page_.backend_ran = true;
  ++page_.call;
  page_.phase = Phase::backend;
}

void Station::wait() { own_ ? own_->synchronize() : runtime_->wait_all(); }

void Station::end_call() {
  ++page_.call;
  page_.phase = Phase::harness;
}

void Station::allow_elements(std::int64_t elements) {
  page_.most_elements = std::max(page_.most_elements.load(), elements);
}

// The call as the backend sees it. Scratch memory is given out again, so that the workspace does
// not grow and a timed call does not wait for poison.
struct Fixture::Relay {
  opcert_call call;  // first, so that its address is the relay's
  const opcert_call* inner;
  Fixture* fixture;
  mutable std::size_t requests = 0;

  static void* scratch(const opcert_call* call, std::uint64_t bytes) {
    const Relay& relay = *reinterpret_cast<const Relay*>(call);
    std::vector<Scratch>& kept = relay.fixture->scratch_;
    const std::size_t index = relay.requests++;
    if (index == kept.size()) kept.push_back({});
    if (kept[index].memory == nullptr || kept[index].bytes < bytes) {
      kept[index] = {relay.inner->scratch(relay.inner, bytes), bytes};
    }
    return kept[index].memory;
  }

  static opcert_status run(void* state, const opcert_call* call) {
    auto& fixture = *static_cast<Fixture*>(state);
    Relay relay{*call, call, &fixture};
    relay.call.scratch = scratch;
    if (fixture.trial_.purpose == CallPurpose::timed) {
      relay.call.return_result = [](const opcert_call*, std::int32_t, const opcert_tensor*) {};
    }
    const opcert_backend& backend = fixture.station_.backend_;
    return backend.run(backend.state, &relay.call);
  }
};

Fixture::Fixture(Station& station, const Op& op, Case test, Accuracy accuracy)
    : station_(station),
      test_(std::move(test)),
      trial_(test_, 0, op, accuracy),
      berth_(station.take_berth()),
      workspace_(*berth_.workspace),
      relay_(station.backend_),
      bridge_(
          relay_, station.target_, station.own_.get(), workspace_,
          {[&station] { station.wait(); },
           [&station](bool off) { station.page_.phase = off ? Phase::paused : Phase::backend; }}) {
  relay_.state = this;
  relay_.run = Relay::run;
  opcert_domain domain{.struct_size = sizeof domain};
  station.backend_.supports(station.backend_.state, test_.op.c_str(), &domain);
  trial_.prepare(station.target_, std::max(domain.alignment, op.spec.domain.alignment));
  workspace_.open_arena(trial_.arena_bytes);
  for (const detail::BlockPlan& plan : trial_.blocks) workspace_.add(plan);
  workspace_.close_arena(false);
  pin_images();
  rebuild();
}

Fixture::~Fixture() {
  workspace_.clear();
  station_.idle_.push_back(std::move(berth_));
}

// Transfers of other memory are several times slower, and do not overlap.
void Fixture::pin_images() {
  constexpr std::int64_t most_pinned = 32 * detail::mib;
  const std::int64_t bytes = workspace_.packed_bytes();
  if (bytes == 0 || bytes > most_pinned) return;
  detail::Runtime& runtime = *station_.runtime_;
  if (!berth_.pinned || berth_.pinned->size < bytes) {
    berth_.pinned = runtime.reserve(detail::round_up(bytes, runtime.granule()), true);
  }
  workspace_.move_images(berth_.pinned->image);
}

void Fixture::write_own(const Block& block) const {
  if (!block.handle) return;
  const opcert_backend& backend = station_.backend_;
  if (backend.memory->write(backend.state, block.handle.get(), block.image + block.guarded.begin,
                            block.guarded.size()) != OPCERT_OK) {
    throw detail::DeviceFault("the backend's `write` failed");
  }
}

void Fixture::rebuild() {
  detail::Loader& loader = station_.loader_;
  const int blocks = static_cast<int>(trial_.blocks.size());
  loader.begin(Stream::plain);
  for (int block = 0; block < blocks; ++block) loader.poison(workspace_[block]);
  for (int input = 0; input < std::ssize(test_.inputs); ++input) {
    if (trial_.block_of[input] < 0) continue;
    loader.write(workspace_[trial_.block_of[input]], test_.inputs[input].layout,
                 trial_.values[input]);
  }
  loader.flush();
  station_.runtime_->wait(Stream::plain);
  for (int block = 0; block < blocks; ++block) write_own(workspace_[block]);
  workspace_.publish();
}

void Fixture::poison_late(std::int64_t microseconds) {
  detail::Runtime& runtime = *station_.runtime_;
  if (runtime.is_host()) return;
  if (const char* error = runtime.builtin().delay(runtime.stream(Stream::plain), microseconds)) {
    throw detail::DeviceFault(error);
  }
  station_.loader_.begin(Stream::plain);
  for (const detail::Trial::Slot& slot : trial_.slots) {
    const bool holds_input =
        std::ranges::count(trial_.block_of.begin(),
                           trial_.block_of.begin() + std::ssize(test_.inputs), slot.block) > 0;
    if (!holds_input) station_.loader_.poison(workspace_[slot.block]);
  }
  station_.loader_.flush();
}

void Fixture::send_input() {
  const Block& input = workspace_[trial_.block_of[0]];
  const Block& result = block_of_result(0);
  station_.runtime_->upload(input.device, input.image, input.plan->bytes, Stream::plain);
  write_own(input);
  if (&result != &input) {
    station_.loader_.begin(Stream::plain);
    station_.loader_.poison(result);
    station_.loader_.flush();
    write_own(result);
  }
  station_.runtime_->wait(Stream::plain);  // the backend may launch on any stream
}

Outcome Fixture::call(CallPurpose purpose) {
  // The inputs are there already, so a host kernel has nothing to wait for.
  opcert_host_stream ready{[](opcert_host_stream*) {}, nullptr};
  const bool wants_stream = !station_.own_ && (relay_.flags & OPCERT_HOST_STREAMS) != 0;
  void* stream = station_.runtime_->stream(Stream::plain);
  if (station_.runtime_->is_host() && wants_stream) stream = &ready;

  trial_.purpose = purpose;
  attempt_ = {.trial = &trial_};
  bridge_.call(attempt_, stream);
  return answer();
}

// Only roughly what the executor would say, which runs the case again if this is a failure.
Outcome Fixture::answer() const {
  if (attempt_.bad_result.failed()) return attempt_.bad_result;
  if (!attempt_.no_room.empty()) return {.status = Status::not_run, .message = attempt_.no_room};
  const std::string why = attempt_.message.empty() ? "" : ": " + attempt_.message;
  if (attempt_.status == OPCERT_UNSUPPORTED) {
    return {.status = Status::unsupported, .message = "the backend does not support it" + why};
  }
  if (attempt_.status == OPCERT_REFUSED) {
    if (trial_.inference.validity == Validity::valid) {
      return Outcome::failure(Kind::refused_valid, "refused a valid call" + why);
    }
    return {.status = Status::unsupported, .message = "the backend refuses it, as it may" + why};
  }
  if (attempt_.status != OPCERT_OK) {
    return Outcome::failure(Kind::crash, "the backend failed" + why);
  }
  if (attempt_.caught) {
    return Outcome::failure(attempt_.caught->trap.write ? Kind::stray_write : Kind::stray_read,
                            "touched an unmapped page");
  }
  if (trial_.purpose != CallPurpose::timed &&
      !std::ranges::all_of(attempt_.deliveries, &detail::Attempt::Delivery::made)) {
    return Outcome::failure(Kind::wrong_shape, "a result was neither requested nor returned");
  }
  return {.notes = attempt_.notes};
}

void Fixture::fetch(const Block& block) {
  for (const detail::Extent& extent : block.mapped()) {
    if (block.handle) {
      station_.own_->read(block.handle.get(), block.image + extent.begin, extent.size());
    } else {
      station_.runtime_->download(block.image + extent.begin, block.device + extent.begin,
                                  extent.size(), Stream::service);
    }
  }
}

void Fixture::fetch_results() {
  for (int index = 0; index < std::ssize(trial_.slots); ++index) {
    if (!attempt_.deliveries[index].copy) fetch(block_of_result(index));
  }
}

void Fixture::fetch_all() {
  for (int block = 0; block < std::ssize(trial_.blocks); ++block) fetch(workspace_[block]);
  attempt_.end_extra = attempt_.first_extra;  // scratch memory is not fetched
}

Outcome Fixture::inspect_memory(detail::Crew* crew) {
  return detail::inspect_memory(attempt_, {workspace_.begin(), workspace_.end()}, false, crew)
      .outcome;
}

Outcome Fixture::inspect(detail::Crew* crew) {
  return detail::inspect(attempt_, {workspace_.begin(), workspace_.end()}, crew).outcome;
}

const std::byte* Fixture::dense_result() const {
  const std::optional<Array>& copy = attempt_.deliveries[0].copy;
  return copy ? copy->data() : block_of_result(0).image;
}

Array Fixture::poison(int index) const {
  if (attempt_.deliveries[index].copy) return attempt_.deliveries[index].poison;
  const int operand = trial_.slots[index].operand;
  if (operand >= 0 && operand < std::ssize(test_.inputs)) return {};
  const detail::BlockPlan& plan = *block_of_result(index).plan;
  return plan.poison.element(plan.dtype);
}

bool Fixture::has_stray_write() const {
  return !attempt_.deliveries[0].copy && block_of_result(0).damage().has_value();
}

}  // namespace opcert::measure
