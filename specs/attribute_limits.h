// The values of attributes that a backend takes: "decimals = 0; alpha = 0..1; mode = zeros | None".
#pragma once

#include <opcert/specs/attrs.h>
#include <opcert/specs/random.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

struct OpSpec;

struct AttributeLimit {
  // One value, or every number from `first` to `last`.
  struct Choice {
    Attr first;
    std::optional<double> last;
  };

  std::string name;
  std::vector<Choice> choices;

  bool admits(const Attr& value) const;  // of a list, each item
  bool implies(const AttributeLimit& other) const;
  std::string text() const;   // as it is declared
  std::string words() const;  // "alpha 0 to 1 or 2"
};

// Throws Error with the cause.
std::vector<AttributeLimit> parse_attribute_limits(std::string_view text);

// Throws Error if the op lacks one of the attributes, or cannot have one of the values.
void check_attribute_limits(std::string_view text, const OpSpec& op);

// The first attribute of the call that lies outside them, given or by default.
std::optional<std::string> attribute_outside(std::string_view text, const OpSpec& op,
                                             const Attrs& given);

// Replaces each such attribute by a value that lies inside.
void fit_attributes(std::string_view text, const OpSpec& op, Attrs& given, Random random);

// The limits of both, without those of `second` that `first` implies.
std::string both_attribute_limits(const std::string& first, std::string_view second);

}  // namespace opcert
