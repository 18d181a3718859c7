#include "sums/orders.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>

namespace opcert::test {
namespace {

float serial(Floats terms) { return std::accumulate(terms.begin(), terms.end(), 0.0F); }

float pairwise(Floats terms) {
  for (std::size_t step = 1; step < terms.size(); step *= 2) {
    for (std::size_t i = 0; i + step < terms.size(); i += 2 * step) terms[i] += terms[i + step];
  }
  return terms.front();
}

float in_lanes(Floats terms) {
  Floats lanes(8);
  for (std::size_t i = 0; i < terms.size(); ++i) lanes[i % lanes.size()] += terms[i];
  return pairwise(std::move(lanes));
}

float in_blocks(Floats terms) {
  Floats blocks(terms.size() / 256 + 1);
  for (std::size_t i = 0; i < terms.size(); ++i) blocks[i / 256] += terms[i];
  return serial(std::move(blocks));
}

float rising(Floats terms) {
  std::ranges::sort(terms);
  return serial(std::move(terms));
}

float largest_first(Floats terms) {
  std::ranges::sort(terms, std::greater(), [](float x) { return std::abs(x); });
  return serial(std::move(terms));
}

int exponent_of(double x) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(x) >> 52U & 0x7ffU) - 1023;
}

double two_to(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

// To a multiple of 2 to the `last`.
double cut(double x, int last) {
  return static_cast<double>(static_cast<std::int64_t>(x * two_to(-last))) * two_to(last);
}

}  // namespace

std::span<const Order> orders() {
  static constexpr auto all = std::to_array<Order>({{"serial", serial},
                                                    {"pairwise", pairwise},
                                                    {"in lanes", in_lanes},
                                                    {"in blocks", in_blocks},
                                                    {"rising", rising},
                                                    {"largest first", largest_first}});
  return all;
}

float TensorCore::dot(std::span<const float> a, std::span<const float> b, float total, int least_a,
                      int least_b) const {
  constexpr int lowest = -300;
  for (std::size_t begin = 0; begin < a.size(); begin += block) {
    const std::size_t end = std::min(a.size(), begin + block);
    int top = std::max(exponent_of(total), lowest);
    for (std::size_t i = begin; i < end; ++i) {
      if (a[i] == 0 || b[i] == 0) continue;
      top = std::max(top,
                     std::max(exponent_of(a[i]), least_a) + std::max(exponent_of(b[i]), least_b));
    }
    double sum = cut(total, top - term_bits);
    for (std::size_t i = begin; i < end; ++i) {
      sum += cut(static_cast<double>(a[i]) * b[i], top - term_bits);
    }
    total = static_cast<float>(cut(sum, std::max(exponent_of(sum), lowest) - sum_bits));
  }
  return total;
}

float to_tf32(float x) {
  if (!std::isfinite(x)) return x;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + 0x1000U) & ~0x1fffU);
}

float dot_3xtf32(std::span<const float> a, std::span<const float> b) {
  const auto split = [](std::span<const float> values) {
    std::pair<Floats, Floats> parts;
    for (const float x : values) {
      // Cutting, unlike rounding, leaves a low part of the same sign: the worse way.
      const auto high = std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & ~0x1fffU);
      parts.first.push_back(high);
      parts.second.push_back(to_tf32(x - high));
    }
    return parts;
  };
  float total = 0;
  for (std::size_t at = 0; at < a.size(); at += 8) {
    const std::size_t count = std::min<std::size_t>(8, a.size() - at);
    const auto [a_high, a_low] = split(a.subspan(at, count));
    const auto [b_high, b_low] = split(b.subspan(at, count));
    total = ampere_tf32.dot(a_low, b_high, total, -126, -126);
    total = ampere_tf32.dot(a_high, b_low, total, -126, -126);
    total = ampere_tf32.dot(a_high, b_high, total, -126, -126);
  }
  return total;
}

}  // namespace opcert::test
