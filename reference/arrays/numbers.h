// Between Arrays of any dtype and the wide Eigen arrays that references compute on.
#pragma once

#include <opcert/specs/array.h>

#include <Eigen/Core>

#include <cstdint>

namespace opcert {

using Reals = Eigen::ArrayXd;
using Wholes = Eigen::Array<std::int64_t, Eigen::Dynamic, 1>;

// The elements where they lie, as T (see Array::as).
template <class T>
auto map_as(const Array& array) {
  const std::span<const T> elements = array.as<T>();
  return Eigen::Map<const Eigen::ArrayX<T>>(elements.data(), std::ssize(elements));
}
template <class T>
auto writable_map_as(Array& array) {
  const std::span<T> elements = array.as<T>();
  return Eigen::Map<Eigen::ArrayX<T>>(elements.data(), std::ssize(elements));
}

// Of a bool or integer array. Any bool byte but 0 gives 1, and a u64 wraps.
Wholes to_wholes(const Array& array);
// To an integer dtype, wrapping; to bool, 1 for all but 0.
Array from_wholes(DType dtype, const Wholes& values);

// Exact, but for integers past 2^53. A complex element gives two values, real then imaginary, and
// so does a packed one.
Reals to_reals(const Array& array);
// To a floating or complex dtype, rounding once; a complex or packed element takes two values.
// A format without infinity saturates.
Array from_reals(DType dtype, const Reals& values);

// Each value rounded once to a floating dtype: the result of one operation in that type.
Reals rounded_to(DType dtype, const Reals& values);

// With a zero of the same sign in place of what is subnormal in a floating dtype.
Reals flushed(DType dtype, const Reals& values);

}  // namespace opcert
