#include <opcert/harness/execution/executor.h>

#include <opcert/harness/device/traps.h>
#include <opcert/harness/execution/pipeline.h>
#include <opcert/harness/support/float_mode.h>

namespace opcert {

class Executor::Impl {
 public:
  Impl(const Catalogue& ops, Backend kernels, ExecutorOptions settings)
      : catalogue(ops),
        backend(std::move(kernels)),
        options(std::move(settings)),
        runner(backend, options),
        preparer(catalogue, backend, options, runner.target()) {}

  std::vector<Outcome> run(std::span<const Case> cases, detail::ThreadPool* pool) {
    const detail::TrapScope traps;
    const detail::OwnFloatMode mode;
    return detail::Pipeline(runner, preparer, cases, pool).run();
  }

  void rehearse(const Case& test) {
    for (const Case& earlier : test.before) rehearse(earlier);
    const detail::TrapScope traps;
    const detail::OwnFloatMode mode;
    preparer.learn(test);
    Outcome unused;
    if (const auto prepared = preparer.prepare(test, 0, unused)) runner.rehearse(*prepared);
  }

  const Catalogue& catalogue;
  const Backend backend;
  const ExecutorOptions options;
  detail::DeviceRunner runner;
  detail::Preparer preparer;
};

Executor::Executor(const Catalogue& catalogue, Backend backend, ExecutorOptions options)
    : impl_(std::make_unique<Impl>(catalogue, std::move(backend), std::move(options))) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

std::vector<Outcome> Executor::run(std::span<const Case> cases) {
  return impl_->run(cases, nullptr);
}
Outcome Executor::run(const Case& test) { return std::move(run({&test, 1}).front()); }
std::vector<Outcome> Executor::run(std::span<const Case> cases, detail::ThreadPool& pool) {
  return impl_->run(cases, &pool);
}

void Executor::rehearse(const Case& test) { impl_->rehearse(test); }

const Backend& Executor::backend() const { return impl_->backend; }
const Catalogue& Executor::catalogue() const { return impl_->catalogue; }
std::optional<Domain> Executor::domain(const OpSpec& op) const {
  return impl_->preparer.domain(op);
}

std::vector<std::string> Executor::checks_not_made() const {
  std::vector<std::string> checks;
  if (!impl_->runner.target().guard_pages) checks.emplace_back(name(Kind::stray_read));
  if (impl_->runner.stream_modes().empty()) checks.emplace_back(name(Kind::wrong_stream));
  return checks;
}

}  // namespace opcert
