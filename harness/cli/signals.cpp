#include <opcert/harness/cli/signals.h>

#include <csignal>
#include <cstdint>
#include <ctime>

namespace opcert {
namespace {

std::atomic<bool> stop_requested;
std::atomic<std::int64_t> first_request_ms;

// One interrupt often arrives twice: `timeout` signals the process and then its group.
void request_stop(int signal) {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  const std::int64_t now_ms = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (!stop_requested) {
    first_request_ms = now_ms;
    stop_requested = true;
  } else if (now_ms - first_request_ms >= 2000) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

// Workers would inherit SIG_IGN; they do not inherit a handler.
void carry_on(int /*signal*/) {}

}  // namespace

const std::atomic<bool>& catch_signals() {
  std::signal(SIGINT, request_stop);
  std::signal(SIGTERM, request_stop);
  const bool under_nohup = std::signal(SIGHUP, request_stop) == SIG_IGN;
  if (under_nohup) std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGPIPE, carry_on);
  std::signal(SIGXFSZ, carry_on);
  return stop_requested;
}

}  // namespace opcert
