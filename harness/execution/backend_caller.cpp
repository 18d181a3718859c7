#include <opcert/harness/execution/backend_caller.h>

#include <opcert/harness/device/machine.h>
#include <opcert/harness/execution/returned.h>
#include <opcert/harness/support/float_mode.h>
#include <opcert/specs/strfmt.h>

#include <cstring>
#include <utility>

#include <unistd.h>

namespace opcert::detail {
namespace {

// A wrong request is met up to this size, so that a kernel which does not look for null goes on.
constexpr std::int64_t largest_wrong_result = 64 * mib;
// opcert's own work on more than this is kept off the backend's clock.
constexpr std::int64_t slow_bytes = 16 * mib;
constexpr std::size_t longest_message = 16 * kib;

opcert_value integer_value(opcert_value_kind kind, std::int64_t integer) {
  return {.kind = kind, .count = 1, .integer = integer, .real = static_cast<double>(integer)};
}

opcert_value to_value(const Scalar& scalar) {
  if (const auto* flag = std::get_if<bool>(&scalar)) return integer_value(OPCERT_VALUE_BOOL, *flag);
  if (const auto* integer = std::get_if<std::int64_t>(&scalar)) {
    return integer_value(OPCERT_VALUE_INTEGER, *integer);
  }
  if (const auto* number = std::get_if<std::complex<double>>(&scalar)) {
    return {.kind = OPCERT_VALUE_COMPLEX, .real = number->real(), .imaginary = number->imag()};
  }
  return {.kind = OPCERT_VALUE_REAL, .real = std::get<double>(scalar)};
}

opcert_value to_value(const Attr& attr) {
  if (const auto* flag = std::get_if<bool>(&attr)) return to_value(Scalar(*flag));
  if (const auto* integer = std::get_if<std::int64_t>(&attr)) return to_value(Scalar(*integer));
  if (const auto* real = std::get_if<double>(&attr)) return to_value(Scalar(*real));
  if (const auto* text = std::get_if<std::string>(&attr)) {
    return {.kind = OPCERT_VALUE_TEXT, .text = text->c_str()};
  }
  if (const auto* list = std::get_if<Integers>(&attr)) {
    return {.kind = OPCERT_VALUE_INTEGERS,
            .count = static_cast<std::int32_t>(list->size()),
            .integers = list->data()};
  }
  return {};
}

// Once the value is where it will stay.
void list_single_integer(opcert_value& value) {
  if (value.count == 1 && value.integers == nullptr) value.integers = &value.integer;
}

class Pause {
 public:
  Pause(const CallHooks& hooks, bool needed) : hooks_(hooks), needed_(needed) {
    if (needed_) hooks_.pause(true);
  }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() {
    if (needed_) hooks_.pause(false);
  }

