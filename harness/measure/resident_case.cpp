#include <opcert/harness/measure/resident_case.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace opcert::measure {

using detail::Block;
using detail::CallPurpose;
using detail::Stream;
using Phase = Activity::Phase;

MeasureDevice::MeasureDevice(const Backend& backend, workers::StatusPage& page)
    : context_(backend.table(), 0), page_(page) {}

MeasureDevice::CaseMemory MeasureDevice::take_memory() {
  if (idle_.empty())
    return {std::make_unique<detail::Workspace>(*context_.runtime, context_.own.get())};
  CaseMemory case_memory = std::move(idle_.back());
  idle_.pop_back();
  return case_memory;
}

void MeasureDevice::begin_call(std::int64_t label, std::int64_t elements) {
  page_.first = label;
  page_.count = 1;
  page_.elements = elements;
  page_.backend_ran = true;
  ++page_.call;
  page_.phase = Phase::backend;
}

void MeasureDevice::end_call() {
  ++page_.call;
  page_.phase = Phase::harness;
}

void MeasureDevice::allow_elements(std::int64_t elements) {
  page_.most_elements = std::max(page_.most_elements.load(), elements);
}

void MeasureDevice::use_threads(int threads) {
  if (pool_ && pool_->threads() == threads) return;
  pool_ = std::make_unique<detail::ThreadPool>(threads);
  context_.loader.use(pool_.get());
  relay_.pool = pool_.get();
  if (relay_room_ || threads == 1 || context_.runtime->is_host()) return;
  relay_room_ = context_.runtime->reserve(relay_.bytes, true);
  relay_.room = relay_room_->image;
}

// The call as the backend sees it. Scratch memory is given out again, so that the workspace does
// not grow and a timed call does not wait for poison.
struct ResidentCase::Relay {
  opcert_call call;  // first, so that its address is the relay's
  const opcert_call* inner;
  ResidentCase* resident;
  mutable std::size_t requests = 0;

  static void* scratch(const opcert_call* call, std::uint64_t bytes) {
    const Relay& relay = *reinterpret_cast<const Relay*>(call);
    std::vector<Scratch>& kept = relay.resident->scratch_;
    const std::size_t index = relay.requests++;
    if (index == kept.size()) kept.push_back({});
    if (kept[index].memory == nullptr || kept[index].bytes < bytes) {
      kept[index] = {relay.inner->scratch(relay.inner, bytes), bytes};
    }
    return kept[index].memory;
  }

  static opcert_status run(void* state, const opcert_call* call) {
    auto& resident = *static_cast<ResidentCase*>(state);
    Relay relay{*call, call, &resident};
    relay.call.scratch = scratch;
    if (resident.prepared_.purpose == CallPurpose::timed) {
      relay.call.return_result = [](const opcert_call*, std::int32_t, const opcert_tensor*) {};
    }
    const opcert_backend& backend = resident.device_.context_.backend;
    return backend.run(backend.state, &relay.call);
  }
};

ResidentCase::ResidentCase(MeasureDevice& measure_device, const Op& op, Case test,
                           Accuracy accuracy)
    : device_(measure_device),
      test_(std::move(test)),
      prepared_(test_, 0, op, accuracy),
      memory_(measure_device.take_memory()),
      workspace_(*memory_.workspace),
      relay_(measure_device.context_.backend),
      caller_(relay_, measure_device.context_.target, measure_device.context_.own.get(), workspace_,
              {[&measure_device] { measure_device.wait(); },
               [&measure_device](bool off) {
                 measure_device.page_.phase = off ? Phase::paused : Phase::backend;
               },
               measure_device.relay_}) {
  relay_.state = this;
  relay_.run = Relay::run;
  opcert_domain domain{.struct_size = sizeof domain};
  measure_device.context_.backend.supports(measure_device.context_.backend.state, test_.op.c_str(),
                                           &domain);
  const Domain declared = intersect(from_c(domain, test_.op), op.spec.domain);
  prepared_.own_accuracy = declared.own_accuracy();
  prepared_.prepare(measure_device.context_.target, declared.first_element_alignment());
  workspace_.open_arena(prepared_.arena_bytes);
  for (const detail::BlockPlan& plan : prepared_.blocks) workspace_.add(plan);
  workspace_.close_arena(false);
  pin_images();
  rebuild();
}

