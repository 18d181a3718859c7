// An op's calls in terms of named dims, as plain data. Plans, shrinking and diagnosis then work by
// those names. Grouped-query attention:
//
//   Signature{.dims = {{"g", DimRole::batch, 1}, {"r", DimRole::small, 1, 8},
//                      {"queries"}, {"keys", DimRole::summed, 1},
//                      {.name = "d", .role = DimRole::summed, .typical = {64, 128}}},
//             .inputs = {{"q", "..., g*r, queries, d"}, {"k", "..., g, keys, d"},
//                        {"v", "..., g, keys, d"}},
//             .results = {{"out", "..., g*r, queries, d"}}}
#pragma once

#include <opcert/specs/op_spec.h>
#include <opcert/specs/signature/expression.h>

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace opcert {

// What a kernel does along a dim, which decides the extents worth trying.
enum class DimRole : std::uint8_t {
  tiled,   // cuts it into blocks
  summed,  // that, and adds along it
  batch,   // takes each index alone
  small,   // a window, a stride or a ratio: from `least` to `most`, or else to 8
  fixed,   // takes only the `typical` extents
};

struct Dim {
  std::string name;
  DimRole role = DimRole::tiled;
  std::int64_t least = 0;
  std::int64_t most = Domain::no_limit;
  std::int64_t multiple_of = 1;
  std::vector<std::int64_t> typical;  // in models; of a small dim, the first is its plainest

  bool admits(std::int64_t extent) const;
  std::int64_t nearest(std::int64_t extent) const;  // that it admits
  // Whether plans make it long.
  bool stretches() const { return role <= DimRole::batch; }
};

// What an input's elements mean. Integers with a structure are valid by construction.
struct Contents {
  enum class Kind : std::uint8_t {
    values,
    mask,     // of bool
    indices,  // below `limit`; a block table is one of these
    lengths,  // each at most `limit`
    sizes,    // lengths that add up to `limit`
    offsets,  // rise from 0 to `limit`; the steps between them are lengths
    ends,     // offsets without their first 0
  };
  Kind kind = Kind::values;
  Expression limit;
  std::int64_t least = 0;           // of a length
  bool distinct = false;            // no index comes twice
  bool by_row = false;              // that, and `sorted`, hold only within each row
  bool sorted = false;              // the indices never fall
  std::vector<std::int64_t> extra;  // values that may stand for an index, such as -100
  std::string covers;  // an earlier input with as many lengths, which these are at least as long as
};

// The part of an input that no result depends on, and that gets NaN. Without a table, that is
// [i, ..., j, ...] for each j from lengths[i] on. With one, dim 0 counts pages and `dim` their
// slots, and it is every slot that the first lengths[i] of the pages table[i, :] do not reach.
struct Unused {
  int dim = 1;  // that of j
  std::string lengths;
  std::string table;
};

struct Operand {
  std::string name;
  Shape shape;
  std::optional<DType> dtype;  // else the call's
  double low = -8;             // the range of everyday values
  double high = 8;
  bool bounded = false;   // no value lies outside that range
  bool optional = false;  // a call may leave it out
  Contents contents;
  std::optional<Unused> unused;
  int updates = -1;  // of a result: the input that it overwrites
};

// One of: a choice, of which the first is the default; a number in a range; or what follows the
// dims, as `groups` may follow "g" and `stride` "stride_h, stride_w".
struct Attribute {
  std::string name;
  std::vector<Attr> choices;
  std::optional<std::pair<double, double>> range;
  Shape follows;  // one extent gives an integer, and more a list
};

struct Signature {
  std::vector<Dim> dims;  // a name that only shapes have is added as a tiled one
  std::vector<Operand> inputs;
  std::vector<Operand> results;
  std::vector<Attribute> attrs;
  std::vector<Expression> constraints;  // such as "n + 2*p >= k"
  std::uint32_t batch_ranks = ~0U;      // a bit for each number of dims that "..." may stand for
  // The multiplications of a call, for each index of "...". Plans keep it within a budget. By
  // default it is the product of all dims, where that is more than any operand's elements.
  Expression work;

  const Dim& dim(std::string_view name) const;  // throws Error, with the nearest name
  bool is_batched() const;
};

// The names that its expressions have, in order.
std::vector<std::string> dim_names(const Signature& signature);

// The position of the operand with that name. Throws Error, with the nearest name.
int find_operand(std::span<const Operand> operands, std::string_view what, std::string_view name);

// Gives a spec that has its own parameters, rule and variants this signature, whose inputs are
// those of the spec. It sets the spec's ranks. A variant then reads Draw::extent(), and
// Draw::shape() for
// "...", or uses the functions of drawing.h. Throws Error if the parts do not fit together.
void attach(OpSpec& spec, Signature signature);

// The spec that follows from a signature alone: its parameters, rule and variants. With
// `validated`, kernels must refuse shapes that do not fit. Throws as `attach` does.
OpSpec spec_of(std::string name, DTypeSet dtypes, Signature signature, bool validated = false);

}  // namespace opcert
