// One value of any dtype, held without loss.
#pragma once

#include <opcert/specs/dtype.h>

#include <complex>
#include <cstdint>
#include <string>
#include <variant>

namespace opcert {

// An integer past the range of i64, which only a u64 tensor holds.
enum class Huge : std::uint64_t {};

// The first alternatives are in the order of Category. An element of a packed dtype is a pair, held
// as a complex number: its first lane, then its second.
using Scalar = std::variant<bool, std::int64_t, double, std::complex<double>, Huge>;

inline Category category(const Scalar& value) {
  return std::holds_alternative<Huge>(value) ? Category::integer
                                             : static_cast<Category>(value.index());
}

// As an i64 if it fits.
Scalar from_unsigned(std::uint64_t value);

// The real part, rounded to nearest if it is an integer past 2^53.
double to_double(const Scalar& value);

// Whether `dtype` can stand for `value`: an integer type must hold it exactly; a float type may
// round it, but not past its range.
bool holds(DType dtype, const Scalar& value);

// The shortest text that reads back as the same value of `dtype`: "3", "0.1", "-0", "nan", "1+2i".
std::string to_string(const Scalar& value, DType dtype = f64);

// The ends of a dtype's finite range.
Scalar lowest(DType dtype);
Scalar highest(DType dtype);

// Between doubles and the bits of f16 or bf16. Encoding rounds once, to nearest even.
std::uint16_t encode_16(DType dtype, double value);
double decode_16(DType dtype, std::uint16_t bits);

// `value` rounded once to a floating dtype. Overflow gives an infinity, also if the dtype has none.
double round_to(DType dtype, double value);

// The value of a floating dtype that lies `steps` representable values above `value` (or below, if
// negative), stopping at infinity or else at the end of its range.
double next_after(DType dtype, double value, int steps);

}  // namespace opcert