ResidentCase::~ResidentCase() {
  workspace_.clear();
  device_.idle_.push_back(std::move(memory_));
}

// Transfers of other memory are several times slower, and do not overlap.
void ResidentCase::pin_images() {
  constexpr std::int64_t most_pinned = 32 * detail::mib;
  const std::int64_t bytes = workspace_.packed_bytes();
  if (bytes == 0 || bytes > most_pinned) return;
  detail::Runtime& runtime = *device_.context_.runtime;
  if (!memory_.pinned || memory_.pinned->size < bytes) {
    memory_.pinned = runtime.reserve(detail::round_up(bytes, runtime.granule()), true);
  }
  workspace_.move_images(memory_.pinned->image);
}

void ResidentCase::write_own(const Block& block) const {
  if (!block.handle) return;
  const opcert_backend& backend = device_.context_.backend;
  if (backend.memory->write(backend.state, block.handle.get(), block.image + block.guarded.begin,
                            block.guarded.size()) != OPCERT_OK) {
    throw detail::DeviceFault("the backend's `write` failed");
  }
}

void ResidentCase::rebuild() {
  detail::Loader& loader = device_.context_.loader;
  const int blocks = static_cast<int>(prepared_.blocks.size());
  loader.begin(Stream::plain);
  for (int block = 0; block < blocks; ++block) loader.poison(workspace_[block]);
  for (int input = 0; input < std::ssize(test_.inputs); ++input) {
    if (prepared_.block_of[input] < 0) continue;
    loader.write(workspace_[prepared_.block_of[input]], test_.inputs[input].layout,
                 prepared_.values[input]);
  }
  loader.flush();
  device_.context_.runtime->wait(Stream::plain);
  for (int block = 0; block < blocks; ++block) write_own(workspace_[block]);
  workspace_.publish();
}

bool ResidentCase::holds_input(int block) const {
  const auto first = prepared_.block_of.begin();
  return std::count(first, first + std::ssize(test_.inputs), block) > 0;
}

bool ResidentCase::late_poison_suffices() const {
  return !device_.context_.runtime->is_host() &&
         std::ranges::all_of(prepared_.slots, [&](const detail::PreparedCase::Slot& slot) {
           const Block& block = workspace_[slot.block];
           return block.plan->solid && block.pieces.empty() && !holds_input(slot.block);
         });
}

void ResidentCase::poison_late(std::int64_t microseconds) {
  detail::Runtime& runtime = *device_.context_.runtime;
  if (runtime.is_host()) return;
  if (const char* error = runtime.builtin().delay(runtime.stream(Stream::plain), microseconds)) {
    throw detail::DeviceFault(error);
  }
  device_.context_.loader.begin(Stream::plain);
  for (const detail::PreparedCase::Slot& slot : prepared_.slots) {
    if (holds_input(slot.block)) continue;
    Block block = workspace_[slot.block];
    if (block.plan->solid && block.pieces.empty()) block.guarded = block.plan->hull;
    device_.context_.loader.poison(block);
  }
  device_.context_.loader.flush();
}

void ResidentCase::send_input() {
  const Block& input = workspace_[prepared_.block_of[0]];
  const Block& result = block_of_result(0);
  device_.context_.runtime->upload(input.device, input.image, input.plan->bytes, Stream::plain);
  write_own(input);
  if (&result != &input) {
    device_.context_.loader.begin(Stream::plain);
    device_.context_.loader.poison(result);
    device_.context_.loader.flush();
    write_own(result);
  }
  device_.context_.runtime->wait(Stream::plain);  // the backend may launch on any stream
}

Outcome ResidentCase::call(CallPurpose purpose) {
  // The inputs are there already, so a host kernel has nothing to wait for.
  opcert_host_stream ready{[](opcert_host_stream*) {}, nullptr};
  const bool wants_stream = !device_.context_.own && (relay_.flags & OPCERT_HOST_STREAMS) != 0;
  void* stream = device_.context_.runtime->stream(Stream::plain);
  if (device_.context_.runtime->is_host() && wants_stream) stream = &ready;

  prepared_.purpose = purpose;
  record_ = {.prepared = &prepared_};
  caller_.call(record_, stream);
  return answer();
}

