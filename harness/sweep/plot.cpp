#include <opcert/harness/sweep/plot.h>

#include <opcert/harness/report/html/canvas.h>

#include <algorithm>

namespace opcert::sweep {
namespace {

using measure::Canvas;
using measure::Segment;

constexpr int left = 56;
constexpr int top = 44;
constexpr int width = 512;
constexpr int height = 140;
constexpr int bottom = top + height;
// Beyond this many ulp the scale turns logarithmic, or a bound's worth would not show.
constexpr double most_linear = 20;

class Axes {
 public:
  explicit Axes(std::span<const Curve> curves) : places_(curves[0].sweep->places) {
    for (const Curve& curve : curves) {
      places_ = {std::min(places_.begin, curve.sweep->places.begin),
                 std::max(places_.end, curve.sweep->places.end)};
      for (const Segment& bin : curve.sweep->bins) {
        if (std::isfinite(bin.error)) most_ = std::max(most_, bin.error);
      }
    }
    if (most_ <= most_linear) {
      const double step = measure::tick_step(most_);
      most_ = std::ceil(most_ / step) * step;
    }
  }

  const Places& places() const { return places_; }
  double x(std::int64_t place) const {
    return left +
           width * static_cast<double>(place - places_.begin) / static_cast<double>(places_.size());
  }
  double y(double error) const {
    const auto scaled = [&](double it) { return most_ <= most_linear ? it : std::log1p(it); };
    return bottom - height * scaled(std::min(error, most_)) / scaled(most_);
  }

  std::vector<double> error_ticks() const {
    std::vector<double> ticks{0};
    const bool linear = most_ <= most_linear;
    const double step = measure::tick_step(most_);
    for (int i = 1;; ++i) {
      const double tick = linear ? i * step : std::pow(10.0, i - 1);
      if (tick > most_ * 1.001) return ticks;
      if (y(ticks.back()) - y(tick) >= 14) ticks.push_back(tick);
    }
  }

 private:
  Places places_;
  double most_ = 0.5;
};

// Round values where they fit, and else evenly spaced ones.
void draw_input_ticks(Canvas& canvas, const Axes& axes, const Patterns& patterns) {
  const Places& places = axes.places();
  std::vector<double> taken;
  const auto offer = [&](std::int64_t place, double value) {
    const double x = axes.x(place);
    const auto crowds = [&](double other) { return std::abs(other - x) < 52; };
    if (place < places.begin || place >= places.end || std::ranges::any_of(taken, crowds)) return;
    taken.push_back(x);
    canvas.stroke(strfmt("M{:.1f} {}V{}", x, top, bottom + 4), measure::grid_ink);
    canvas.text(x, bottom + 16, strfmt("{:.6g}", value), "middle");
  };
  const auto offer_value = [&](double value) {
    const std::int64_t place = patterns.between(value, value).begin;
    const double there = patterns.value(place);
    if (there == value || std::abs(there / value - 1) < 0.1) offer(place, value);
  };
  offer_value(0);
  for (const int power : {0, 2, -2, 4, -4, 1, -1, 3, -3, 20, -20, 10, -10, 30, -30, 38}) {
    offer_value(std::pow(10.0, power));
    offer_value(-std::pow(10.0, power));
  }
  if (taken.size() > 2) return;
  for (int i = 0; i <= 4; ++i) {
    const std::int64_t place = places.begin + (places.size() - 1) * i / 4;
    offer(place, patterns.value(place));
  }
}

// The outline of the bins, as steps from the axis and back to it.
std::string outline(const Axes& axes, const std::vector<Segment>& bins) {
  if (bins.empty()) return "";
  std::string path = strfmt("M{:.4g} {}", axes.x(bins.front().first), bottom);
  double level = bottom;
  for (const Segment& bin : bins) {
    const double y = std::round(axes.y(bin.error));
    if (y != level) path += strfmt("H{:.4g}V{}", axes.x(bin.first), y);
    level = y;
  }
  return path + strfmt("H{:.4g}V{}", axes.x(bins.back().first + bins.back().count), bottom);
}

// Marks above the plot, wide enough for a single input to show.
std::string broken_marks(const Axes& axes, const std::vector<Segment>& bins, int y) {
  std::string path;
  for (auto bin = bins.begin(); bin != bins.end();) {
    const auto end = std::find_if(bin, bins.end(), [](const auto& it) { return it.broken == 0; });
    if (end == bin) {
      ++bin;
      continue;
    }
    const double from = axes.x(bin->first) - 1;
    const double to = axes.x((end - 1)->first + (end - 1)->count) + 1;
    path += strfmt("M{:.4g} {}H{:.4g}v4H{:.4g}z", from, y, to, from);
    bin = end;
  }
  return path;
}

}  // namespace

std::string ulp_text(double error) { return strfmt("{:.3g}", error); }

std::string plot(std::span<const Curve> curves) {
  const measure::SweptOp& swept = curves[0].sweep->swept;
  const std::string title = strfmt("{}, {}: error in ulp", label(swept), name(swept.dtype));
  Canvas canvas(left + width + 28, bottom + 38, title);
  const Axes axes(curves);
  canvas.text(8, 14, title);
  for (const double tick : axes.error_ticks()) {
    canvas.stroke(strfmt("M{} {:.1f}H{}", left - 4, axes.y(tick), left + width), measure::grid_ink);
    canvas.text(left - 7, axes.y(tick) + 4, ulp_text(tick), "end");
  }
  draw_input_ticks(canvas, axes, Patterns(swept.dtype));
  canvas.text(left + width / 2.0, bottom + 32, "input, with equal room for each bit pattern",
              "middle");

  bool any_broken = false;
  for (int side = 0; side < std::ssize(curves); ++side) {
    const Sweep& sweep = *curves[side].sweep;
    if (sweep.bins.empty()) continue;
    const char* const ink = side == 0 ? measure::first_ink : measure::second_ink;
    if (side == 0) {
      canvas.fill(outline(axes, sweep.bins), ink);
    } else {
      canvas.stroke(outline(axes, sweep.bins), ink);
    }
    canvas.text(left + width, 14 + 13 * side,
                strfmt("{}: {}", curves[side].backend, ulp_text(sweep.total.error)), "end", ink);
    if (sweep.total.broken == 0) continue;
    canvas.fill(broken_marks(axes, sweep.bins, top - 6 - 6 * side),
                side == 0 ? measure::wrong_ink : ink);
    any_broken = true;
  }
  if (any_broken) canvas.text(8, 27, "marks: the rule is broken", "start", measure::wrong_ink);
  return canvas.svg();
}

}  // namespace opcert::sweep
