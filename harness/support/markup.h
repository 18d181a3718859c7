// Builds XML and HTML as a tree, so that no text can become markup.
#pragma once

#include <opcert/harness/support/text.h>

#include <pugixml.hpp>

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace opcert {

using MarkupAttributes = std::initializer_list<std::pair<const char*, std::string>>;

inline pugi::xml_node add_element(pugi::xml_node parent, const char* tag,
                                  std::string_view text = "", MarkupAttributes attributes = {}) {
  pugi::xml_node node = parent.append_child(tag);
  for (const auto& [key, value] : attributes) node.append_attribute(key) = printable(value).c_str();
  if (!text.empty()) node.text() = printable_lines(text).c_str();
  return node;
}

inline void add_text(pugi::xml_node parent, std::string_view text) {
  parent.append_child(pugi::node_pcdata).set_value(printable_lines(text).c_str());
}

inline std::string markup_text(const pugi::xml_document& document, unsigned flags) {
  struct Writer : pugi::xml_writer {
    void write(const void* data, std::size_t size) override {
      text.append(static_cast<const char*>(data), size);
    }
    std::string text;
  } writer;
  document.save(writer, "  ", flags);
  return writer.text;
}

}  // namespace opcert
