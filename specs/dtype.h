// Element types, their number formats and PyTorch's rules for promoting them.
#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

namespace opcert {

// The order is that of the dtype bits in backend.h; new types go at the end.
// clang-format off
enum class DType : std::uint8_t {
  boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, c64, c128,
  u16, u32, u64, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, e8m0, e2m1x2, i4x2,
};
// clang-format on
using enum DType;

// Ordered: a value of a later category cannot be held by an earlier one.
enum class Category : std::uint8_t { boolean, integer, floating, complex };

// What the bit patterns of a type stand for.
enum class Encoding : std::uint8_t {
  natural,   // integers from 0
  twos,      // integers in two's complement
  ieee,      // the top exponent is for infinities and NaNs
  fn,        // no infinity; NaN is all ones, with either sign
  fnuz,      // no infinity and no -0, whose pattern is the one NaN
  exponent,  // powers of two, with no sign and no zero; NaN is all ones
  finite,    // no infinity and no NaN
};

// Of a complex type, the numbers describe one part; of a packed type, one lane.
struct DTypeInfo {
  std::string_view name;
  std::string_view torch_name;
  Category category;
  Encoding encoding;
  int size;          // bytes
  int lanes;         // numbers packed into one element, the first in the low bits
  int digits;        // bits of magnitude or of significand
  int max_exponent;  // every finite value is below 2^max_exponent
  int bias;          // of the exponent
  int dlpack_code;
};

inline constexpr std::array<DTypeInfo, 22> dtype_table{{
    {"bool", "bool", Category::boolean, Encoding::natural, 1, 1, 1, 1, 0, 6},
    {"u8", "uint8", Category::integer, Encoding::natural, 1, 1, 8, 8, 0, 1},
    {"i8", "int8", Category::integer, Encoding::twos, 1, 1, 7, 7, 0, 0},
    {"i16", "int16", Category::integer, Encoding::twos, 2, 1, 15, 15, 0, 0},
    {"i32", "int32", Category::integer, Encoding::twos, 4, 1, 31, 31, 0, 0},
    {"i64", "int64", Category::integer, Encoding::twos, 8, 1, 63, 63, 0, 0},
    {"f16", "float16", Category::floating, Encoding::ieee, 2, 1, 11, 16, 15, 2},
    {"bf16", "bfloat16", Category::floating, Encoding::ieee, 2, 1, 8, 128, 127, 4},
    {"f32", "float32", Category::floating, Encoding::ieee, 4, 1, 24, 128, 127, 2},
    {"f64", "float64", Category::floating, Encoding::ieee, 8, 1, 53, 1024, 1023, 2},
    {"c64", "complex64", Category::complex, Encoding::ieee, 8, 1, 24, 128, 127, 5},
    {"c128", "complex128", Category::complex, Encoding::ieee, 16, 1, 53, 1024, 1023, 5},
    {"u16", "uint16", Category::integer, Encoding::natural, 2, 1, 16, 16, 0, 1},
    {"u32", "uint32", Category::integer, Encoding::natural, 4, 1, 32, 32, 0, 1},
    {"u64", "uint64", Category::integer, Encoding::natural, 8, 1, 64, 64, 0, 1},
    {"e4m3fn", "float8_e4m3fn", Category::floating, Encoding::fn, 1, 1, 4, 9, 7, 10},
    {"e5m2", "float8_e5m2", Category::floating, Encoding::ieee, 1, 1, 3, 16, 15, 12},
    {"e4m3fnuz", "float8_e4m3fnuz", Category::floating, Encoding::fnuz, 1, 1, 4, 8, 8, 11},
    {"e5m2fnuz", "float8_e5m2fnuz", Category::floating, Encoding::fnuz, 1, 1, 3, 16, 16, 13},
    {"e8m0", "float8_e8m0fnu", Category::floating, Encoding::exponent, 1, 1, 1, 128, 127, 14},
    {"e2m1x2", "float4_e2m1fn_x2", Category::floating, Encoding::finite, 1, 2, 2, 3, 1, 17},
    {"i4x2", "bits4x2", Category::integer, Encoding::twos, 1, 2, 3, 3, 0, 0},
}};

constexpr const DTypeInfo& info(DType dtype) { return dtype_table[static_cast<int>(dtype)]; }
constexpr std::string_view name(DType dtype) { return info(dtype).name; }
constexpr int size_of(DType dtype) { return info(dtype).size; }
constexpr Category category(DType dtype) { return info(dtype).category; }
constexpr bool is_integer(DType dtype) { return category(dtype) == Category::integer; }
constexpr bool is_floating(DType dtype) { return category(dtype) == Category::floating; }
constexpr bool is_complex(DType dtype) { return category(dtype) == Category::complex; }
constexpr bool is_inexact(DType dtype) { return category(dtype) >= Category::floating; }
constexpr bool is_packed(DType dtype) { return info(dtype).lanes > 1; }
constexpr bool is_signed(DType dtype) {
  return info(dtype).encoding != Encoding::natural && info(dtype).encoding != Encoding::exponent;
}
constexpr bool has_infinity(DType dtype) { return info(dtype).encoding == Encoding::ieee; }
constexpr bool has_nan(DType dtype) {
  return is_inexact(dtype) && info(dtype).encoding != Encoding::finite;
}
constexpr bool has_minus_zero(DType dtype) {
  return is_inexact(dtype) && is_signed(dtype) && info(dtype).encoding != Encoding::fnuz;
}
// A float of at most 8 bits.
constexpr bool is_minifloat(DType dtype) { return is_floating(dtype) && size_of(dtype) == 1; }
// The least normal value of a floating type is 2 to this power.
constexpr int min_exponent(DType dtype) {
  return (info(dtype).encoding == Encoding::exponent ? 0 : 1) - info(dtype).bias;
}

// The type of one part of a complex type; any other type itself.
constexpr DType part_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == c64 ? f32 : f64;
}

