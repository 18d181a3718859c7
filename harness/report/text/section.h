// Measurements for a page, as plain data: what `sweep` and `bench` add to report.html.
#pragma once

#include <string>
#include <vector>

namespace opcert {

struct Figure {
  std::string caption;
  std::string svg;  // a whole document; it is shown as an image, so nothing in it can act
};

struct Section {
  std::string id;  // "sweep" or "bench"
  std::string heading;
  std::vector<std::string> paragraphs;
  std::vector<std::vector<std::string>> table;  // the first row holds the headings
  std::string align;                            // 'l' or 'r' for each column
  std::vector<Figure> figures;
};

}  // namespace opcert
