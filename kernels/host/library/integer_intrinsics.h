// CUDA's intrinsics on integers: bits, packed bytes and halfwords, and a warp's matches and sums.
#pragma once

#include <opcert/kernels/host/sync.h>

#include <algorithm>
#include <limits>

namespace opcert::host {

// Applies `function` to each pair of elements of type T in two words.
template <class T, bool saturates = false, class Function>
unsigned packed(unsigned a, unsigned b, Function function) {
  constexpr unsigned bits = 8 * sizeof(T);
  unsigned result = 0;
  for (unsigned shift = 0; shift < 32; shift += bits) {
    int value = function(int{static_cast<T>(a >> shift)}, int{static_cast<T>(b >> shift)});
    if (saturates)
      value = std::clamp<int>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    result |= (static_cast<unsigned>(value) & ((1U << bits) - 1)) << shift;
  }
  return result;
}

// Adds to `sum` the products of the elements of `a` with the first bytes of `b`.
template <class A, class B>
unsigned packed_dot(unsigned a, unsigned b, unsigned sum) {
  for (unsigned i = 0; i < 4 / sizeof(A); ++i) {
    sum += static_cast<A>(a >> (8 * sizeof(A) * i)) * static_cast<B>(b >> (8 * i));
  }
  return sum;
}

// Combines what the lanes of `mask` offer: step(result, lane, its bits, the caller's bits).
template <class Result, class T, class Step>
Result fold_lanes(unsigned mask, T value, Result result, Step step) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  const WarpValues warp = warp_exchange(mask, bits);
  for (unsigned rest = warp.lanes; rest != 0; rest &= rest - 1) {
    result = step(result, __builtin_ctz(rest), warp.values[__builtin_ctz(rest)], bits);
  }
  return result;
}

}  // namespace opcert::host

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace opcert::host_cuda {

OPCERT_BUILTIN int __ffsll(long long x) { return __builtin_ffsll(x); }
OPCERT_BUILTIN unsigned __brev(unsigned x) {
  unsigned result = 0;
  for (int bit = 0; bit < 32; ++bit) result |= ((x >> bit) & 1) << (31 - bit);
  return result;
}
OPCERT_BUILTIN unsigned long long __brevll(unsigned long long x) {
  return static_cast<unsigned long long>(__brev(x)) << 32 | __brev(x >> 32);
}
// Only three bits of each digit of the selector count.
OPCERT_BUILTIN unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{y} << 32 | x;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= ((bytes >> 8 * ((selector >> 4 * i) & 7)) & 0xFF) << 8 * i;
  return result;
}
OPCERT_BUILTIN unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) << std::min(shift, 32U) >> 32;
}
OPCERT_BUILTIN unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) >> std::min(shift, 32U);
}
OPCERT_BUILTIN unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift % 32);
}
OPCERT_BUILTIN unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift % 32);
}

OPCERT_BUILTIN int __mulhi(int a, int b) { return std::int64_t{a} * b >> 32; }
OPCERT_BUILTIN long long __mul64hi(long long a, long long b) {
  return static_cast<__int128_t>(a) * b >> 64;
}
OPCERT_BUILTIN unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}
OPCERT_BUILTIN unsigned __umul24(unsigned a, unsigned b) { return (a & 0xFFFFFF) * (b & 0xFFFFFF); }
OPCERT_BUILTIN int __mul24(int a, int b) {
  const auto low = [](unsigned x) { return std::int64_t{static_cast<int>(x << 8) >> 8}; };
  return static_cast<int>(low(a) * low(b));
}
OPCERT_BUILTIN unsigned __usad(unsigned a, unsigned b, unsigned c) {
  return std::max(a, b) - std::min(a, b) + c;
}
OPCERT_BUILTIN unsigned __sad(int a, int b, unsigned c) {
  return c + std::max(a, b) - std::min(a, b);
}
OPCERT_BUILTIN int __rhadd(int a, int b) { return (std::int64_t{a} + b + 1) >> 1; }
OPCERT_BUILTIN unsigned __uhadd(unsigned a, unsigned b) { return (std::uint64_t{a} + b) >> 1; }
OPCERT_BUILTIN unsigned __urhadd(unsigned a, unsigned b) { return (std::uint64_t{a} + b + 1) >> 1; }
#define OPCERT_EXTREMES(prefix, T)                                  \
  OPCERT_BUILTIN T prefix##min(T a, T b) { return std::min(a, b); } \
  OPCERT_BUILTIN T prefix##max(T a, T b) { return std::max(a, b); }
