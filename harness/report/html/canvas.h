// An SVG document, built as a tree so that no name can become markup.
#pragma once

#include <opcert/harness/support/markup.h>
#include <opcert/specs/strfmt.h>

#include <cmath>

namespace opcert::measure {

// Of the first backend, of the second, of what is wrong, and of grid lines.
inline constexpr const char* first_ink = "#4c8bd6";
inline constexpr const char* second_ink = "#e08a1e";
inline constexpr const char* wrong_ink = "#d1242f";
inline constexpr const char* grid_ink = "#d8d8d8";

class Canvas {
 public:
  Canvas(int width, int height, std::string_view title)
      : root_(add_element(document_.root(), "svg", "",
                          {{"xmlns", "http://www.w3.org/2000/svg"},
                           {"width", std::to_string(width)},
                           {"height", std::to_string(height)},
                           {"viewBox", strfmt("0 0 {} {}", width, height)},
                           {"font-family", "sans-serif"},
                           {"font-size", "11"}})) {
    add_element(root_, "title", title);
    box(0, 0, width, height, "#fff");
  }

  void box(double x, double y, double width, double height, const char* ink) {
    fill(strfmt("M{:.1f} {:.1f}h{:.1f}v{:.1f}H{:.1f}z", x, y, width, height, x), ink);
  }
  void fill(const std::string& path, const char* ink) {
    add_element(root_, "path", "", {{"d", path}, {"fill", ink}});
  }
  void stroke(const std::string& path, const char* ink) {
    add_element(root_, "path", "", {{"d", path}, {"fill", "none"}, {"stroke", ink}});
  }
  // `anchor` is "start", "middle" or "end".
  void text(double x, double y, std::string_view words, const char* anchor = "start",
            const char* ink = "#222") {
    add_element(root_, "text", printable(words),
                {{"x", strfmt("{:.0f}", x)},
                 {"y", strfmt("{:.0f}", y)},
                 {"text-anchor", anchor},
                 {"fill", ink}});
  }

  std::string svg() const {
    return markup_text(document_, pugi::format_raw | pugi::format_no_declaration) + '\n';
  }

 private:
  pugi::xml_document document_;
  pugi::xml_node root_;
};

// 1, 2 or 5 times a power of ten, which parts [0, top] into at most five steps.
inline double tick_step(double top) {
  const double power = std::pow(10.0, std::floor(std::log10(top / 5)));
  for (const double factor : {1, 2, 5}) {
    if (5 * factor * power >= top) return factor * power;
  }
  return 10 * power;
}

}  // namespace opcert::measure
