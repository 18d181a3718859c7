#include <opcert/harness/report/text/progress_bar.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace opcert {
namespace {

constexpr int bar_width = 24;
constexpr std::chrono::milliseconds redraw_interval{100};

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

bool is_terminal(int file) {
  const char* kind = std::getenv("TERM");
  return ::isatty(file) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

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
  std::fputs(strfmt("\r{}\x1b[K", line.substr(0, terminal_columns() - 1)).c_str(), stderr);
  visible_ = true;
}

void ProgressBar::clear() {
  if (visible_) std::fputs("\r\x1b[K", stderr);
  visible_ = false;
}

}  // namespace opcert