OPCERT_EXTREMES(u, unsigned)
OPCERT_EXTREMES(ll, long long)
OPCERT_EXTREMES(ull, unsigned long long)
#undef OPCERT_EXTREMES

#define OPCERT_DOTS(T, Bytes, Halves, Byte, Half)                                             \
  OPCERT_BUILTIN T __dp4a(T a, T b, T c) { return host::packed_dot<Byte, Byte>(a, b, c); }    \
  OPCERT_BUILTIN T __dp4a(Bytes a, Bytes b, T c) {                                            \
    return __dp4a(host::bit_cast<T>(a), host::bit_cast<T>(b), c);                             \
  }                                                                                           \
  OPCERT_BUILTIN T __dp2a_lo(T a, T b, T c) { return host::packed_dot<Half, Byte>(a, b, c); } \
  OPCERT_BUILTIN T __dp2a_hi(T a, T b, T c) { return __dp2a_lo(a, b >> 16, c); }              \
  OPCERT_BUILTIN T __dp2a_lo(Halves a, Bytes b, T c) {                                        \
    return __dp2a_lo(host::bit_cast<T>(a), host::bit_cast<T>(b), c);                          \
  }                                                                                           \
  OPCERT_BUILTIN T __dp2a_hi(Halves a, Bytes b, T c) {                                        \
    return __dp2a_hi(host::bit_cast<T>(a), host::bit_cast<T>(b), c);                          \
  }
OPCERT_DOTS(int, char4, short2, std::int8_t, std::int16_t)
OPCERT_DOTS(unsigned, uchar4, ushort2, std::uint8_t, std::uint16_t)
#undef OPCERT_DOTS

// Each makes name2 for halfwords and name4 for bytes. `sign` is int or uint.
#define OPCERT_SIMD_OF(name, T, saturates, value, parameter)                                      \
  OPCERT_BUILTIN unsigned name(unsigned x, unsigned y parameter) {                                \
    return host::packed<T, saturates>(x, y, [](int a, [[maybe_unused]] int b) { return value; }); \
  }
