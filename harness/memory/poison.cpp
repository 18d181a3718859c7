#include <opcert/harness/memory/poison.h>

#include <opcert/specs/float_format.h>

#include <bit>
#include <cstring>

namespace opcert::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

// Arithmetic quiets a signalling NaN and a sign change shows, so that a kernel which rewrites its
// gaps from themselves is seen.
std::uint64_t signalling_nan(DType dtype, std::uint64_t n) {
  switch (dtype) {
    case f16: return 0xFD01U + n % 251;
    case bf16: return 0xFF81U + n % 61;
    case f32: return 0xFFAD0001U + n % 65521;
    default: return 0xFFF5DEADBEEF0001U + n % 65521;
  }
}

// For kernels that pass NaN through untouched. It is no integer, and small enough that adding to it
// shows.
std::uint64_t finite(DType dtype, std::uint64_t n) {
  switch (dtype) {
    case f16: return encode_16(f16, -200.375 - static_cast<double>(n % 53));
    case bf16: return encode_16(bf16, -66.5 - static_cast<double>(n % 61));
    case f32: return std::bit_cast<std::uint32_t>(-731.37F - static_cast<float>(n % 251));
    default: return std::bit_cast<std::uint64_t>(-731.37 - static_cast<double>(n % 251));
  }
}

std::uint64_t part_bits(DType dtype, std::uint64_t seed, int storage) {
  const std::uint64_t mixed = seed * 0x9E3779B97F4A7C15U;
  const std::uint64_t n = (mixed >> 24U & 0xFFFFFFU) + storage;
  if (is_minifloat(dtype)) {
    // A byte has too few NaNs for neighbours to differ in them, so every other one has a number.
    const FloatFormat format(dtype);
    if (has_nan(dtype) && n % 2 == 0) return format.sign() | format.quiet_nan();
  } else if (is_floating(dtype)) {
    return mixed >> 62U == 3 ? finite(dtype, n) : signalling_nan(dtype, n);
  }
  // Far from zero and from the limits, whether signed or not; as a bool neither 0 nor 1.
  return 0xA5C3B796D2E1B48FU + n % 71;
}

}  // namespace

Poison::Poison(std::uint64_t bits, int bytes) {
  for (int shift = 8 * bytes; shift < 64; shift *= 2) {
    bits &= (std::uint64_t{1} << shift) - 1;
    bits |= bits << shift;
  }
  for (std::size_t at = 0; at < pattern_.size(); at += sizeof bits) {
    std::memcpy(&pattern_[at], &bits, sizeof bits);
  }
}

Poison::Poison(DType dtype, std::uint64_t seed, int storage)
    : Poison(part_bits(part_of(dtype), seed, storage), size_of(part_of(dtype))) {}

Poison Poison::for_scratch(int storage) { return {0xFFF1U + storage % 7, 2}; }

Array Poison::element(DType dtype) const {
  Array array(dtype, 1);
  std::memcpy(array.data(), data(), size_of(dtype));
  return array;
}

void Poison::fill(std::byte* at, std::int64_t bytes) const {
  const auto pattern = pattern_;  // a copy cannot alias `at`, so it stays in registers
  constexpr std::int64_t step = sizeof pattern;
  for (; bytes >= step; at += step, bytes -= step) std::memcpy(at, pattern.data(), step);
  std::memcpy(at, pattern.data(), bytes);
}

bool Poison::fills(const std::byte* at, std::int64_t bytes) const {
  // Memory that starts with the pattern and equals itself a step later holds nothing else.
  const std::int64_t head = std::min<std::int64_t>(bytes, sizeof pattern_);
  return std::memcmp(at, data(), head) == 0 && std::memcmp(at, at + head, bytes - head) == 0;
}

}  // namespace opcert::detail
