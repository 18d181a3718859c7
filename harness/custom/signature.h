// What a CustomOp declares, and the OpSpec that follows from it.
#pragma once

#include <opcert/specs/op_spec.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

struct OperandOptions {
  std::optional<DType> dtype;
  double low = -8;  // the range of everyday values; special ones are tried besides
  double high = 8;
  bool optional = false;  // a call may leave it out
};

namespace custom {

// The extents that one call gives to "..." and to the named dims.
struct Binding {
  std::optional<Dims> batch;
  std::map<std::string, std::int64_t, std::less<>> extents;
};

struct Pattern {
  struct Term {
    std::int64_t factor = 1;
    std::string dim;  // empty for a plain number
  };
  bool batched = false;
  std::vector<Term> terms;

  static Pattern parse(std::string_view text);
  // Whether the shape agrees with what is bound so far; binds the rest.
  bool match(const Dims& shape, Binding& binding) const;
  Dims item_shape(const Binding& binding) const;  // without "..."
  Dims shape(const Binding& binding) const;
};

struct Operand {
  std::string name;
  Pattern pattern;
  OperandOptions options;
  std::string index_limit;  // a dim, if its elements are indices
  int updates = -1;         // the input that a result overwrites
};

struct Signature {
  std::string name;
  DTypeSet dtypes;
  std::vector<Operand> inputs;
  std::vector<Operand> results;
  std::vector<std::pair<std::string, std::vector<Attr>>> attrs;
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> bounds;
  bool in_place = false;
  bool validated = false;

  bool is_pointwise() const;
  // Throws Error, without the op's name, if the parts do not fit together.
  void check() const;
};

// The position of the operand with that name. Throws Error, with the nearest name.
int find_operand(std::span<const Operand> operands, std::string_view what, std::string_view name);

OpSpec spec_of(const Signature& signature);

}  // namespace custom
}  // namespace opcert
