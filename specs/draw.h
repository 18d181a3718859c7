// What an op's variants see while a call is drawn: the plan's choices, and ways to add arguments.
#pragma once

#include <opcert/specs/case.h>
#include <opcert/specs/domain.h>
#include <opcert/specs/random.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// The usual order of text. Names are a few letters, for which a call of memcmp is slow.
struct NameOrder {
  using is_transparent = void;
  bool operator()(std::string_view a, std::string_view b) const {
    const auto [in_a, in_b] = std::ranges::mismatch(a, b);
    return in_b != b.end() && (in_a == a.end() || std::char_traits<char>::lt(*in_a, *in_b));
  }
};

// By the names of their dims.
using Extents = std::map<std::string, std::int64_t, NameOrder>;

// A variant adds the inputs, in order, and the attributes. It says nothing of layouts, `out`
// tensors or placement, and of data only where the op needs certain values: the plan adds the rest.
class Draw {
 public:
  struct Choices {
    Dims shape;
    int axis = 0;
    bool negative_axes = false;
    DType dtype = f32;
    DType other_dtype = f32;
    int count = 1;
    CallForm call = CallForm::fresh;
    Extents extents;  // of an op with a signature, whose `shape` is that of "..."
  };

  Draw(const Choices& choices, const Domain& domain, std::uint64_t seed);

  Random& random() { return random_; }
  const Dims& shape() const { return choices_.shape; }
  int rank() const { return choices_.shape.size(); }
  int axis() const { return choices_.axis; }  // a dim of shape(); 0 for a 0-dim one
  const Extents& extents() const { return choices_.extents; }
  std::int64_t extent(const std::string& dim) const { return choices_.extents.at(dim); }
  DType dtype() const { return choices_.dtype; }
  // For inputs after the first; dtype() unless the op promotes.
  DType other_dtype() const { return choices_.other_dtype; }
  int count() const { return choices_.count; }  // of a tensor list
  CallForm call() const { return choices_.call; }

  // An axis of a tensor of that rank, counted from the front or from the back as the plan wants.
  std::int64_t spell(int axis, int rank) const;
  // An axis just outside a tensor of that rank, at either end.
  std::int64_t bad_axis(int rank);
  // axis() and up to `most - 1` other dims, spelled, in any order.
  Integers some_axes(int most = max_rank);
  // Another extent for `dim`, of about the same size and inside the domain.
  std::int64_t extent_like(int dim);
  // The nearest extent that the domain takes for the last dim of a tensor.
  std::int64_t inner_extent(std::int64_t extent) const;
  // shape() with some extents 1 and maybe without leading dims.
  Dims broadcastable();
  // A plain number of that category: mostly an everyday one, else one that types hold badly.
  Scalar number(Category kind);

  void tensor(const Dims& shape) { tensor(shape, dtype()); }
  void tensor(const Dims& shape, DType dtype);
  void tensor(const Dims& shape, DType dtype, DataSpec data);
  const std::vector<InputSpec>& inputs() const { return drawn_.inputs; }  // so far
  // Makes the latest input column-major, if the domain takes that.
  void store_by_columns();
  void scalar(Scalar value);
  void absent();
  void attr(std::string_view name, Attr value) { drawn_.attrs.set(name, std::move(value)); }
  // For an op whose result takes its shape from `out`.
  void out_shape(const Dims& shape) { out_shape_ = shape; }
  // This variant cannot be drawn for these choices; the plan tries others.
  void reject() { rejected_ = true; }

 private:
  friend class CaseSpace;

  Choices choices_;
  const Domain& domain_;
  Random random_;
  Case drawn_;
  std::vector<int> inputs_with_data_;
  std::optional<Dims> out_shape_;
  bool rejected_ = false;
};

}  // namespace opcert
