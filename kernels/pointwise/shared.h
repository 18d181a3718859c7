// For functors that serve many ops and choose among them at run time. Each functor costs nine
// kernels to compile, and the choice is the same in all threads.
#pragma once

#include <opcert/kernels/core/family.h>
#include <opcert/kernels/pointwise/engine.h>

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr DTypeSet numeric_dtypes = integer_dtypes | floating_dtypes;
inline constexpr DTypeSet bit_dtypes = DTypeSet{boolean} | integer_dtypes;

// A number attribute in each compute type, so that no thread converts it.
struct Constant {
  static Constant of(double value) {
    const bool fits = std::abs(value) < 0x1p63;
    return {fits ? static_cast<std::int64_t>(value) : 0, value, static_cast<float>(value)};
  }
  static Constant of(const Call& call, const char* attr, double otherwise) {
    const opcert_value& value = call.attr(attr);
    if (value.kind == OPCERT_VALUE_NONE) return of(otherwise);
    const Number number = Number::of(value);
    if (number.dtype != i64) return of(number.parts[0]);
    return {number.integer, static_cast<double>(number.integer),
            static_cast<float>(number.integer)};
  }

  template <class T>
  __device__ T as() const {
    if constexpr (std::is_integral_v<T>) {
      return whole;
    } else if constexpr (std::is_same_v<T, double>) {
      return wide;
    } else {
      return single;
    }
  }

  std::int64_t whole;
  double wide;
  float single;
};

// The greatest finite value of a real dtype.
inline double largest(DType dtype) {
  const DTypeInfo& type = info(dtype);
  return std::ldexp(1 - std::ldexp(1.0, -type.digits), type.max_exponent);
}

// Integers compute without a sign, since they wrap.
template <class T>
__device__ __forceinline__ auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(value);
  } else {
    return value;
  }
}

// Unlike fmax and fmin, these pass a NaN on.
template <class T>
__device__ __forceinline__ T maximum_of(T a, T b) {
  return is_nan(a) || a > b ? a : b;
}
template <class T>
__device__ __forceinline__ T minimum_of(T a, T b) {
  return is_nan(a) || a < b ? a : b;
}

inline Family pointwise_family(std::vector<OpKernel> ops) {
  return {std::move(ops), {pointwise_paths.begin(), pointwise_paths.end()}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
