#include <opcert/harness/bench/chart.h>

#include <opcert/harness/report/html/canvas.h>

#include <algorithm>

namespace opcert::bench {
namespace {

constexpr int left = 270;
constexpr int top = 58;
constexpr int width = 480;
constexpr int bar_height = 11;
constexpr std::size_t longest_name = 38;

// A character that is cut in two shows as its bytes.
std::string row_name(const Case& test) {
  const bool fits = test.name.size() <= longest_name;
  return strfmt("{}, {}", fits ? test.name : test.name.substr(0, longest_name - 3) + "...",
                name(main_dtype(test)));
}

double fastest(const std::vector<Timings>& timings) {
  double most = 1e-6;
  const auto offer = [&](const Timing& timing) {
    if (timing.is_timed()) most = std::max(most, timing.gigabytes_per_second());
  };
  offer(timings[0].plain_copy);
  for (const Timings& side : timings) std::ranges::for_each(side.workloads, offer);
  return most;
}

}  // namespace

std::string rate_text(double value) {
  return value >= 100 ? grouped(std::llround(value)) : strfmt("{:.3g}", value);
}

std::string chart(const std::vector<Case>& workloads, const std::vector<BackendInfo>& backends,
                  const std::vector<Timings>& timings) {
  const int sides = static_cast<int>(backends.size());
  const int row_height = sides * bar_height + 6;
  const int bottom = top + row_height * static_cast<int>(workloads.size());
  measure::Canvas canvas(left + width + 60, bottom + 8, "Speed in GB/s");
  const double most = fastest(timings);
  const auto length = [&](double rate) { return width * rate / most; };

  canvas.text(left - 16, top - 8, "GB/s", "end");
  const double step = measure::tick_step(most);
  for (int tick = 0; tick * step <= most; ++tick) {
    const double x = left + length(tick * step);
    canvas.stroke(strfmt("M{:.1f} {}V{}", x, top - 4, bottom), measure::grid_ink);
    canvas.text(x, top - 8, rate_text(tick * step), "middle");
  }
  if (const Timing& copied = timings[0].plain_copy; copied.is_timed()) {
    const double x = left + length(copied.gigabytes_per_second());
    canvas.stroke(strfmt("M{:.1f} {}v8m0 14V{}", x, top - 26, bottom), "#777");
    canvas.text(x, top - 30, "a plain copy: " + rate_text(copied.gigabytes_per_second()), "end");
  }
  for (int row = 0; row < std::ssize(workloads); ++row) {
    canvas.text(left - 6, top + (row + 0.5) * row_height + 1, row_name(workloads[row]), "end");
  }
  for (int side = 0; side < sides; ++side) {
    const char* const ink = side == 0 ? measure::first_ink : measure::second_ink;
    canvas.box(8, 6 + 15 * side, 10, 10, ink);
    canvas.text(24, 15 + 15 * side, backends[side].name);
    for (int row = 0; row < std::ssize(workloads); ++row) {
      const Timing& timing = timings[side].workloads[row];
      const int y = top + row * row_height + side * bar_height;
      if (timing.is_timed()) {
        const double rate = timing.gigabytes_per_second();
        canvas.box(left, y, length(rate), bar_height - 1, ink);
        canvas.text(left + length(rate) + 4, y + 9, rate_text(rate));
      } else {
        const bool wrong = timing.state <= measure::MeasureStatus::known;
        canvas.text(left + 4, y + 9, wrong ? "wrong, so not timed" : "not timed", "start",
                    wrong ? measure::wrong_ink : "#777");
      }
    }
  }
  return canvas.svg();
}

}  // namespace opcert::bench
