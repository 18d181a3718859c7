// Some lanes of a warp as a group, with the collectives that cooperative groups and CUB are made
// of.
#pragma once

#include <opcert/kernels/host/library/standard.h>

namespace opcert::host {

inline unsigned rank_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
inline unsigned own_lane() { return rank_in_block() % warpSize; }

// Its members' ranks count from 0 in the order of their lanes.
struct Lanes {
  // The `width` lanes in a row that the caller is one of.
  static Lanes tile(unsigned width) {
    return {~0U >> (warpSize - width) << (own_lane() / width * width)};
  }

  unsigned size() const { return __popc(mask); }
  unsigned rank() const { return __popc(mask & ((1U << own_lane()) - 1)); }

  // The value that the member of that rank offers; the caller's own if there is no such member.
  template <class T>
  T from(unsigned source, const T& value) const {
    unsigned rest = source < size() ? mask : 1U << own_lane();
    for (unsigned i = 0; source < size() && i < source; ++i) rest &= rest - 1;
    std::array<std::uint64_t, (sizeof(T) + 7) / 8> words{};
    std::memcpy(words.data(), &value, sizeof(T));
    for (std::uint64_t& word : words) word = __shfl_sync(mask, word, __builtin_ctz(rest));
    T result = value;
    std::memcpy(static_cast<void*>(&result), words.data(), sizeof(T));
    return result;
  }

  // From a bit for each lane to a bit for each rank.
  unsigned by_rank(unsigned lanes) const {
    unsigned ranks = 0;
    unsigned bit = 1;
    for (unsigned rest = mask; rest != 0; rest &= rest - 1, bit *= 2)
      ranks |= (lanes & rest & -rest) != 0 ? bit : 0;
    return ranks;
  }

  // Of the first `count` members. Only the first has the result.
  template <class T, class Combine>
  T reduce(T value, Combine combine, unsigned count) const {
    for (unsigned step = 1; step < size(); step *= 2) {
      const T other = from(rank() + step, value);
      if (rank() + step < std::min(count, size())) value = combine(value, other);
    }
    return value;
  }

  template <class T, class Combine>
  T inclusive_scan(T value, Combine combine) const {
    for (unsigned step = 1; step < size(); step *= 2) {
      const T other = from(rank() - step, value);
      if (rank() >= step) value = combine(other, value);
    }
    return value;
  }

  unsigned mask;
};

}  // namespace opcert::host
