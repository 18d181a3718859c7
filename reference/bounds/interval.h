// From a result r in higher precision and the error E that a right kernel can make, to what may be
// stored: round(r - E) <= got <= round(r + E).
#pragma once

#include <opcert/reference/reference.h>

#include <Eigen/Core>

#include <cmath>
#include <limits>
#include <type_traits>

namespace opcert {

// References compute in T: double for kernels that compute in f32, long double for those in f64.
// These are the properties of the kernel's type.
template <class T>
struct Precision {
  static_assert(std::is_same_v<T, double> || std::is_same_v<T, long double>);
  using Compute = std::conditional_t<std::is_same_v<T, double>, float, double>;

  static constexpr DType dtype = std::is_same_v<T, double> ? f32 : f64;
  static constexpr T ulp = std::numeric_limits<Compute>::epsilon();  // the largest, relative
  static constexpr T unit = ulp / 2;                                 // u: of one rounding
  static constexpr T least_subnormal = std::numeric_limits<Compute>::denorm_min();
  static constexpr T least_normal = std::numeric_limits<Compute>::min();
  static constexpr T largest = std::numeric_limits<Compute>::max();
  static constexpr T whole_limit = 1 / unit;  // it holds every integer up to this one

  // What a rounding can lose of a tiny result.
  static constexpr T underflow(Accuracy accuracy) {
    return accuracy == Accuracy::fast ? least_normal : least_subnormal;
  }
  // The error of a result that is off by at most `ulps`. A true zero has none.
  static T error_of(T result, T ulps) {
    return result == 0 ? 0 : ulps * ulp * std::abs(result) + std::ceil(ulps) * least_subnormal;
  }
};

// Calls `compute(T{})` with the T that judges kernels on this dtype.
template <class Compute>
auto in_higher_precision(DType dtype, Compute compute) {
  return part_of(dtype) == f64 ? compute(0.0L) : compute(0.0);
}

// For a result of floating or complex dtype; a complex element takes two values, real part first.
//  - Ends are rounded to the result's own dtype, and then to that of `out` if it has another.
//  - A NaN or infinite value admits only itself, whatever its error; NaN is any NaN.
//  - An end past the dtype's range admits infinity. An infinite error admits all but NaN.
//  - With an error of zero the bits must be exact, a zero's sign too.
//  - Under `fast`, a subnormal result may be flushed. Flushed inputs are the caller's to allow for.
// Nothing is added to the error here: see Precision::error_of.
Expected expect_within(const Call& call, int result, const Eigen::ArrayXd& value,
                       const Eigen::ArrayXd& error);
Expected expect_within(const Call& call, int result, const Eigen::ArrayX<long double>& value,
                       const Eigen::ArrayX<long double>& error);

// The same for an interval that is not centred on the value. Its ends are taken as they are.
Expected expect_between(const Call& call, int result, const Eigen::ArrayXd& value,
                        Eigen::ArrayXd low, Eigen::ArrayXd high);

// Stretches the intervals of results of that dtype to what the backend has declared.
void widen(const OwnAccuracy& own, DType dtype, const Eigen::ArrayXd& value, Eigen::ArrayXd& low,
           Eigen::ArrayXd& high);

// Adds leeway for one element.
void allow(Expected& expected, std::int64_t element, Leeway more);

}  // namespace opcert
