// Arithmetic on named extents, as text: the dims of a shape, and constraints between dims.
#pragma once

#include <opcert/specs/draw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// Whole numbers and names, with + - * / % and brackets; ceil(a/b), min(a, b) and max(a, b); the
// comparisons, `and`, `or` and `not`, which give 0 or 1. Division rounds down, and may be written
// //.
// A name with other characters stands between backticks.
class Expression {
 public:
  Expression() = default;  // has no value
  // These throw Error, with the place, for text that is no expression.
  // NOLINTBEGIN(*-explicit-*): declarations give them as text
  Expression(std::string_view text);
  Expression(const std::string& text) : Expression(std::string_view(text)) {}
  Expression(const char* text) : Expression(std::string_view(text)) {}
  // NOLINTEND(*-explicit-*)

  bool empty() const { return steps_.empty(); }
  const std::string& text() const { return text_; }
  const std::vector<std::string>& names() const { return names_; }
  bool is_name() const { return steps_.size() == 1 && names_.size() == 1; }
  bool mentions(std::string_view name) const;

  // Nothing if a name has no extent, if a divisor is not positive, or on an overflow.
  std::optional<std::int64_t> value(const Extents& extents) const;

  // The least extent of `name`, from `least` on, at which the value reaches `wanted` or passes it.
  // The value must rise or fall with it.
  std::optional<std::int64_t> solve(const std::string& name, std::int64_t least,
                                    std::int64_t wanted, Extents extents) const;

 private:
  class Parser;
  enum class Operation : std::uint8_t;
  struct Step {
    Operation operation;
    std::int64_t number;  // or the index of a name
  };

  std::string text_;
  std::vector<std::string> names_;
  std::vector<Step> steps_;  // in postfix order
};

// A list of expressions, such as "tokens, g*r, d". A leading "..." stands for any number of further
// dims, the same wherever it appears. A "?" after a dim, or after "...", lets a tensor broadcast
// there: it may have extent 1, or lack the dim if it lacks all before it.
struct Shape {
  struct Extent {
    Expression size;
    bool broadcasts = false;
  };

  Shape() = default;                                                 // that of a 0-dim tensor
  Shape(std::string_view text);                                      // NOLINT(*-explicit-*)
  Shape(const std::string& text) : Shape(std::string_view(text)) {}  // NOLINT(*-explicit-*)
  Shape(const char* text) : Shape(std::string_view(text)) {}         // NOLINT(*-explicit-*)

  int named_rank() const { return static_cast<int>(extents.size()); }
  bool may_broadcast() const;

  bool batched = false;
  bool batch_broadcasts = false;
  std::vector<Extent> extents;
};

}  // namespace opcert
