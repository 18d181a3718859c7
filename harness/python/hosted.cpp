#include <opcert/harness/python/hosted.h>

#include <opcert/harness/execution/backend_caller.h>
#include <opcert/harness/python/fused_cases.h>
#include <opcert/harness/python/gradients.h>
#include <opcert/harness/python/messages.h>
#include <opcert/specs/error.h>

namespace opcert::python {
namespace {

struct Host {
  const opcert_py_backend* python;
  opcert_backend table{};
  std::string json;
};

std::int32_t supports(void* state, const char* op, opcert_domain* domain) {
  return static_cast<Host*>(state)->python->supports(op, domain);
}

opcert_status run(void* state, const opcert_call* call) {
  Host& host = *static_cast<Host*>(state);
  const detail::PreparedCase& prepared = *detail::BackendCaller::of(*call).record().prepared;
  write_call(host.json, *call, prepared);
  const std::int32_t status = host.python->run(call, host.json.c_str());
  if (status < OPCERT_OK || status > OPCERT_SETUP_ERROR) return OPCERT_FAILED;
  // Any exception refuses an invalid call: PyTorch raises NotImplementedError for a bad dtype.
  if (status == OPCERT_UNSUPPORTED && prepared.inference.validity == Validity::invalid) {
    return OPCERT_REFUSED;
  }
  return static_cast<opcert_status>(status);
}

workers::Rehearsal rehearsal_of(const opcert_py_rehearsal& table) {
  static_assert(sizeof(std::atomic<bool>) == 1);
  return {.watch_misses = [table](std::atomic<bool>& flag) { table.watch_misses(&flag); },
          .begin = table.begin,
          .end = [table] { return table.end() != 0; },
          .await_variants =
              [table](int processes, double seconds) {
                const std::int64_t* tickets = nullptr;
                const std::int64_t count = table.await_variants(processes, seconds, &tickets);
                if (count < 0 || tickets == nullptr) throw Error("cannot compile ahead");
                return std::vector(tickets, tickets + count);
              }};
}

}  // namespace

workers::LoadedBackend hosted(const opcert_py_backend* backend, Catalogue catalogue) {
  if (backend == nullptr) throw Error("the Python backend does not load");
  if (backend->error != nullptr) throw Error(backend->error);
  const auto host = std::make_shared<Host>(Host{.python = backend});
  host->table = {.struct_size = sizeof(opcert_backend),
                 .interface_version = OPCERT_INTERFACE_VERSION,
                 .state = host.get(),
                 .supports = supports,
                 .run = run,
                 .memory_kind = backend->memory_kind,
                 .memory = backend->memory,
                 .name = backend->name,
                 .version = backend->version,
                 .device = backend->device};
  if (backend->has_only_own_ops != 0) catalogue = {};
  workers::LoadedBackend loaded{Backend(&host->table, host), std::move(catalogue),
                                backend->file != nullptr ? backend->file : ""};
  for (const opcert_py_op& op : std::span(backend->ops, backend->op_count)) add_op(loaded, op);
  if (backend->gradients != nullptr) add_gradient_ops(loaded, *backend->gradients);
  if (backend->rehearsal != nullptr) loaded.rehearsal = rehearsal_of(*backend->rehearsal);
  return loaded;
}

}  // namespace opcert::python
