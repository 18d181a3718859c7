// A flat run of elements of one dtype, in host memory.
#pragma once

#include <opcert/specs/dtype.h>
#include <opcert/specs/scalar.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace opcert {

// Copies and slices share their elements, which keeps Cases cheap to copy. Write only to an array
// that you made or cloned.
class Array {
 public:
  Array() = default;
  Array(DType dtype, std::int64_t size);  // uninitialised
  static Array of(DType dtype, std::span<const Scalar> values);
  static Array of(DType dtype, std::initializer_list<double> values);

  DType dtype() const { return dtype_; }
  std::int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t size_bytes() const { return size_ * size_of(dtype_); }

  const std::byte* data() const { return data_.get(); }
  std::byte* data() { return data_.get(); }
  const std::byte* at(std::int64_t index) const { return data() + index * size_of(dtype_); }
  std::byte* at(std::int64_t index) { return data() + index * size_of(dtype_); }

  // The elements as T, which has their size or that of one complex part. Use std::uint8_t for
  // bool, since any byte but 0 is true.
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data()), static_cast<std::size_t>(size_bytes()) / sizeof(T)};
  }
  template <class T>
  std::span<T> as() {
    return {reinterpret_cast<T*>(data()), static_cast<std::size_t>(size_bytes()) / sizeof(T)};
  }

  Scalar get(std::int64_t index) const;
  // Floats round to nearest. An integer wraps; a float stored as an integer truncates and
  // saturates, with NaN as 0. A format without infinity saturates. One number fills both lanes of a
  // packed element.
  void set(std::int64_t index, const Scalar& value);

  Array slice(std::int64_t begin, std::int64_t count) const;
  Array clone() const;
  Array converted(DType dtype) const;  // by get and set
  // Of a packed dtype: every lane in turn, as f32 or i8.
  Array unpacked() const;

  bool operator==(const Array& other) const;  // bit for bit

 private:
  std::shared_ptr<std::byte> data_;
  std::int64_t size_ = 0;
  DType dtype_ = f32;
};

}  // namespace opcert
