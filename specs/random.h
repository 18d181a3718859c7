// opcert's source of randomness: counter-based, and the same on every compiler and machine.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string_view>

namespace opcert {

// 128 random bits: Philox of a key and a counter.
std::array<std::uint64_t, 2> random_bits(std::uint64_t seed, std::uint64_t counter);

// An independent seed for a part of a run.
std::uint64_t derive_seed(std::uint64_t seed, std::uint64_t part);
std::uint64_t derive_seed(std::uint64_t seed, std::string_view part);

// Maps random bits to [0, 1).
constexpr double unit_interval(std::uint64_t bits) {
  return static_cast<double>(bits >> 11U) * 0x1p-53;
}

// Never draw twice in the arguments of one call: compilers differ in which they evaluate first.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t bits() { return random_bits(seed_, counter_++)[0]; }
  std::int64_t between(std::int64_t low, std::int64_t high) {  // both included
    const std::uint64_t span = static_cast<std::uint64_t>(high) - low + 1;
    return static_cast<std::int64_t>(low + (span == 0 ? bits() : bits() % span));
  }
  int below(std::int64_t limit) { return static_cast<int>(between(0, limit - 1)); }
  double uniform(double low, double high) { return low + (high - low) * unit_interval(bits()); }
  bool chance(double probability) { return unit_interval(bits()) < probability; }

  template <class Range>
  auto pick(const Range& choices) {
    return *std::next(std::begin(choices), below(std::ssize(choices)));
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick<std::initializer_list<T>>(choices);
  }
  template <class Range>
  void shuffle(Range& range) {
    for (auto i = std::ssize(range) - 1; i > 0; --i) std::swap(range[i], range[below(i + 1)]);
  }

 private:
  std::uint64_t seed_;
  std::uint64_t counter_ = 0;
};

}  // namespace opcert
