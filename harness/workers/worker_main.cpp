// The loop of a worker's child: a request in, a reply out.
#include <opcert/harness/execution/plugin_loading.h>
#include <opcert/harness/measure/service.h>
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

  void serve() {
    while (const std::optional<std::string> bytes = parent_.await()) {
      std::optional<Request> request = decode_request(*bytes);
      if (!request) return;
      parent_.post(encode(reply_to(std::move(*request))));
    }
  }

 private:
  // Any other exception came out of the backend or of damaged memory, and is left to be a crash.
  Reply reply_to(Request request) {
    try {
      if (auto* setup = std::get_if<Setup>(&request)) {
        session_ = std::make_unique<Session>(*setup, load_(setup->backend), *page_);
        return session_->describe();
      }
      const detail::OwnFloatMode mode;
      if (auto* batch = std::get_if<Batch>(&request)) return session_->run(std::move(*batch));
      if (auto* check = std::get_if<Check>(&request)) return session_->check(*check);
      if (auto* prepare = std::get_if<Prepare>(&request)) return session_->prepare(*prepare);
      if (auto* share = std::get_if<Share>(&request)) return session_->share(*share);
      if (auto* step = std::get_if<Measure>(&request)) {
        if (!measures_) measures_.emplace(session_->executor(), *page_);
        return Measured{measures_->answer(step->job)};
      }
      return triage_in_worker(*session_, parent_, std::get<TriageJob>(request));
    } catch (const DeviceLost& lost) {
      return Lost{lost.outcome};
    } catch (const Error& error) {
      return Refusal{error.what()};
    }
  }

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
  _exit(0);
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