 private:
  const CallHooks& hooks_;
  bool needed_;
};

}  // namespace

BackendCaller::BackendCaller(const opcert_backend& backend, const Target& target,
                             const OwnMemory* own, Workspace& workspace, CallHooks hooks)
    : backend_(backend),
      target_(target),
      own_(own),
      workspace_(workspace),
      hooks_(std::move(hooks)),
      loader_(target.runtime) {}

std::list<BlockPlan> BackendCaller::clear() {
  extra_bytes_ = 0;
  return std::exchange(extras_, {});
}

template <auto member, class... Arguments>
auto BackendCaller::callback(const opcert_call* call, Arguments... arguments) noexcept {
  BackendCaller& caller = *static_cast<BackendCaller*>(call->context);
  using Result = decltype((caller.*member)(arguments...));
  try {
    return (caller.*member)(arguments...);
  } catch (const NoRoom& error) {
    caller.record_->no_room = error.what();
  } catch (...) {
    caller.error_ = std::current_exception();
  }
  return Result();
}

const opcert_tensor* BackendCaller::add_view(int block, const Layout& layout) {
  if (views_used_ == views_.size()) views_.emplace_back();
  View& view = views_[views_used_++];
  view.layout = layout;
  view.tensor = workspace_[block].view(view.layout, target_.runtime.device());
  return &view.tensor;
}

void BackendCaller::describe_operands(opcert_call& call) {
  const PreparedCase& prepared = *record_->prepared;
  const Case& test = *prepared.test;
  views_used_ = 0;
  inputs_.clear();
  outs_.clear();
  for (int operand = 0; operand < test.operand_count(); ++operand) {
    const InputSpec& spec = test.operand(operand);
    if (!spec.is_tensor()) {
      const bool absent = spec.kind == InputSpec::Kind::absent;
      inputs_.push_back(absent ? opcert_value{} : to_value(spec.scalar));
      continue;
    }
    const opcert_tensor* tensor =
        add_view(record_->first_block + prepared.block_of[operand], spec.layout);
    const bool is_input = operand < std::ssize(test.inputs);
    if (is_input) inputs_.push_back({.kind = OPCERT_VALUE_TENSOR, .tensor = tensor});
    if (!is_input || (operand == 0 && test.call == CallForm::inplace)) outs_.push_back(*tensor);
  }
  for (opcert_value& value : inputs_) list_single_integer(value);

  const bool preallocated = (backend_.flags & OPCERT_PREALLOCATED) != 0;
  for (const PreparedCase::Slot& slot : prepared.slots) {
    record_->deliveries.push_back({.made = slot.operand >= 0 || preallocated});
    if (slot.operand < 0 && preallocated) {
      outs_.push_back(*add_view(record_->first_block + slot.block, slot.layout));
    }
  }
  call.inputs = inputs_.data();
  call.input_count = static_cast<std::int32_t>(inputs_.size());
  call.outs = outs_.data();
  call.out_count = static_cast<std::int32_t>(outs_.size());
}

void BackendCaller::describe_attrs(opcert_call& call) {
  const PreparedCase& prepared = *record_->prepared;
  attrs_.clear();
  for (const auto& [name, value] : prepared.attrs) {
    attrs_.push_back({name.c_str(), to_value(value), prepared.test->attrs.find(name) != nullptr});
  }
  for (opcert_attr& attr : attrs_) list_single_integer(attr.value);
  call.attrs = attrs_.data();
  call.attr_count = static_cast<std::int32_t>(attrs_.size());
}

void BackendCaller::call(CallRecord& record, void* stream) {
  record_ = &record;
  paused_ = false;
  const Case& test = *record.prepared->test;
  opcert_call call{.struct_size = sizeof call,
                   .form = static_cast<std::int32_t>(test.call),
                   .op = test.op.c_str(),
                   .stream = stream,
                   .seed = test.seed,
                   .request_result = callback<&BackendCaller::request_result>,
                   .return_result = callback<&BackendCaller::return_result>,
                   .scratch = callback<&BackendCaller::scratch>,
                   .set_message = callback<&BackendCaller::set_message>,
                   .note_path = callback<&BackendCaller::note_path>,
                   .pause_clock = callback<&BackendCaller::pause_clock>,
                   .context = this};
  describe_operands(call);
  describe_attrs(call);

  record.first_extra = workspace_.size();
  const pid_t process = getpid();
  try {
    std::optional<OpenMpRuntimes::Threads> threads;
    if (record.prepared->purpose == CallPurpose::checked) {
      threads.emplace(openmp_, test.threads);
      if (!openmp_.empty())
        add_note(record.notes, {NoteKind::threads, std::to_string(test.threads)});
    }
    const BackendFloatMode mode;
    // Copied as bytes, since C lets the backend return what is no value of the enum.
    const opcert_status status = backend_.run(backend_.state, &call);
    static_assert(sizeof status == sizeof record.status);
    std::memcpy(&record.status, &status, sizeof status);
  } catch (const std::exception& error) {
    record.status = OPCERT_FAILED;
    record.message = strfmt("it threw an exception: {}", error.what());
  }
  // A child that the backend forked has come back here, and must not carry on as opcert.
  if (getpid() != process) _exit(0);
  record.end_extra = workspace_.size();
  record.caught = workspace_.take_trap();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  if (record.status == OPCERT_SETUP_ERROR) {
    throw Error(strfmt("the backend cannot run {}: {}", test.op,
                       record.message.empty() ? "it gives no reason" : record.message));
  }
}

int BackendCaller::add_extra(BlockPlan plan) {
  const auto bytes = static_cast<double>(plan.bytes);
  const Pause pause(hooks_, !paused_ && plan.bytes > slow_bytes);
  target_.require(plan.wanted || target_.runtime.is_host() ? bytes : 0, bytes);
  const int block = workspace_.add(extras_.emplace_back(std::move(plan)));
  extra_bytes_ += Workspace::arena_bytes(extras_.back());
  // Finished before the backend sees it, which may use it on any stream.
  loader_.begin(Stream::service);
  loader_.poison(workspace_[block]);
  loader_.flush();
  target_.runtime.wait(Stream::service);
  workspace_.publish();
  return block;
}

void BackendCaller::reject(Kind kind, std::string message) {
  record_->bad_result = graver(record_->bad_result, Outcome::failure(kind, std::move(message)));
}

bool BackendCaller::is_owed(int index, const char* verb) {
  const std::vector<PreparedCase::Slot>& slots = record_->prepared->slots;
  if (index >= 0 && index < std::ssize(slots) && slots[index].operand < 0) return true;
  reject(Kind::wrong_shape, strfmt("{} result {}, which this call does not return", verb, index));
  return false;
}

bool BackendCaller::matches(int index, DType dtype, const Dims& shape, const char* verb) {
  const PreparedCase& prepared = *record_->prepared;
  const ResultSpec& spec = prepared.inference.results[index];
  if (dtype == spec.dtype && shape == spec.shape) return true;
  if (prepared.is_judged()) {
    reject(shape == spec.shape ? Kind::wrong_dtype : Kind::wrong_shape,
           strfmt("{} {} as {}[{}], expected {}[{}]", verb, prepared.result_name(index),
                  name(dtype), to_string(shape), name(spec.dtype), to_string(spec.shape)));
  }
  record_->deliveries[index].made = true;
  return false;
}

const opcert_tensor* BackendCaller::request_result(std::int32_t index, DLDataType type,
                                                   std::int32_t rank, const std::int64_t* shape) {
  const PreparedCase& prepared = *record_->prepared;
  const auto deny = [&](Kind kind, const std::string& why) {
    reject(kind, strfmt("the requested result {}", why));
    record_->request_denied = true;
    return nullptr;
  };
  const auto dtype_or_why = checked_dtype(type);
  if (const auto* why = std::get_if<std::string>(&dtype_or_why)) {
    return deny(Kind::wrong_dtype, *why);
  }
  const auto layout_or_why = checked_layout(rank, shape, nullptr);
  if (const auto* why = std::get_if<std::string>(&layout_or_why)) {
    return deny(Kind::wrong_shape, *why);
  }
  const DType dtype = std::get<DType>(dtype_or_why);
  const auto& layout = std::get<Layout>(layout_or_why);
  if (is_owed(index, "requested") && matches(index, dtype, layout.shape, "requested")) {
    record_->deliveries[index] = {.made = true};
    return add_view(record_->first_block + prepared.slots[index].block, layout);
  }
  const int storage =
      static_cast<int>(prepared.blocks.size()) + workspace_.size() - record_->first_extra;
  BlockPlan plan({dtype, layout.numel(), {}}, Poison(dtype, prepared.poison_seed, storage));
  if (plan.bytes > largest_wrong_result) {
    if (prepared.inference.validity == Validity::unspecified)
      throw NoRoom("the result is too large");
    record_->request_denied = true;
    return nullptr;
  }
  plan.add_view(layout);
  return add_view(add_extra(std::move(plan)), layout);
}

// The input whose storage a result lies in, or -1.
int BackendCaller::aliased_input(const opcert_tensor& result, const Layout& layout,
                                 DType dtype) const {
  if (layout.numel() == 0) return -1;
  const PreparedCase& prepared = *record_->prepared;
  const std::int64_t lowest = lowest_address(result, layout, dtype, own_ != nullptr);
  for (int input = 0; input < std::ssize(prepared.test->inputs); ++input) {
    if (prepared.block_of[input] < 0) continue;
    const Block& block = workspace_[record_->first_block + prepared.block_of[input]];
    const std::int64_t base = address_of(block.device);
    const bool shared = own_ != nullptr ? result.dl.data == block.handle.get()
                                        : lowest < base + block.plan->bytes &&
                                              lowest > base - layout.span_end() * size_of(dtype);
    if (shared) return input;
  }
  return -1;
}

// A returned result may lie in memory that opcert gave out, and so have held its poison.
Array BackendCaller::poison_at(const opcert_tensor& result, DType dtype) const {
  const auto holds = [&](int index) {
    const Block& block = workspace_[index];
    const std::uint64_t offset = reinterpret_cast<std::uintptr_t>(result.dl.data) -
                                 reinterpret_cast<std::uintptr_t>(block.device);
    return size_of(dtype) >= size_of(part_of(block.plan->dtype)) &&
           (own_ != nullptr ? result.dl.data == block.handle.get()
                            : std::cmp_less(offset, block.plan->bytes));
  };
  for (const PreparedCase::Slot& slot : record_->prepared->slots) {
    const int index = record_->first_block + slot.block;
    if (holds(index)) return workspace_[index].plan->poison.element(dtype);
  }
  for (int index = record_->first_extra; index < workspace_.size(); ++index) {
    if (holds(index)) return workspace_[index].plan->poison.element(dtype);
  }
  return {};
}

void BackendCaller::return_result(std::int32_t index, const opcert_tensor* result) {
  take_result(index, result, /*may_overlap=*/false);
}

void BackendCaller::adopt_result(int index, const opcert_tensor& result, const Array& poison) {
  const opcert_call call{.context = this};
  callback<&BackendCaller::take_result>(&call, index, &result, /*may_overlap=*/true);
  if (index < std::ssize(record_->deliveries)) record_->deliveries[index].poison = poison;
}

void BackendCaller::take_result(int index, const opcert_tensor* result, bool may_overlap) {
  hooks_.wait();  // the backend may free the memory once this returns
  if (!is_owed(index, "returned")) return;
  const PreparedCase& prepared = *record_->prepared;
  const auto refuse = [&](Kind kind, std::string_view why) {
    reject(kind, strfmt("{} {}", prepared.result_name(index), why));
  };
  if (result == nullptr) return refuse(Kind::wrong_shape, "is null");
  const auto dtype_or_why = checked_dtype(result->dl.dtype);
  if (const auto* why = std::get_if<std::string>(&dtype_or_why)) {
    return refuse(Kind::wrong_dtype, *why);
  }
  const auto layout_or_why = checked_layout(result->dl.ndim, result->dl.shape, result->dl.strides);
  if (const auto* why = std::get_if<std::string>(&layout_or_why)) {
    return refuse(Kind::wrong_shape, *why);
  }
  const DType dtype = std::get<DType>(dtype_or_why);
  const auto& layout = std::get<Layout>(layout_or_why);
  if (const int input = aliased_input(*result, layout, dtype); input >= 0) {
    refuse(Kind::result_aliases_input,
           strfmt("shares memory with {}", operand_name(prepared.op->spec, *prepared.test, input)));
    record_->bad_result.operand = input;
    return;
  }
  if (!matches(index, dtype, layout.shape, "returned")) return;
  if (!may_overlap && layout.overlaps_itself()) {
    return refuse(Kind::wrong_shape,
                  strfmt("overlaps itself, with strides ({})", to_string(layout.strides)));
  }

  CallRecord::Delivery& delivery = record_->deliveries[index];
  delivery = {};
  const std::int64_t bytes = layout.numel() * size_of(dtype);
  const Pause pause(hooks_, !paused_ && bytes > slow_bytes);
  target_.require(2 * static_cast<double>(bytes), 0);
  auto copy_or_why = copy_elements(*result, layout, dtype, target_.runtime, own_, hooks_.relay);
  if (const auto* why = std::get_if<std::string>(&copy_or_why)) {
    return refuse(Kind::wrong_shape, *why);
  }
  delivery = {true, std::get<Array>(std::move(copy_or_why)), poison_at(*result, dtype)};
}

void* BackendCaller::scratch(std::uint64_t bytes) {
  if (bytes > most_block_bytes) {
    reject(Kind::crash, strfmt("asked for {} of scratch memory", bytes_text(bytes)));
    record_->request_denied = true;
    return nullptr;
  }
  const auto elements = static_cast<std::int64_t>(bytes + 1) / 2;
  BlockPlan plan({i16, elements, {}},
                 Poison::for_scratch(workspace_.size() - record_->first_extra));
  plan.add_view(Layout::row_major({elements}));
  plan.wanted = false;
  // A bare handle has no offset, so the band before it would be the scratch memory's start.
  if (own_ != nullptr) plan.band = 0;
  if (own_ != nullptr && plan.bytes == 0) plan.bytes = least_band;
  const Block& block = workspace_[add_extra(std::move(plan))];
  return own_ != nullptr ? block.handle.get() : block.device;
}

void BackendCaller::set_message(const char* message) {
  if (message != nullptr) record_->message.assign(message, strnlen(message, longest_message));
}

void BackendCaller::note_path(const char* path) {
  if (path == nullptr) return;
  add_note(record_->notes, {NoteKind::path, path});
}

void BackendCaller::pause_clock(std::int32_t paused) {
  paused_ = paused != 0;
  hooks_.pause(paused_);
}

}  // namespace opcert::detail
