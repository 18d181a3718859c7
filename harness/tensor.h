// Guarded, strided device tensors in one line, and the check of one against an op's reference.
#pragma once

#include <opcert/backend.h>
#include <opcert/harness/judge/outcome.h>
#include <opcert/harness/memory/device.h>
#include <opcert/harness/tensor/packing.h>
#include <opcert/harness/tensor/quantisation.h>
#include <opcert/reference/expected.h>
#include <opcert/specs/values.h>

#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace opcert {

struct Op;

// A view of a storage of its own, which lies between guard bands and has poison in its gaps. Copies
// share the memory. Functions that look at it first wait for the device, and throw Error if a
// kernel has faulted.
//
// The dtype, shape and values of a tiled or quantised tensor are the logical ones. Its layout, view
// and data are those of `stored()`.
class Tensor {
 public:
  const Device& device() const;
  const InputSpec& spec() const;
  DType dtype() const { return spec().dtype; }
  const Layout& layout() const;
  const Dims& shape() const { return spec().shape(); }
  const Dims& strides() const { return layout().strides; }
  std::int64_t numel() const { return shape().product(); }

  // The same memory as a plain tensor: of codes, with a dim for each level of blocks.
  Tensor stored() const { return Tensor(state_); }
  // Row-major, with an element for each block. These two throw Error if it has none.
  const Tensor& scales() const;
  const Tensor& zero_points() const;

  // Valid as long as any copy of the tensor is.
  const opcert_tensor& view() const;
  // Element [0, ..., 0], in the device's memory.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(opcert_data(&view()));
  }

  // The elements as they are now, in row-major order. Quantised ones are rounded to the dtype.
  Array read() const;
  // One number an element: quantised ones as f64, and packed ones lane by lane.
  Array numbers() const;
  std::vector<double> to_doubles() const;  // two for each packed element

  // Passed, or failed as stray_write if anything but its elements and the padding of its tiles
  // was written. Failed as wrong_value if that padding does not hold what `padding` asked for.
  Outcome check_guards(std::string_view name = "the tensor") const;
  // Passed, or failed as input_modified if it no longer holds the data that it was built with.
  Outcome check_unchanged(std::string_view name = "the tensor") const;

  bool operator==(const Tensor&) const = default;  // the very same tensor

 private:
  friend class TensorBuilder;
  friend class TensorCheck;
  friend class ValueCheck;
  struct State;
  struct Form;
  explicit Tensor(std::shared_ptr<State> state) : state_(std::move(state)) {}
  // One element: what its memory was filled with. Empty if it was built with data, or is quantised.
  Array poison() const;

  std::shared_ptr<State> state_;
  std::shared_ptr<const Form> form_;  // null for a plain tensor
};

// Starts as row-major f32, and an input with values that differ from their neighbours. Functions
// throw Error for what cannot be, such as a dim out of range or a wrong count of values.
class TensorBuilder {
 public:
  TensorBuilder& dtype(DType type);

  // Tiles over the last dims. A second call cuts those into smaller ones. [M,N] in tiles of {16,32}
  // is stored as [M/16,N/32,16,32], rounded up.
  TensorBuilder& tiled(const Dims& tile);
  // Makes `size` elements of that dim the innermost, as oneDNN's formats do: nChw8c is blocked(1,
  // 8), and OIhw8i16o2i is blocked(1, 8).blocked(0, 16).blocked(1, 2).
  TensorBuilder& blocked(int dim, std::int64_t size);
  // What an input holds where its tiles reach past its shape, and what an output must. Without this
  // it is poison, which a kernel may overwrite in an output.
  TensorBuilder& padding(const Scalar& value);
  // The data, of the dtype, is stored as codes. Packed ones are paired along the last stored dim.
  TensorBuilder& quantised(const Quantisation& scheme);

  // Layout recipes, as in Layout; they apply in order. A negative dim counts from the end. They
  // come after the four above, and apply to the stored dims.
  TensorBuilder& column_major();
  TensorBuilder& channels_last();
  TensorBuilder& permuted(const Dims& order);
  TensorBuilder& strides(const Dims& steps);
  TensorBuilder& stepped(int dim, std::int64_t step);
  TensorBuilder& padded(int dim, std::int64_t extra);
  TensorBuilder& offset(std::int64_t elements);
  TensorBuilder& broadcast(int dim);
  TensorBuilder& flipped(int dim);
  TensorBuilder& windowed(int dim, int along);
  TensorBuilder& unit_dim_strides(std::int64_t stride);
  // Against an unmapped page, where a stray access stops the program.
  TensorBuilder& placed(Placement::Edge edge, std::int64_t slack = 0);

