// A short list of extents, strides or indices, held inline.
#pragma once

#include <opcert/specs/error.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace opcert {

inline constexpr int max_rank = 8;

// Throws Error when it would grow past max_rank.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values)) {}
  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }
  static Dims filled(int rank, std::int64_t value) {
    Dims dims;
    while (dims.size() < rank) dims.push_back(value);
    return dims;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* data() { return values_.data(); }
  const std::int64_t* data() const { return values_.data(); }
  std::int64_t* begin() { return data(); }
  std::int64_t* end() { return data() + size_; }
  const std::int64_t* begin() const { return data(); }
  const std::int64_t* end() const { return data() + size_; }
  std::int64_t& operator[](std::int64_t dim) { return values_[dim]; }
  std::int64_t operator[](std::int64_t dim) const { return values_[dim]; }
  std::int64_t& back() { return values_[size_ - 1]; }
  std::int64_t back() const { return values_[size_ - 1]; }

  void push_back(std::int64_t value) { insert(size_, value); }
  void insert(int dim, std::int64_t value) {
    if (size_ >= max_rank) throw Error("the rank is above the limit of 8");
    for (int i = size_++; i > dim; --i) values_[i] = values_[i - 1];
    values_[dim] = value;
  }
  void erase(int dim) {
    for (int i = dim + 1; i < size_; ++i) values_[i - 1] = values_[i];
    values_[--size_] = 0;
  }

  // The product of [first, last), or of all: the element count of a shape.
  std::int64_t product(int first, int last) const {
    std::int64_t result = 1;
    for (int dim = first; dim < last; ++dim) result *= values_[dim];
    return result;
  }
  std::int64_t product() const { return product(0, size_); }

  bool operator==(const Dims&) const = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

// "2,3,4"
std::string to_string(const Dims& dims);

// The position of row-major element `index` in `shape`, and back.
Dims unravel(std::int64_t index, const Dims& shape);
std::int64_t ravel(const Dims& position, const Dims& shape);

}  // namespace opcert
