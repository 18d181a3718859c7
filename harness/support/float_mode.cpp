#include <opcert/harness/support/float_mode.h>

#include <utility>

namespace opcert::detail {
namespace {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): the mode is the thread's too
thread_local OwnFloatMode* outermost = nullptr;

}  // namespace

OwnFloatMode::OwnFloatMode() {
  if (outermost != nullptr) return;
  outermost = this;
  std::fegetenv(&outside_);
  std::fesetenv(FE_DFL_ENV);
}

OwnFloatMode::~OwnFloatMode() {
  if (outermost != this) return;
  outermost = nullptr;
  std::fesetenv(&outside_);
}

BackendFloatMode::BackendFloatMode() : suspended_(std::exchange(outermost, nullptr)) {
  if (suspended_ != nullptr) std::fesetenv(&suspended_->outside_);
}

BackendFloatMode::~BackendFloatMode() {
  if (suspended_ == nullptr) return;
  outermost = suspended_;
  std::fegetenv(&suspended_->outside_);
  std::fesetenv(FE_DFL_ENV);
}

}  // namespace opcert::detail