  // Values in logical row-major order, whatever the layout; two for each packed element.
  TensorBuilder& data(std::initializer_list<double> values);
  TensorBuilder& data(std::vector<Scalar> values);
  template <class T>
  TensorBuilder& data(const std::vector<T>& values) {
    using Wide = std::conditional_t<
        std::is_integral_v<T>, std::int64_t,
        std::conditional_t<std::is_floating_point_v<T>, double, std::complex<double>>>;
    std::vector<Scalar> scalars;
    scalars.reserve(values.size());
    for (const T value : values) {
      if constexpr (std::is_unsigned_v<T>) {
        scalars.push_back(from_unsigned(value));
      } else {
        scalars.emplace_back(static_cast<Wide>(value));
      }
    }
    return data(std::move(scalars));
  }
  TensorBuilder& data(const Array& values);  // bit for bit; it sets the dtype too
  // Any recipe of DataKind; those that follow are short for the common ones.
  TensorBuilder& data(DataSpec recipe);
  TensorBuilder& data(DataKind kind) { return data(DataSpec::of(kind)); }
  TensorBuilder& data(DataKind kind, double a, double b) { return data(DataSpec::of(kind, a, b)); }
  TensorBuilder& zeros() { return data(DataKind::zeros); }
  TensorBuilder& constant(const Scalar& value) { return data(DataSpec::constant(value)); }
  TensorBuilder& eye() { return data(DataKind::eye); }
  TensorBuilder& arange(double start = 0, double step = 1) {
    return data(DataKind::arange, start, step);
  }
  TensorBuilder& linspace(double first, double last) {
    return data(DataKind::linspace, first, last);
  }
  TensorBuilder& uniform(double low, double high) { return data(DataKind::uniform, low, high); }
  TensorBuilder& normal(double mean = 0, double deviation = 1) {
    return data(DataKind::normal, mean, deviation);
  }
  TensorBuilder& bernoulli(double probability) { return data(DataKind::bernoulli, probability, 0); }
  TensorBuilder& special() { return data(DataKind::special); }
  TensorBuilder& seed(std::uint64_t value);

  // As an operand of a Case, which is neither tiled nor quantised.
  InputSpec spec() const;
  Tensor build(const Device& device) const;

 private:
  friend TensorBuilder input(const Dims& shape);
  friend TensorBuilder output(const Dims& shape);
  TensorBuilder(const Dims& shape, bool has_data);
  int axis(int dim) const;
  TensorBuilder& lay_out(const Layout& layout);
  TensorBuilder& repack(const std::function<void(detail::Packing&)>& change);
  InputSpec logical_spec() const;
  Tensor build_packed(const Device& device) const;
  // `complete` gives the data, knowing the poison, or nothing to leave the poison.
  using Completion = std::function<std::optional<Values>(const Array& poison)>;
  Tensor place(const Device& device, const InputSpec& spec, const Completion& complete) const;

  InputSpec spec_;  // its layout is of the stored dims
  std::optional<detail::Packing> packing_;
  std::optional<detail::Quantiser> quantiser_;
  std::optional<Scalar> padding_;
  bool has_data_;
  std::optional<std::vector<Scalar>> values_;  // held wide, since the dtype may come later
  std::optional<std::uint64_t> seed_;
};

TensorBuilder input(const Dims& shape);
// Filled with poison, unless it is given data.
TensorBuilder output(const Dims& shape);

// An input of a call: a tensor, a plain number, or std::nullopt for one that is left out.
using Argument = std::variant<std::nullopt_t, Tensor, std::int64_t, double, std::complex<double>>;

// A result's numbers beside those that were expected, in row-major order.
struct Compared {
  Dims shape;
  Array got;
  Array expected;
  std::vector<std::uint8_t> wrong;
};

// Judges the results of a call against the op's reference, on the data that the inputs were built
// with: for a call in place, give the same tensor as input and result. It also checks the guards of
// every tensor, and that the other inputs are unchanged. Throws Error if the op has no such call.
// `compared` gets the result with the wrong values, if there is one.
Outcome check_results(const Op& op, const std::vector<Tensor>& results,
                      const std::vector<Argument>& inputs, const Attrs& attrs = {},
                      Accuracy accuracy = Accuracy::strict, Compared* compared = nullptr);
// For a built-in op.
Outcome check_results(std::string_view op, const std::vector<Tensor>& results,
                      const std::vector<Argument>& inputs, const Attrs& attrs = {},
                      Accuracy accuracy = Accuracy::strict);

// An element passes within absolute + relative * |expected|, or as the expected value rounded to
// its floating dtype. A NaN passes where one is expected.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

// Judges a tensor's `numbers()` against as many of your own, and checks its guards.
Outcome check_values(const Tensor& result, const Array& expected, Tolerance tolerance = {},
                     Compared* compared = nullptr);

}  // namespace opcert
