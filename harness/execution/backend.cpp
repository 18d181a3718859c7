#include <opcert/harness/execution/backend.h>

#include <opcert/harness/device/runtime.h>
#include <opcert/specs/strfmt.h>

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace opcert {
namespace {

// A struct that starts with its size, at this header's size.
template <class Table>
Table padded(const Table* table) {
  Table copy{};
  std::memcpy(&copy, table, std::min<std::size_t>(table->struct_size, sizeof copy));
  copy.struct_size = sizeof copy;
  return copy;
}

std::string text_or(const char* text, const char* fallback) {
  return text != nullptr ? text : fallback;
}

std::string device_name(const opcert_backend& table) {
  if (table.device != nullptr) return table.device;
  if (table.memory_kind == OPCERT_MEMORY_OWN) return "the backend's own device";
  const bool on_gpu = table.memory_kind == OPCERT_MEMORY_CUDA;
  return (on_gpu ? detail::cuda_runtime() : detail::host_runtime())->name();
}

Backend load_cuda() {
  detail::cuda_runtime();  // says why not, in a build without CUDA too
#if OPCERT_HAS_CUDA
  return Backend(cuda_builtin().backend);
#else
  return Backend(nullptr);
#endif
}

Backend load_plugin(const std::string& path) {
  const bool has_folder = path.find('/') != std::string::npos;
  if (access(path.c_str(), R_OK) != 0) {
    if (has_folder || path.ends_with(".so")) {
      throw Error(strfmt("{}: {}", path, std::strerror(errno)));
    }
    throw Error(unknown_name("backend", path, {"cuda", "host", "torch:cpu", "torch:cuda"}));
  }
  // dlopen would look for a bare name in the system's folders. The library is never closed, since
  // it may have started threads or registered kernels.
  void* library = dlopen((has_folder ? path : "./" + path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(strfmt("{} does not load: {}", path, dlerror()));
  const auto entry =
      reinterpret_cast<decltype(&opcert_backend_v1)>(dlsym(library, "opcert_backend_v1"));
  if (entry == nullptr) {
    throw Error(strfmt("{} is no opcert plug-in: it does not export opcert_backend_v1", path));
  }
  try {
    return Backend(entry());
  } catch (const NoDevice& error) {
    throw NoDevice(strfmt("{}: {}", path, error.what()));
  } catch (const Error& error) {
    throw Error(strfmt("{}: {}", path, error.what()));
  }
}

}  // namespace

Backend Backend::load(std::string_view name) {
  if (name == "host") return Backend(host_builtin().backend);
  if (name == "cuda") return load_cuda();
  if (name.empty()) {
    try {
      return load_cuda();
    } catch (const NoDevice&) {
      return load("host");
    }
  }
  if (name.starts_with("torch:") || name.starts_with("python:")) {
    throw Error(strfmt("backend {} runs only in a Python process", name));
  }
  Backend backend = load_plugin(std::string(name));
  if (backend.table_.name == nullptr) backend.info_.name = name;
  return backend;
}

Backend::Backend(const opcert_backend* table, std::shared_ptr<void> owner)
    : owner_(std::move(owner)) {
  if (table == nullptr) throw Error("the backend's table is null");
  if (table->struct_size < offsetof(opcert_backend, memory_kind)) {
    throw Error(strfmt("the backend's struct_size is {}; set it to sizeof(opcert_backend)",
                       table->struct_size));
  }
  table_ = padded(table);
  if (table_.interface_version != OPCERT_INTERFACE_VERSION) {
    throw Error(strfmt("the backend has interface version {}, and this opcert has version {}",
                       table_.interface_version, OPCERT_INTERFACE_VERSION));
  }
  if (table_.supports == nullptr || table_.run == nullptr) {
    throw Error("the backend must have both `supports` and `run`");
  }
  if (table_.start != nullptr) {
    if (const char* reason = table_.start(table_.state)) {
      throw Error(
          strfmt("backend {} cannot run here: {}", text_or(table_.name, "plug-in"), reason));
    }
    table_ = padded(table);  // it may have filled in what it found, such as the device's name
  }
  if (table_.memory_kind < OPCERT_MEMORY_HOST || table_.memory_kind > OPCERT_MEMORY_OWN) {
    throw Error(strfmt("the backend has the unknown memory_kind {}", table_.memory_kind));
  }
  if (table_.memory_kind == OPCERT_MEMORY_OWN) {
    const opcert_memory memory = table_.memory != nullptr ? padded(table_.memory) : opcert_memory{};
    if (memory.allocate == nullptr || memory.free == nullptr || memory.write == nullptr ||
        memory.read == nullptr) {
      throw Error(
          "a backend with OPCERT_MEMORY_OWN needs `memory`, with its struct_size, `allocate`, "
          "`free`, `write` and `read`");
    }
    const auto kept = std::make_shared<std::pair<opcert_memory, std::shared_ptr<void>>>(
        memory, std::move(owner_));
    table_.memory = &kept->first;
    owner_ = kept;
  }
  info_ = {.name = text_or(table_.name, "plug-in"),
           .version = text_or(table_.version, ""),
           .device = device_name(table_),
           .memory = static_cast<opcert_memory_kind>(table_.memory_kind)};
}

std::optional<Domain> Backend::domain(const std::string& op) const {
  opcert_domain domain{};
  domain.struct_size = sizeof domain;
  if (table_.supports(table_.state, op.c_str(), &domain) == 0) return std::nullopt;
  // A plug-in may have assigned the whole struct, as its own header has it.
  domain.struct_size = sizeof domain;
  try {
    return from_c(domain, op);
  } catch (const Error& error) {
    throw Error(
        strfmt("the domain that backend {} gives for {}: {}", info_.name, op, error.what()));
  }
}

}  // namespace opcert
