// The frame that the HTML pages share: one file, no script, and nothing from the network.
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/report/text/section.h>
#include <opcert/harness/support/markup.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

inline constexpr std::array<std::string_view, 2> section_ids{"sweep", "bench"};

class Page {
 public:
  Page(std::string title, const BackendInfo& backend);

  // What comes before the links to the parts.
  pugi::xml_node header() const { return header_; }
  // A part with a heading, which the links at the top lead to.
  pugi::xml_node add_part(const std::string& id, const std::string& heading);
  // Places for copy_section to fill, or with `section`, the one that it copies from.
  void add_places(const Section* section = nullptr);

  std::string text() const;

 private:
  std::string title_;
  pugi::xml_document document_;
  pugi::xml_node header_;
  pugi::xml_node links_;
  pugi::xml_node main_;
};

std::string format_section_page(const BackendInfo& backend, const Section& section);

// Copies section `id` from one page's text to another's. Does nothing unless both are pages of one
// backend.
void copy_section(std::string_view id, std::string_view from, std::string& to);

// Returns the body, for add_row. `align` has 'l' or 'r' for each column; 'l' if it is too short.
pugi::xml_node add_table(pugi::xml_node parent, const std::vector<std::string>& headings,
                         std::string_view align = "");
pugi::xml_node add_row(pugi::xml_node body, const std::vector<std::string>& cells,
                       std::string_view align = "");

std::string_view page_style();

}  // namespace opcert
