// Standard output and standard error: results, errors and the progress bar.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <chrono>
#include <optional>
#include <string_view>

namespace opcert {

// To stdout, at once. The text has to be printable already.
void print(std::string_view text);

// "opcert: MESSAGE" to stderr, made printable.
void print_error(std::string_view message);

// Whether stdout is a terminal that shows colour, and NO_COLOR is not set.
bool wants_colour();

// Keeps files that are opened later from taking the place of a closed stdout or stderr.
void reserve_standard_streams();
// Why some of what was printed is lost; empty if none is.
std::string output_problem();

// One line of stderr, redrawn. It shows nothing unless stderr is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(std::optional<double> time_limit);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void show(const Progress& progress);
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<double> time_limit_;
  bool enabled_;
  bool visible_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_;
};

}  // namespace opcert
