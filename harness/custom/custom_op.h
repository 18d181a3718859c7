// An op that no catalogue has, declared by its operands' shapes and a formula. Link opcert::custom.
//
//   opcert::CustomOp("scale_rows", {opcert::f16, opcert::f32})
//       .input("x", "..., n")
//       .input("weight", "n")
//       .output("y", "..., n")
//       .reference([](auto& row) { row.set("y", row["x"] * row["weight"]); })
//
// A shape lists dims: names, numbers, and arithmetic on them such as "g*h" or "(n - k)/s + 1". Dims
// of one name are equal. A leading "..." stands for any number of further dims, the same wherever
// it appears, and the formula gives the results for one index of those. So shapes of "..." alone
// make an op pointwise, "..., n" row-wise, and without "..." the formula sees whole tensors. A "?"
// after a dim lets an input broadcast there; the formula sees it expanded.
#pragma once

#include <opcert/harness/judge/catalogue.h>
#include <opcert/reference/bounded.h>
#include <opcert/specs/signature/binding.h>

#include <cmath>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

struct OperandOptions {
  std::optional<DType> dtype;
  double low = -8;  // the range of everyday values; special ones are tried besides
  double high = 8;
  bool optional = false;  // a call may leave it out
  bool bounded = false;   // no value lies outside that range
  std::optional<Unused> unused;
};

// To the nearest whole number, with ties to even. Either neighbour passes that the error reaches.
template <class T>
Bounded<T> rounded(const Bounded<T>& x) {
  if (!std::isfinite(x.value())) return x;
  const T low = std::nearbyint(x.value() - x.error());
  const T high = std::nearbyint(x.value() + x.error());
  return std::isfinite(high - low) ? Bounded<T>((low + high) / 2, (high - low) / 2) : x;
}

// What a formula reads and sets: the operands' parts at one index of "...", and the whole of those
// without it. Elements carry the error that a right kernel can have made, which gives the bound.
// Functions throw Error for an unknown name.
template <class T>
class Operands {
 public:
  using Real = Bounded<T>;
  using Vector = BoundedArray<T>;
  using Matrix = Eigen::Array<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  // An input's elements in row-major order; and the same with its last dim as columns.
  Eigen::Map<const Vector> operator[](std::string_view input) const;
  Eigen::Map<const Matrix> matrix(std::string_view input) const;
  std::int64_t index(std::string_view input, std::int64_t element = 0) const;
  bool has(std::string_view input) const;  // it is not left out

  std::int64_t extent(std::string_view dim) const;
  DType dtype() const { return dtype_; }
  const Attrs& attrs() const { return call_.attrs; }
  Real number(std::string_view attr) const { return attrs().number(attr); }

  // Gives an output, or an input that is updated, its values. What is read stays as it was.
  template <class Derived>
  void set(std::string_view result, const Eigen::ArrayBase<Derived>& values) {
    store(result, Matrix(values));
  }
  void set(std::string_view result, const Real& value);

 private:
  friend class CustomOp;
  using Formula = std::function<void(Operands&)>;

  // Of consecutive indices of "...", from `first` on.
  struct Held {
    Vector values;
    Array indices;
    Dims shape;             // without broadcasting
    std::int64_t size = 0;  // for one index
    std::int64_t first = 0;
  };

  Operands(const Signature& signature, const Call& call);
  Expected expect(const Formula& formula, const Range& range);
  void hold(std::int64_t first, std::int64_t count);
  void store(std::string_view result, const Matrix& values);
  int present_input(std::string_view name, bool of_indices) const;
  std::int64_t start_of(int input) const;

  const Signature& signature_;
  const Call& call_;
  Binding binding_;
  DType dtype_ = f32;
  std::vector<Held> held_;
  std::int64_t item_ = 0;
  std::int64_t items_ = 1;  // a pointwise formula gets many at once
  int result_ = 0;
  Real* target_ = nullptr;  // null once the result is set
};

extern template class Operands<double>;
extern template class Operands<long double>;

// Inputs are in the order of the call's. Functions throw Error for a declaration that makes no
// sense.
class CustomOp {
 public:
  // `dtypes` are floating ones; every operand has the same, unless it names its own.
  CustomOp(std::string name, DTypeSet dtypes);

  CustomOp& input(std::string name, std::string_view shape, const OperandOptions& options = {});
  // An input that the call overwrites.
  CustomOp& updates(std::string name, std::string_view shape, const OperandOptions& options = {});
  // Whole numbers from 0 to below the extent of dim `limit`.
  CustomOp& indices(std::string name, std::string_view shape, std::string_view limit,
                    DType dtype = i64);
  // Lengths, offsets, distinct slots and the like, which index() reads too.
  CustomOp& integers(std::string name, std::string_view shape, Contents contents,
                     DType dtype = i32);
  // Of bool; the formula reads 0 and 1.
  CustomOp& mask(std::string name, std::string_view shape, bool optional = false);
  // With an integer dtype, the formula must give whole numbers: see rounded().
  CustomOp& output(std::string name, std::string_view shape, std::optional<DType> dtype = {});

  // The values to try, of one type. The first is the default. Shapes may name an integer one.
  CustomOp& attr(std::string name, std::vector<Attr> values);
  // An attribute that is any number from `low`, its default, to `high`.
  CustomOp& number(std::string name, double low, double high);
  // Bounds a dim's extent; or says all that a Dim can.
  CustomOp& dim(std::string name, std::int64_t least, std::int64_t most);
  CustomOp& dim(Dim dim);
  // A condition on the dims, such as "keys >= queries".
  CustomOp& where(std::string_view condition);
  // The first output may be the first input itself.
  CustomOp& in_place();
  // Kernels must refuse shapes that do not agree. Without this, every call is valid.
  CustomOp& validated();

  // Ends the declaration. An op with f64 operands needs the formula for long double too: pass one
  // generic lambda twice.
  Op reference(std::function<void(Operands<double>&)> formula,
               std::function<void(Operands<long double>&)> for_f64 = nullptr) const;

 private:
  CustomOp& add_input(Operand operand, std::string_view shape);
  void check() const;

  std::string name_;
  DTypeSet dtypes_;
  Signature signature_;
  bool in_place_ = false;
  bool validated_ = false;
};

}  // namespace opcert
