// Element types, their properties and PyTorch's rules for promoting them.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

namespace opcert {

// The order is that of the dtype bits in backend.h; new types go at the end.
enum class DType : std::uint8_t { boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, c64, c128 };
using enum DType;

// Ordered: a value of a later category cannot be held by an earlier one.
enum class Category : std::uint8_t { boolean, integer, floating, complex };

struct DTypeInfo {
  std::string_view name;
  std::string_view torch_name;
  Category category;
  int size;          // bytes
  int digits;        // bits of magnitude or of significand; of one part, if complex
  int max_exponent;  // every finite value is below 2^max_exponent
  int dlpack_code;
};

inline constexpr std::array<DTypeInfo, 12> dtype_table{{
    {"bool", "bool", Category::boolean, 1, 1, 1, 6},
    {"u8", "uint8", Category::integer, 1, 8, 8, 1},
    {"i8", "int8", Category::integer, 1, 7, 7, 0},
    {"i16", "int16", Category::integer, 2, 15, 15, 0},
    {"i32", "int32", Category::integer, 4, 31, 31, 0},
    {"i64", "int64", Category::integer, 8, 63, 63, 0},
    {"f16", "float16", Category::floating, 2, 11, 16, 2},
    {"bf16", "bfloat16", Category::floating, 2, 8, 128, 4},
    {"f32", "float32", Category::floating, 4, 24, 128, 2},
    {"f64", "float64", Category::floating, 8, 53, 1024, 2},
    {"c64", "complex64", Category::complex, 8, 24, 128, 5},
    {"c128", "complex128", Category::complex, 16, 53, 1024, 5},
}};

constexpr const DTypeInfo& info(DType dtype) { return dtype_table[static_cast<int>(dtype)]; }
constexpr std::string_view name(DType dtype) { return info(dtype).name; }
constexpr int size_of(DType dtype) { return info(dtype).size; }
constexpr Category category(DType dtype) { return info(dtype).category; }
constexpr bool is_integer(DType dtype) { return category(dtype) == Category::integer; }
constexpr bool is_floating(DType dtype) { return category(dtype) == Category::floating; }
constexpr bool is_complex(DType dtype) { return category(dtype) == Category::complex; }
constexpr bool is_inexact(DType dtype) { return category(dtype) >= Category::floating; }

// The type of one part of a complex type; any other type itself.
constexpr DType part_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == c64 ? f32 : f64;
}

// Whether PyTorch lets a result of type `from` be written to an `out` of type `to`.
constexpr bool can_cast(DType from, DType to) { return category(from) <= category(to); }

// The type of an op on two tensors, as torch.promote_types.
constexpr DType promote(DType a, DType b) {
  if (category(a) < category(b)) return promote(b, a);
  if (is_complex(a)) return a == c128 || part_of(b) == f64 ? c128 : c64;
  if (a == b || category(a) > category(b)) return a;
  if (size_of(a) == size_of(b)) return is_integer(a) ? i16 : f32;  // u8 with i8, f16 with bf16
  return size_of(a) > size_of(b) ? a : b;
}

// The type with this DLPack code and width.
constexpr std::optional<DType> dtype_from_dlpack(int code, int bits) {
  for (std::size_t i = 0; i < dtype_table.size(); ++i) {
    if (dtype_table[i].dlpack_code == code && dtype_table[i].size * 8 == bits) {
      return static_cast<DType>(i);
    }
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
inline constexpr DTypeSet all_dtypes = real_dtypes | complex_dtypes;

}  // namespace opcert
