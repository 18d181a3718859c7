#include <opcert/harness/report/html/page.h>

#include <opcert/harness/report/files/manifest.h>
#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/support/version.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr std::string_view page_start = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
)";

// HTML does not take <td/> for an empty element, and indenting would add spaces to the text.
constexpr unsigned html_flags =
    pugi::format_raw | pugi::format_no_declaration | pugi::format_no_empty_element_tags;

// Comments mark the places in a page. No text can pose as one, since its "<" is escaped.
void add_comment(pugi::xml_node parent, const std::string& text) {
  parent.append_child(pugi::node_comment).set_value(text.c_str());
}

// What lies between <!--NAME--> and <!--/NAME-->; its data() is null if the page lacks them.
std::string_view place_in(std::string_view page, const std::string& place) {
  const std::string open = strfmt("<!--{}-->", place);
  const std::size_t begin = page.find(open);
  const std::size_t end = page.find(strfmt("<!--/{}-->", place), begin);
  if (end == std::string_view::npos) return {};
  return page.substr(begin + open.size(), end - begin - open.size());
}

std::string data_url(std::string_view svg) {
  std::string url = "data:image/svg+xml,";
  for (const char c : svg) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte > '~' || std::string_view("%#?&\"<>").find(c) != std::string::npos) {
      url += strfmt("%{:02X}", byte);
    } else {
      url += c;
    }
  }
  return url;
}

void add_cells(pugi::xml_node row, const char* tag, const std::vector<std::string>& cells,
               std::string_view align) {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    pugi::xml_node cell = add_element(row, tag, cells[i]);
    if (i < align.size() && align[i] == 'r') cell.append_attribute("class") = "number";
  }
}

void fill_section(pugi::xml_node part, const Section& section) {
  for (const std::string& paragraph : section.paragraphs) add_element(part, "p", paragraph);
  if (!section.table.empty()) {
    const pugi::xml_node table = add_table(part, section.table.front(), section.align);
    for (std::size_t i = 1; i < section.table.size(); ++i) {
      add_row(table, section.table[i], section.align);
    }
  }
  const pugi::xml_node figures = add_element(part, "div", "", {{"class", "figures"}});
  for (const Figure& figure : section.figures) {
    const pugi::xml_node node = add_element(figures, "figure");
    add_element(node, "img", "", {{"alt", figure.caption}, {"src", data_url(figure.svg)}});
    add_element(node, "figcaption", figure.caption);
  }
}

}  // namespace

Page::Page(std::string title, const BackendInfo& backend) : title_(std::move(title)) {
  const pugi::xml_node body = add_element(document_.root(), "body");
  add_comment(body, "backend");
  add_comment(body, strfmt("{:016x}", content_digest(describe(backend) + backend.sha256)));
  add_comment(body, "/backend");
  header_ = add_element(body, "header");
  links_ = add_element(body, "nav", "", {{"aria-label", "Parts of this page"}});
  main_ = add_element(body, "main");
}

pugi::xml_node Page::add_part(const std::string& id, const std::string& heading) {
  add_element(links_, "a", heading, {{"href", "#" + id}});
  const pugi::xml_node part = add_element(main_, "section", "", {{"id", id}});
  add_element(part, "h2", heading);
  return part;
}

void Page::add_places(const Section* section) {
  for (const std::string_view id : section_ids) {
    add_comment(links_, strfmt("{} link", id));
    add_comment(main_, std::string(id));
    if (section != nullptr && section->id == id) {
      fill_section(add_part(section->id, section->heading), *section);
    }
    add_comment(links_, strfmt("/{} link", id));
    add_comment(main_, strfmt("/{}", id));
  }
}

std::string Page::text() const {
  pugi::xml_document title;
  add_element(title.root(), "title", title_);
  std::string body = markup_text(document_, html_flags);
  // Nor does HTML take an end tag for an element that has no content.
  constexpr std::string_view end_tag = "</img>";
  for (std::size_t at = 0; (at = body.find(end_tag, at)) != std::string::npos;) {
    body.replace(at, end_tag.size(), end_tag.size(), ' ');
  }
  return strfmt("{}{}\n<style>{}</style>\n</head>\n{}\n</html>\n", page_start,
                markup_text(title, html_flags), page_style(), body);
}

std::string format_section_page(const BackendInfo& backend, const Section& section) {
  Page page(strfmt("opcert {}: {}", section.id, describe(backend)), backend);
  add_element(page.header(), "p", strfmt("opcert {}", version()), {{"class", "brand"}});
  add_element(page.header(), "h1", describe(backend));
  page.add_places(&section);
  return page.text();
}

void copy_section(std::string_view id, std::string_view from, std::string& to) {
  const std::string_view backend = place_in(from, "backend");
  if (backend.empty() || backend != place_in(to, "backend")) return;
  for (const std::string& place : {strfmt("{} link", id), std::string(id)}) {
    const std::string_view old = place_in(to, place);
    if (old.data() == nullptr) return;
    to.replace(old.data() - to.data(), old.size(), place_in(from, place));
  }
}

pugi::xml_node add_table(pugi::xml_node parent, const std::vector<std::string>& headings,
                         std::string_view align) {
  const pugi::xml_node table =
      add_element(add_element(parent, "div", "", {{"class", "scroll"}}), "table");
  add_cells(add_element(add_element(table, "thead"), "tr"), "th", headings, align);
  return add_element(table, "tbody");
}

pugi::xml_node add_row(pugi::xml_node body, const std::vector<std::string>& cells,
                       std::string_view align) {
  const pugi::xml_node row = add_element(body, "tr");
  add_cells(row, "td", cells, align);
  return row;
}

}  // namespace opcert
