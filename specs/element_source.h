// The value of each kind of generated data at one index. Internal to specs.
#pragma once

#include <opcert/specs/data.h>

#include <span>
#include <vector>

namespace opcert {

// The values that kernels get wrong most: NaN, infinities, zeros, subnormals and the type's limits.
// For a complex type, those of one part.
const std::vector<Scalar>& special_values(DType dtype);

// Uses only correctly rounded arithmetic, so that every machine makes the same bits.
class ElementSource {
 public:
  ElementSource(const DataSpec& data, DType dtype, const Dims& shape);

  // Stores `count` elements, from the one with logical `index` on, from target[position] on.
  void write(std::int64_t index, std::int64_t count, Array& target, std::int64_t position) const;

 private:
  using Bits = std::array<std::uint64_t, 2>;
  struct AxisPosition {
    std::int64_t row;  // the logical index of the row's first element
    std::int64_t along;
  };

  // With the same value in each lane of a packed element.
  void write_alike(std::int64_t index, std::int64_t count, Array& target,
                   std::int64_t position) const;
  void write_one(std::int64_t index, Array& target, std::int64_t position) const;
  // The common kinds are made a run at a time, as doubles; `part` makes the others.
  bool comes_in_runs() const;
  void run(std::int64_t index, std::uint64_t seed, std::span<double> values) const;
  void write_exact(std::int64_t index, std::uint64_t seed, std::int64_t count,
                   std::byte* target) const;
  void scale(std::span<double> fractions) const;
  Scalar part(std::int64_t index, std::uint64_t seed) const;
  AxisPosition locate(std::int64_t index) const;
  Scalar permutation(std::int64_t index) const;
  Scalar tie(Bits bits) const;
  Scalar cast_edge(Bits bits) const;
  Scalar fp8_edge(Bits bits) const;
  Scalar big_integer(Bits bits) const;
  Scalar wide(Bits bits) const;
  Scalar clamped(std::int64_t value) const;
  Scalar nudged(double value, std::uint64_t bits) const;

  const DataSpec& data_;
  const Dims& shape_;
  DType dtype_;
  DType part_;
  double lowest_;
  double highest_;
  std::int64_t axis_length_ = 1;
  std::int64_t axis_stride_ = 1;
};

}  // namespace opcert
