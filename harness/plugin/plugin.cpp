#include <opcert/harness/plugin/plugin.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

namespace opcert {

struct Plugin::State : std::enable_shared_from_this<State> {
  struct Entry {
    Domain domain;
    Kernel kernel;
  };

  static State& of(void* state) { return *static_cast<State*>(state); }

  static std::int32_t supports(void* state, const char* op, opcert_domain* domain) {
    const auto entry = of(state).entries.find(op);
    if (entry == of(state).entries.end()) return 0;
    // The program's header may be older than this one, and its struct shorter.
    const opcert_domain own = to_c(entry->second.domain);
    const std::uint32_t size = std::min(domain->struct_size, own.struct_size);
    std::memcpy(domain, &own, size);
    domain->struct_size = size;
    return 1;
  }

  static opcert_status run(void* state, const opcert_call* call) {
    const auto end_with = [&](opcert_status status, const char* message) {
      call->set_message(call, message);
      return status;
    };
    const State& self = of(state);
    const auto entry = self.entries.find(call->op);
    if (entry == self.entries.end()) return end_with(OPCERT_UNSUPPORTED, "there is no such kernel");
    try {
      self.around(entry->second.kernel, KernelCall(*call));
      return OPCERT_OK;
    } catch (const Refused& error) {
      return end_with(OPCERT_REFUSED, error.what());
    } catch (const Unsupported& error) {
      return end_with(OPCERT_UNSUPPORTED, error.what());
    } catch (const std::exception& error) {
      return end_with(OPCERT_FAILED, error.what());
    }
  }

  static const char* start(void* state) {
    State& self = of(state);
    try {
      Plugin plugin(self.shared_from_this());
      if (const auto once = std::exchange(self.on_start, nullptr)) once(plugin);
    } catch (const std::exception& error) {
      self.why_not = error.what();
    }
    return self.why_not ? self.why_not->c_str() : nullptr;
  }

  // Calls a function of the user's memory with the user's state.
  template <auto function, class... Arguments>
  static auto forward(void* state, Arguments... arguments) {
    return (of(state).memory.*function)(of(state).memory_state, arguments...);
  }

  template <auto function>
  void forward_if_given() {
    if (memory.*function != nullptr) forwarded_memory.*function = forward<function>;
  }

  opcert_backend table{};
  std::string name;
  std::string version;
  std::string device;
  std::map<std::string, Entry, std::less<>> entries;
  std::vector<Op> custom_ops;
  std::function<void(const Kernel&, const KernelCall&)> around =
      [](const Kernel& kernel, const KernelCall& call) { kernel(call); };
  std::function<void(Plugin&)> on_start;
  std::optional<std::string> why_not;
  opcert_memory memory{};
  opcert_memory forwarded_memory{};
  void* memory_state = nullptr;
};

Plugin::Plugin(std::string name, std::string version) : state_(std::make_shared<State>()) {
  state_->name = std::move(name);
  state_->version = std::move(version);
  state_->table = {.struct_size = sizeof(opcert_backend),
                   .interface_version = OPCERT_INTERFACE_VERSION,
                   .state = state_.get(),
                   .supports = State::supports,
                   .run = State::run,
                   .flags = OPCERT_PREALLOCATED,
                   .name = state_->name.c_str(),
                   .version = state_->version.c_str(),
                   .start = State::start};
}

Plugin& Plugin::add(std::string op, const Domain& domain, Kernel kernel) {
  if (!kernel) throw Error("the kernel of " + op + " is an empty function");
  // In C a zero means "no limit", which is the opposite.
  if (domain.dtypes.empty() || domain.forms == 0 || domain.ranks == 0) {
    throw Error("the domain of " + op + " has no dtype, no call form or no rank");
  }
  if (state_->entries.contains(op)) throw Error(op + " is added twice");
  state_->entries.emplace(std::move(op), State::Entry{domain, std::move(kernel)});
  return *this;
}

Plugin& Plugin::add(Op op, const Domain& domain, Kernel kernel) {
  // To define an op on storage dtypes is to name them.
  Domain own = domain;
  if (own.dtypes == all_dtypes) own.dtypes = all_dtypes | op.spec.domain.dtypes;
  add(op.spec.name, own, std::move(kernel));
  state_->custom_ops.push_back(std::move(op));
  return *this;
}

Plugin& Plugin::infers_results() {
  state_->table.flags &= ~static_cast<std::uint32_t>(OPCERT_PREALLOCATED);
  return *this;
}

Plugin& Plugin::device(std::string description) {
  state_->device = std::move(description);
  state_->table.device = state_->device.c_str();
  return *this;
}

Plugin& Plugin::cuda_memory() {
  state_->table.memory_kind = OPCERT_MEMORY_CUDA;
  return *this;
}

Plugin& Plugin::host_streams() {
  state_->table.flags |= OPCERT_HOST_STREAMS;
  return *this;
}

Plugin& Plugin::own_memory(const opcert_memory& memory, void* state) {
  state_->memory = memory;
  state_->memory_state = state;
  state_->forwarded_memory = {.struct_size = sizeof(opcert_memory)};
  state_->forward_if_given<&opcert_memory::allocate>();
  state_->forward_if_given<&opcert_memory::free>();
  state_->forward_if_given<&opcert_memory::write>();
  state_->forward_if_given<&opcert_memory::read>();
  state_->forward_if_given<&opcert_memory::synchronize>();
  state_->table.memory_kind = OPCERT_MEMORY_OWN;
  state_->table.memory = &state_->forwarded_memory;
  return *this;
}

Plugin& Plugin::on_start(std::function<void(Plugin&)> start) {
  state_->on_start = std::move(start);
  return *this;
}

Plugin& Plugin::around(std::function<void(const Kernel&, const KernelCall&)> wrapper) {
  state_->around = [inner = std::move(state_->around), outer = std::move(wrapper)](
                       const Kernel& kernel, const KernelCall& call) {
    outer([&](const KernelCall& same) { inner(kernel, same); }, call);
  };
  return *this;
}

const opcert_backend* Plugin::table() const { return &state_->table; }

std::span<const Op> Plugin::custom_ops() const { return state_->custom_ops; }

std::vector<std::string> Plugin::op_names() const {
  std::vector<std::string> names;
  names.reserve(state_->entries.size());
  for (const auto& entry : state_->entries) names.push_back(entry.first);
  return names;
}

}  // namespace opcert
