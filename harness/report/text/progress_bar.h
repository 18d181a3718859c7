// Shows how far a run is, on a terminal.
#pragma once

#include <opcert/harness/records/options.h>

#include <chrono>
#include <optional>

namespace opcert {

// Whether the descriptor is a terminal that can redraw a line.
bool is_terminal(int file);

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
