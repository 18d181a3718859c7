#include <opcert/harness/cli/terminal.h>

#include <opcert/harness/support/clock.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace opcert {
namespace {

constexpr int bar_width = 24;
constexpr std::chrono::milliseconds redraw_interval{100};

std::string_view environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

bool is_terminal(int file) { return ::isatty(file) == 1 && environment("TERM") != "dumb"; }

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// The errno of the first write to stdout that failed.
int& output_error() {
  static int error = 0;
  return error;
}

void put(std::string_view text, std::FILE* stream) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

}  // namespace

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // It gets the lowest free number. Writing to it fails, as it did while it was closed.
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

void print(std::string_view text) {
  put(text, stdout);
  if (std::ferror(stdout) != 0 && output_error() == 0) output_error() = errno;
}

std::string output_problem() {
  print("");
  // A reader such as `head` has seen all that it wants.
  if (output_error() == 0 || output_error() == EPIPE) return "";
  return "cannot write to standard output: " + std::generic_category().message(output_error());
}

void print_error(std::string_view message) {
  while (message.ends_with('\n')) message.remove_suffix(1);
  put(strfmt("opcert: {}\n", printable_lines(message)), stderr);
}

bool wants_colour() { return is_terminal(STDOUT_FILENO) && environment("NO_COLOR").empty(); }

ProgressBar::ProgressBar(std::optional<double> time_limit)
    : time_limit_(time_limit), enabled_(is_terminal(STDERR_FILENO)) {}

void ProgressBar::show(const Progress& progress) {
  if (!enabled_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + redraw_interval;
  const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();

  double share = time_limit_ ? seconds / *time_limit_ : 0;
  std::string cases = grouped(progress.done);
  if (progress.total > 0) {
    share =
        std::max(share, static_cast<double>(progress.done) / static_cast<double>(progress.total));
    cases += " / " + grouped(progress.total);
  }
  const std::string bar(static_cast<std::size_t>(std::min(share, 1.0) * bar_width), '#');
  const std::string line = strfmt("[{:{}}] {}, {} failed, {:.0f} s  {}", bar, bar_width, cases,
                                  grouped(progress.failed), seconds, printable(progress.activity));
  // A line that wraps could not be redrawn.
  put(strfmt("\r{}\x1b[K", line.substr(0, terminal_columns() - 1)), stderr);
  visible_ = true;
}

void ProgressBar::clear() {
  if (visible_) put("\r\x1b[K", stderr);
  visible_ = false;
}

}  // namespace opcert
