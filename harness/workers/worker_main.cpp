// The loop of a worker's child: a request in, a reply out.
#include <opcert/harness/execution/plugin_loading.h>
#include <opcert/harness/measure/service.h>
#include <opcert/harness/process/gpus.h>
#include <opcert/harness/support/float_mode.h>
#include <opcert/harness/workers/provenance.h>
#include <opcert/harness/workers/session.h>
#include <opcert/specs/error.h>

#include <malloc.h>
#include <unistd.h>

#include <cstdio>

namespace opcert::workers {
namespace {

class Server {
 public:
  explicit Server(const std::function<LoadedBackend(const std::string&)>& load)
      : load_(load),
        parent_(Descriptor(socket_fd).moved_up()),
        page_(map_status_page(Descriptor(page_fd).get())) {}

  [[noreturn]] void serve() {
    Request request = await_request();
    while (true) request = exchange(reply_to(std::move(request)));
  }

 private:
  Request await_request() {
    const std::optional<std::string> bytes = parent_.await();
    std::optional<Request> request = bytes ? decode_request(*bytes) : std::nullopt;
    if (request) return std::move(*request);
    page_->cut_off = true;
    _exit(0);
  }

  Request exchange(const Reply& reply) {
    if (getpid() != process_) _exit(0);  // a child that the backend forked while it loaded
    parent_.post(encode(reply));
    return await_request();
  }

  Loaded load(const Setup& setup) {
    LoadedBackend backend = load_(setup.backend);
    const std::string file = backend.file;
    files_ = LoadedFiles(backend.new_files);
    session_ = std::make_unique<Session>(setup, std::move(backend), *page_);
    Loaded loaded = session_->summary();
    BackendInfo& info = loaded.summary.info;
    loaded.gpus = gpus_to_share(info.memory == OPCERT_MEMORY_CUDA);
    info.file = file;
    info.loaded_files = files_.take_new();
    add_provenance(info);
    return loaded;
  }

  // Any other exception came out of the backend or of damaged memory, and is left to be a crash.
  Reply reply_to(Request request) {
    try {
      if (const auto* setup = std::get_if<Setup>(&request)) return load(*setup);
      const detail::OwnFloatMode mode;
      if (const auto* job = std::get_if<measure::Job>(&request)) {
        if (!measures_) measures_.emplace(session_->executor(), *page_);
        return measures_->answer(*job);
      }
      if (const auto* job = std::get_if<TriageJob>(&request)) {
        return triage_in_session(*session_, *job, /*can_restart=*/true, [this](Outcome outcome) {
          return std::get<Answer>(exchange(Probed{std::move(outcome)}));
        });
      }
      Reply reply = session_->answer(std::move(request));
      if (auto* results = std::get_if<Results>(&reply)) results->files = files_.take_new();
      return reply;
    } catch (const DeviceLost& lost) {
      return Lost{lost.outcome};
    } catch (const Error& error) {
      return Refusal{error.what()};
    }
  }

  const pid_t process_ = getpid();
  LoadedFiles files_;
  const std::function<LoadedBackend(const std::string&)>& load_;
  Channel parent_;
  std::shared_ptr<StatusPage> page_;
  std::unique_ptr<Session> session_;
  std::optional<measure::Service> measures_;
};

// An exception must not unwind into the caller, which is a copy of the supervisor.
// NOLINTNEXTLINE(bugprone-exception-escape): terminating is how it becomes a finding
[[noreturn]] void live(const std::function<LoadedBackend(const std::string&)>& load) noexcept {
#ifdef M_TRIM_THRESHOLD
  // Cases take and free megabytes all the time. Handing those back costs page faults, and with
  // threads an interrupt on every core.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_TOP_PAD, 32 << 20);
#endif
  Server server(load);
  server.serve();
}

}  // namespace

void serve(const std::function<LoadedBackend(const std::string& backend)>& load) { live(load); }

}  // namespace opcert::workers

int opcert::workers::worker_main() {
  try {
    // Made once, so that no restart pays for it.
    Catalogue catalogue = Catalogue::builtin();
    if (!workers::supervise(fork)) return 0;
    workers::serve([&](const std::string& backend) {
      Backend loaded = Backend::load(backend);
      add_custom_ops_of(catalogue, backend);
      return workers::LoadedBackend{std::move(loaded), std::move(catalogue),
                                    workers::file_of_native_backend(backend)};
    });
  } catch (const Error& error) {
    std::fprintf(stderr, "opcert: %s\n", error.what());
    return 2;
  }
}
