// What a specimen is written with: a call that it can bend before or after the right kernel, which
// is the host backend's, has a go at it.
#pragma once

#include <opcert/backend.h>
#include <opcert/specs/array.h>
#include <opcert/specs/attrs.h>
#include <opcert/specs/layout.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opcert::zoo {

// Thrown to end a call with this status.
struct Stop {
  opcert_status status;
  const char* message = nullptr;
};

// A view, whose elements are numbered in row-major order. Nothing checks where it points.
struct Tensor {
  std::byte* base = nullptr;
  DType dtype = f32;
  Layout layout;
  Array owner;  // of a temporary

  static Tensor of(const opcert_tensor& tensor);
  static Tensor temporary(DType dtype, const Dims& shape);
  // Points into this object.
  opcert_tensor to_c() const;

  const Dims& shape() const { return layout.shape; }
  int rank() const { return layout.rank(); }
  std::int64_t numel() const { return layout.numel(); }
  std::int64_t inner() const { return rank() == 0 ? 1 : shape().back(); }
  std::int64_t rows() const { return inner() == 0 ? 0 : numel() / inner(); }
  bool contiguous() const { return layout.is_contiguous(); }
  std::byte* data() const { return base + layout.offset * size_of(dtype); }
  std::byte* at(std::int64_t index) const;
  // Bytes from the last 16-byte boundary to an element.
  std::int64_t misalignment(std::int64_t index = 0) const;

  Tensor with_strides(const Dims& strides) const;
  Tensor as_if_contiguous() const { return with_strides(Layout::row_major(shape()).strides); }
  Tensor dense_copy() const;
  void assign(const Tensor& source) const;  // of the same dtype and element count

  Scalar get(std::int64_t index) const;
  double real(std::int64_t index) const { return to_double(get(index)); }
  void set(std::int64_t index, const Scalar& value) const;
  void set_bytes(std::int64_t index, const std::byte* source) const;
};

// Every member that runs the right kernel throws Stop if that refuses the call.
class Job {
 public:
  explicit Job(const opcert_call& call);

  const opcert_call& call() const { return call_; }
  const Tensor& x() const;  // the first input; refuses an empty list
  Integers integers(const char* attr) const;
  std::int64_t integer(const char* attr) const;  // 0 for None
  void set_attr(const char* attr, Integers values) { attrs_[attr] = std::move(values); }
  // Waits until the inputs are there.
  void wait() const;

  // Runs the right kernel on the call as it now is, and returns where the result went.
  Tensor run();

  // These first run the right kernel once, to check the call, and put back what it overwrote.
  const Tensor& result();  // the place for the result, as it was
  const Tensor& right();   // the right result, in dense memory of its own
  // The right kernel will get the elements of `view` in place of an input.
  void misread(int input, const Tensor& view);
  void write_only(const std::function<bool(std::int64_t index)>& written);
  // For an op that goes element by element. `change` gives a value in place of the right one.
  void write_values(const std::function<std::optional<Scalar>(std::int64_t index)>& change);

  // A plain number or None stands here as a 0-dim f64, and reaches the right kernel as it was.
  std::vector<Tensor> inputs;
  std::optional<Tensor> out;  // of an `out` or in-place call
  void* stream;
  // The memory for the result of a `new` call, if not opcert's.
  std::function<Tensor(DType dtype, const Dims& shape)> allocate;

  Tensor request(DType dtype, const Dims& shape) const;
  void give_back(const Tensor& tensor) const;

 private:
  const opcert_tensor* place_result(DType dtype, const Dims& shape);
  void check();

  const opcert_call& call_;
  std::map<std::string, Integers> attrs_;
  std::optional<Tensor> result_;
  opcert_tensor result_view_{};
  bool checking_ = false;
  std::optional<Tensor> before_;
  std::optional<Tensor> right_;
};

}  // namespace opcert::zoo