// Whether PyTorch lets a result of type `from` be written to an `out` of type `to`.
constexpr bool can_cast(DType from, DType to) { return category(from) <= category(to); }

// The type of an op on two tensors, as torch.promote_types. Only those of all_dtypes promote.
constexpr DType promote(DType a, DType b) {
  if (category(a) < category(b)) return promote(b, a);
  if (is_complex(a)) return a == c128 || part_of(b) == f64 ? c128 : c64;
  if (a == b || category(a) > category(b)) return a;
  if (size_of(a) == size_of(b)) return is_integer(a) ? i16 : f32;  // u8 with i8, f16 with bf16
  return size_of(a) > size_of(b) ? a : b;
}

// With the codes of DLPack 1.1.
constexpr DLDataType to_dlpack(DType dtype) {
  const DTypeInfo& type = info(dtype);
  return {static_cast<std::uint8_t>(type.dlpack_code),
          static_cast<std::uint8_t>(8 * type.size / type.lanes),
          static_cast<std::uint16_t>(type.lanes)};
}

constexpr std::optional<DType> dtype_from_dlpack(int code, int bits, int lanes = 1) {
  for (std::size_t i = 0; i < dtype_table.size(); ++i) {
    const DLDataType type = to_dlpack(static_cast<DType>(i));
    if (type.code == code && type.bits == bits && type.lanes == lanes) return static_cast<DType>(i);
  }
  return std::nullopt;
}

// Takes "f32", "float32", "torch.float32", "float" and the like. Throws Error, with the nearest
// name, for anything else.
DType parse_dtype(std::string_view text);

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= bit(dtype);
  }
  static constexpr DTypeSet from_bits(std::uint32_t bits) {
    DTypeSet set;
    set.bits_ = bits & ((1U << dtype_table.size()) - 1);
    return set;
  }

  constexpr std::uint32_t bits() const { return bits_; }
  constexpr bool contains(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr int size() const { return std::popcount(bits_); }
  std::vector<DType> list() const;

  constexpr DTypeSet operator|(DTypeSet other) const { return from_bits(bits_ | other.bits_); }
  constexpr DTypeSet operator&(DTypeSet other) const { return from_bits(bits_ & other.bits_); }
  constexpr DTypeSet operator-(DTypeSet other) const { return from_bits(bits_ & ~other.bits_); }
  constexpr bool operator==(const DTypeSet&) const = default;

 private:
  static constexpr std::uint32_t bit(DType dtype) { return 1U << static_cast<unsigned>(dtype); }
  std::uint32_t bits_ = 0;
};

inline constexpr DTypeSet integer_dtypes{u8, i8, i16, i32, i64};
inline constexpr DTypeSet floating_dtypes{f16, bf16, f32, f64};
inline constexpr DTypeSet complex_dtypes{c64, c128};
inline constexpr DTypeSet real_dtypes = DTypeSet{boolean} | integer_dtypes | floating_dtypes;
// All that ops compute in, and what a domain that names no dtypes takes.
inline constexpr DTypeSet all_dtypes = real_dtypes | complex_dtypes;

// An op or a backend gets one of these only if its domain names it.
inline constexpr DTypeSet fp8_dtypes{e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};
inline constexpr DTypeSet storage_dtypes = fp8_dtypes | DTypeSet{u16, u32, u64, e8m0, e2m1x2, i4x2};
inline constexpr DTypeSet known_dtypes = all_dtypes | storage_dtypes;

// As opcert_domain.dtypes, which leaves four bits out before those of the storage dtypes.
constexpr std::uint32_t dtypes_to_c(DTypeSet dtypes) {
  return (dtypes & all_dtypes).bits() | (dtypes & storage_dtypes).bits() << 4U;
}

}  // namespace opcert
