// The logical values of a call's inputs: dense, row-major and free of any stride.
#pragma once

#include <opcert/specs/case.h>

#include <vector>

namespace opcert {

// One input. Small tensors are held whole; large ones are generated a range at a time.
// Not safe to share between threads.
class Values {
 public:
  Values() = default;  // an absent tensor
  Values(const Dims& shape, Array elements);
  // The spec's data. Where the layout maps several indices to one address, the first one's value
  // stands for all of them.
  explicit Values(const InputSpec& spec);

  bool is_absent() const { return spec_.kind == InputSpec::Kind::absent; }
  // A plain number reads as a 0-dim tensor of bool, i64, f64 or c128.
  bool is_scalar() const { return spec_.kind == InputSpec::Kind::scalar; }
  DType dtype() const { return spec_.dtype; }
  const Dims& shape() const { return spec_.shape(); }
  std::int64_t size() const { return shape().product(); }

  // How many of its elements were drawn at random, apart from each other; the rest repeat those. 0
  // if the data has any other pattern, as it has if it is patched, broadcast or shared.
  std::int64_t random_count() const;

  Array read(std::int64_t begin, std::int64_t count) const;
  const Array& all() const;  // generates and keeps the whole tensor

 private:
  InputSpec spec_ = InputSpec::absent();
  mutable std::optional<Array> whole_;
};

// Of inputs that overlap in part, together.
inline constexpr std::int64_t most_overlapping_elements = std::int64_t{1} << 23;

// One Values per input. Inputs that overlap agree: the earlier one's values stand. Throws Error if
// custom data gives one address two values.
std::vector<Values> materialise(const Case& test);

// Changes custom data that gives one address two values so that the first one stands.
void reconcile(Case& test);

}  // namespace opcert
