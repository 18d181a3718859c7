// Moving and casting elements of any dtype, the storage dtypes too, chosen at run time.
#pragma once

#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/minifloat.h>

#include <cstdint>
#include <type_traits>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// As load_as and store_as, for any dtype that is not packed.
template <class T>
__device__ T load_any(const void* data, std::int64_t index, DType dtype) {
  if (dtype < DType::u16) return load_as<T>(data, index, dtype);
  if (dtype == DType::u16) return convert<T>(static_cast<const std::uint16_t*>(data)[index]);
  if (dtype == DType::u32) return convert<T>(static_cast<const std::uint32_t*>(data)[index]);
  if (dtype == DType::u64) return convert<T>(static_cast<const std::uint64_t*>(data)[index]);
  return convert<T>(Minifloat::of(dtype).decode(static_cast<const std::uint8_t*>(data)[index]));
}

template <class T>
__device__ void store_any(void* data, std::int64_t index, DType dtype, T value) {
  if (dtype < DType::u16) return store_as(data, index, dtype, value);
  if (dtype == DType::u16) return store_as(data, index, DType::i16, value);
  if (dtype == DType::u32) return store_as(data, index, DType::i32, value);
  if (dtype == DType::u64) {
    if constexpr (!std::is_integral_v<T>) {
      // The top half of u64 has the bits of i64's negative half.
      const auto real = convert<double>(value);
      value = convert<T>(real >= 0x1p63 ? real - 0x1p64 : real);
    }
    return store_as(data, index, DType::i64, value);
  }
  static_cast<std::uint8_t*>(data)[index] = Minifloat::of(dtype).encode(convert<float>(value));
}

// Of a dtype's elements: device code cannot read dtype_table.
__device__ inline int element_bytes(DType dtype) {
  if (dtype > DType::u64) return 1;
  if (dtype >= DType::u16) return dtype == DType::u16 ? 2 : dtype == DType::u32 ? 4 : 8;
  return visit_dtype(dtype, [](auto tag) { return int{sizeof(typename decltype(tag)::Type)}; });
}

// Copies `count` elements between strided arrays. The same dtype keeps every bit; another is cast
// through a type that holds each of its values exactly. Packed dtypes have no casts.
OPCERT_OUT_OF_LINE inline void copy_elements(void* target, std::int64_t to, std::int64_t to_step,
                                             DType target_dtype, const void* source,
                                             std::int64_t from, std::int64_t from_step,
                                             DType source_dtype, int count) {
  const auto move_as = [&](auto tag) {
    using T = typename decltype(tag)::Type;
    OPCERT_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      static_cast<T*>(target)[to + i * to_step] =
          static_cast<const T*>(source)[from + i * from_step];
    }
  };
  const auto cast_through = [&](auto tag) {
    using T = typename decltype(tag)::Type;
    OPCERT_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      store_any(target, to + i * to_step, target_dtype,
                load_any<T>(source, from + i * from_step, source_dtype));
    }
  };
  if (target_dtype == source_dtype) {
    switch (element_bytes(target_dtype)) {
      case 1: return move_as(Tag<Bits<1>>{});
      case 2: return move_as(Tag<Bits<2>>{});
      case 4: return move_as(Tag<Bits<4>>{});
      case 8: return move_as(Tag<Bits<8>>{});
      default: return move_as(Tag<Bits<16>>{});
    }
  }
  if (source_dtype <= DType::i64) return cast_through(Tag<std::int64_t>{});
  if (source_dtype >= DType::u16 && source_dtype <= DType::u64) {
    return cast_through(Tag<std::uint64_t>{});
  }
  cast_through(Tag<Complex<double>>{});
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