#define OPCERT_SIMD(name, sign, saturates, value, ...)                    \
  OPCERT_SIMD_OF(name##2, std::sign##16_t, saturates, value, __VA_ARGS__) \
  OPCERT_SIMD_OF(name##4, std::sign##8_t, saturates, value, __VA_ARGS__)
#define OPCERT_SIGNS(name, value)           \
  OPCERT_SIMD(name##s, int, false, value, ) \
  OPCERT_SIMD(name##u, uint, false, value, )
#define OPCERT_ORDER(name, comparison)          \
  OPCERT_SIGNS(__vcmp##name, -(a comparison b)) \
  OPCERT_SIGNS(__vset##name, a comparison b)
OPCERT_SIMD(__vadd, uint, false, a + b, )
OPCERT_SIMD(__vsub, uint, false, a - b, )
OPCERT_SIMD(__vaddss, int, true, a + b, )
OPCERT_SIMD(__vsubss, int, true, a - b, )
OPCERT_SIMD(__vaddus, uint, true, a + b, )
OPCERT_SIMD(__vsubus, uint, true, a - b, )
OPCERT_SIMD(__vabs, int, false, std::abs(a), = 0)
OPCERT_SIMD(__vabsss, int, true, std::abs(a), = 0)
OPCERT_SIMD(__vneg, int, false, -a, = 0)
OPCERT_SIMD(__vnegss, int, true, -a, = 0)
OPCERT_SIMD(__vhaddu, uint, false, (a + b) / 2, )
OPCERT_SIMD(__vcmpeq, uint, false, -(a == b), )
OPCERT_SIMD(__vcmpne, uint, false, -(a != b), )
OPCERT_SIMD(__vseteq, uint, false, a == b, )
OPCERT_SIMD(__vsetne, uint, false, a != b, )
OPCERT_SIGNS(__vmax, (std::max(a, b)))
OPCERT_SIGNS(__vmin, (std::min(a, b)))
OPCERT_SIGNS(__vabsdiff, std::abs(a - b))
OPCERT_SIGNS(__vavg, (a + b + (a + b >= 0)) >> 1)
OPCERT_ORDER(lt, <)
OPCERT_ORDER(le, <=)
OPCERT_ORDER(gt, >)
OPCERT_ORDER(ge, >=)
#undef OPCERT_ORDER
#undef OPCERT_SIGNS
#undef OPCERT_SIMD
#undef OPCERT_SIMD_OF
OPCERT_BUILTIN unsigned __vsadu4(unsigned a, unsigned b) {
  return __dp4a(__vabsdiffu4(a, b), 0x01010101U, 0U);
}
OPCERT_BUILTIN unsigned __vsads4(unsigned a, unsigned b) {
  return __dp4a(__vabsdiffs4(a, b), 0x01010101U, 0U);
}
OPCERT_BUILTIN unsigned __vsadu2(unsigned a, unsigned b) {
  return __dp2a_lo(__vabsdiffu2(a, b), 0x0101U, 0U);
}
OPCERT_BUILTIN unsigned __vsads2(unsigned a, unsigned b) {
  return __dp2a_lo(__vabsdiffs2(a, b), 0x0101U, 0U);
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return host::fold_lanes(mask, value, 0U, [](unsigned lanes, int lane, auto other, auto own) {
    return other == own ? lanes | 1U << lane : lanes;
  });
}
template <class T>
unsigned __match_all_sync(unsigned mask, T value, int* same) {
  *same = host::fold_lanes(mask, value, true,
                           [](bool all, int, auto other, auto own) { return all && other == own; });
  return *same ? mask : 0;
}
OPCERT_BUILTIN int __uni_sync(unsigned mask, int vote) {
  __match_all_sync(mask, vote != 0, &vote);
  return vote;
}

#define OPCERT_WARP_REDUCE(name, T, first, value)                                                 \
  OPCERT_BUILTIN T name(unsigned mask, T own) {                                                   \
    return host::fold_lanes<T>(mask, own, first, [](T a, int, T b, auto) -> T { return value; }); \
  }
OPCERT_WARP_REDUCE(__reduce_add_sync, unsigned, 0, a + b)
OPCERT_WARP_REDUCE(__reduce_add_sync, int, 0, static_cast<unsigned>(a) + b)
OPCERT_WARP_REDUCE(__reduce_min_sync, unsigned, own, std::min(a, b))
OPCERT_WARP_REDUCE(__reduce_min_sync, int, own, std::min(a, b))
OPCERT_WARP_REDUCE(__reduce_max_sync, unsigned, own, std::max(a, b))
OPCERT_WARP_REDUCE(__reduce_max_sync, int, own, std::max(a, b))
OPCERT_WARP_REDUCE(__reduce_and_sync, unsigned, own, a& b)
OPCERT_WARP_REDUCE(__reduce_or_sync, unsigned, own, a | b)
OPCERT_WARP_REDUCE(__reduce_xor_sync, unsigned, 0, a ^ b)
#undef OPCERT_WARP_REDUCE

}  // namespace opcert::host_cuda
// NOLINTEND