Outcome ResidentCase::answer() const {
  if (record_.caught) {
    return Outcome::failure(record_.caught->trap.write ? Kind::stray_write : Kind::stray_read,
                            "touched an unmapped page");
  }
  Outcome outcome = detail::judge_status(record_);
  if (outcome.passed() && record_.status != OPCERT_OK) {
    return {.status = Status::unsupported, .message = "the backend refuses it, as it may"};
  }
  outcome.notes = record_.notes;
  return outcome;
}

void ResidentCase::fetch(const Block& block, bool with_elements) {
  const detail::Extent& hull = block.plan->hull;
  const std::array<detail::Extent, 2> bands{
      {{block.guarded.begin, hull.begin}, {hull.end, block.guarded.end}}};
  const bool whole = with_elements || !block.plan->solid || block.handle || !block.pieces.empty();
  for (const detail::Extent& extent : whole ? block.mapped() : bands) {
    if (block.handle) {
      device_.context_.own->read(block.handle.get(), block.image + extent.begin, extent.size());
    } else {
      device_.relay_.download(*device_.context_.runtime, block.image + extent.begin,
                              block.device + extent.begin, extent.size(), Stream::service);
    }
  }
}

void ResidentCase::fetch_results() {
  for (int index = 0; index < std::ssize(prepared_.slots); ++index) {
    if (!record_.deliveries[index].copy) fetch(block_of_result(index));
  }
}

void ResidentCase::fetch_all() {
  std::vector<bool> unused(prepared_.blocks.size());
  for (int index = 0; index < std::ssize(prepared_.slots); ++index) {
    unused[prepared_.slots[index].block] = record_.deliveries[index].copy.has_value();
  }
  for (int block = 0; block < std::ssize(unused); ++block) fetch(workspace_[block], !unused[block]);
  for (int block = record_.first_extra; block < record_.end_extra; ++block) {
    fetch(workspace_[block], workspace_[block].plan->wanted);
  }
}

Outcome ResidentCase::inspect_memory() {
  return detail::inspect_memory(record_, {workspace_.begin(), workspace_.end()}, false,
                                device_.pool_.get())
      .outcome;
}

Outcome ResidentCase::inspect() {
  return detail::inspect(record_, {workspace_.begin(), workspace_.end()}, device_.pool_.get())
      .outcome;
}

std::uint64_t ResidentCase::digest() const {
  constexpr std::int64_t piece = 1 << 16;
  const auto hash = [](const void* data, std::size_t bytes) {
    return std::hash<std::string_view>{}({static_cast<const char*>(data), bytes});
  };
  const OwnAccuracy& own = prepared_.own_accuracy;
  std::vector<std::uint64_t> parts{
      static_cast<std::uint64_t>(prepared_.accuracy), static_cast<std::uint64_t>(own.ulps),
      std::bit_cast<std::uint64_t>(own.absolute), own.flushes ? 1U : 0U};
  for (int index = 0; index < std::ssize(prepared_.slots); ++index) {
    const Layout& layout = prepared_.slots[index].layout;
    const std::optional<Array>& copy = record_.deliveries[index].copy;
    const std::size_t first = parts.size();
    parts.resize(first + (layout.numel() + piece - 1) / piece);
    detail::for_each_piece(device_.pool_.get(), layout.numel(), piece, layout.numel() / 8,
                           [&](std::int64_t begin, std::int64_t count) {
                             const Array got =
                                 copy ? copy->slice(begin, count)
                                      : block_of_result(index).gather(layout, begin, count);
                             parts[first + begin / piece] = hash(got.data(), got.size_bytes());
                           });
  }
  return hash(parts.data(), parts.size() * sizeof parts[0]);
}

const std::byte* ResidentCase::dense_result() const {
  const std::optional<Array>& copy = record_.deliveries[0].copy;
  return copy ? copy->data() : block_of_result(0).image;
}

Array ResidentCase::poison(int index) const {
  if (record_.deliveries[index].copy) return record_.deliveries[index].poison;
  const int operand = prepared_.slots[index].operand;
  if (operand >= 0 && operand < std::ssize(test_.inputs)) return {};
  const detail::BlockPlan& plan = *block_of_result(index).plan;
  return plan.poison.element(plan.dtype);
}

bool ResidentCase::has_stray_write() const {
  return !record_.deliveries[0].copy && block_of_result(0).damage().has_value();
}

}  // namespace opcert::measure
