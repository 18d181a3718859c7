#include <opcert/harness/bench/timer.h>

#include <opcert/harness/process/spawn.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <sstream>

namespace opcert::bench {
namespace {

constexpr std::string_view program_name = "opcert-bench";

// It outlives Ctrl-C, and so can still report what was measured.
pid_t start_server(const std::string& program, int socket, int errors) {
  workers::Launch launch{{program, "serve"}, workers::own_environment()};
  // Google Benchmark takes options from the environment, where they would be meant for others.
  std::erase_if(launch.environment,
                [](const auto& entry) { return entry.starts_with("BENCHMARK_"); });
  return workers::spawn(std::move(launch),
                        {{STDIN_FILENO, socket}, {STDOUT_FILENO, socket}, {STDERR_FILENO, errors}});
}

}  // namespace

Timer::Timer() {
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename(program_name);
  if (std::error_code ignored; !std::filesystem::exists(program, ignored)) {
    throw Error(strfmt(
        "bench needs the program {}, which is not there. It is built and installed with opcert "
        "where Google Benchmark is found (on Debian: libbenchmark-dev)",
        program.string()));
  }
  auto [ours, theirs] = workers::socket_pair(SOCK_STREAM);
  socket_ = std::move(ours);
  errors_ = workers::Descriptor(workers::checked(memfd_create("opcert-bench", MFD_CLOEXEC),
                                                 "make a file in memory"))
                .moved_up();
  pid_ = start_server(program.string(), std::move(theirs).moved_up().get(), errors_.get());
  try {
    next_line();
  } catch (const Error&) {
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
    throw;
  }
}

Timer::~Timer() {
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

// If the program is gone, the next read says so.
void Timer::send(const std::string& line) {
  const std::string text = line + '\n';
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t sent =
        TEMP_FAILURE_RETRY(::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return;
    rest.remove_prefix(sent);
  }
}

bool Timer::receive() {
  std::array<char, 4096> buffer{};
  const ssize_t count = TEMP_FAILURE_RETRY(read(socket_.get(), buffer.data(), buffer.size()));
  if (count > 0) received_.append(buffer.data(), count);
  return count > 0;
}

std::string Timer::next_line() {
  while (received_.find('\n') == std::string::npos) {
    if (receive()) continue;
    std::string printed(2048, '\0');
    printed.resize(std::max<ssize_t>(pread(errors_.get(), printed.data(), printed.size(), 0), 0));
    throw Error(strfmt("{}, which needs the Google Benchmark library, ended early{}{}",
                       program_name, printed.empty() ? "" : ": ", printed));
  }
  std::string line = received_.substr(0, received_.find('\n'));
  received_.erase(0, line.size() + 1);
  return line;
}

Timer::Statistics Timer::run(const std::string& name, int repetitions, std::int64_t bytes,
                             const std::function<double()>& time_call) {
  send(strfmt("run {} {} {}", repetitions, bytes, printable(name)));
  std::string line;
  while ((line = next_line()) == "time") send(strfmt("{}", time_call()));
  Statistics statistics;
  std::string word;
  if (!(std::istringstream(line) >> word >> statistics.median >> statistics.deviation)) {
    throw Error(strfmt("{} belongs to another version of opcert", program_name));
  }
  return statistics;
}

std::string Timer::report() {
  shutdown(socket_.get(), SHUT_WR);
  while (receive()) {
  }
  // A run that was cut off has its last line before it.
  return received_.substr(std::min(received_.find('{'), received_.size()));
}

}  // namespace opcert::bench
