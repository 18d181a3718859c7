#include <opcert/harness/measure/service.h>

#include <opcert/harness/device/traps.h>
#include <opcert/harness/measure/jobs.h>
#include <opcert/harness/measure/resident_case.h>
#include <opcert/harness/measure/sampler.h>
#include <opcert/harness/measure/scanner.h>
#include <opcert/harness/measure/swept_ops.h>
#include <opcert/specs/error.h>

#include <new>

namespace opcert::measure {

class Service::Impl {
 public:
  Impl(const Executor& executor, workers::StatusPage& page)
      : executor_(executor), device_(executor.backend(), page), sampler_(device_, executor) {}

  Result answer(const Job& job) {
    const detail::TrapScope traps;
    try {
      return std::visit([this](const auto& step) -> Result { return take(step); }, job);
    } catch (const detail::DeviceFault& fault) {
      throw DeviceLost(Outcome::failure(Kind::crash, fault.what()), 0, 1);
    } catch (const detail::NoRoom& error) {
      return lacks_room(job, error.what());
    } catch (const std::bad_alloc&) {
      return lacks_room(job, "the host ran out of memory");
    }
  }

 private:
  SweptOps take(const FindSweptOps& job) { return sweep::find_swept_ops(executor_, job); }
  Scanned take(const Scan& job) {
    return sweep::scan(device_, executor_.catalogue().at(job.call.op), job);
  }
  Timed take(const Mount& job) { return sampler_.mount(job); }
  Timed take(const Sample& job) { return sampler_.sample(job.calls); }
  Timed take(const Dismount& /*job*/) { return sampler_.dismount(); }

  Result lacks_room(const Job& job, const char* why) {
    device_.end_call();
    const Outcome outcome{.status = Status::not_run, .message = why};
    if (const auto* scan = std::get_if<Scan>(&job)) return Scanned{{}, scan->begin, outcome};
    if (std::holds_alternative<FindSweptOps>(job)) throw Error(why);
    return Timed{outcome};
  }

  const Executor& executor_;
  MeasureDevice device_;
  bench::Sampler sampler_;
};

Service::Service(const Executor& executor, workers::StatusPage& page)
    : impl_(std::make_unique<Impl>(executor, page)) {}
Service::~Service() = default;

Result Service::answer(const Job& job) { return impl_->answer(job); }

}  // namespace opcert::measure
