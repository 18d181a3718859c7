#include <opcert/reference/expected.h>

#include <opcert/specs/names.h>

#include <array>

namespace opcert {
namespace {

constexpr auto accuracy_names = std::to_array<std::string_view>({"strict", "fast"});

}  // namespace

std::string_view name(Accuracy accuracy) { return name_in(accuracy_names, accuracy); }

Accuracy parse_accuracy(std::string_view text) {
  return parse_name<Accuracy>("accuracy", accuracy_names, text);
}

}  // namespace opcert
