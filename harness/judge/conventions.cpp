#include <opcert/harness/judge/conventions.h>

#include <bit>
#include <cmath>
#include <cstring>

namespace opcert {
namespace {

// Any NaN is as good as another.
bool alike_at(const Array& a, const Array& b, std::int64_t index) {
  return std::memcmp(a.at(index), b.at(index), size_of(a.dtype())) == 0 ||
         (std::isnan(to_double(a.get(index))) && std::isnan(to_double(b.get(index))));
}

}  // namespace

void Conventions::add(const Array& got, const Expected& expected, std::int64_t begin) {
  for (const auto& [subject, ways] : expected.conventions) {
    Choice& choice = choices_[subject];
    for (std::int64_t i = 0; i < got.size() && !breach_; ++i) {
      std::uint32_t fitting = 0;
      for (std::size_t way = 0; way < ways.size(); ++way) {
        if (alike_at(got, ways[way], i)) fitting |= 1U << way;
      }
      // Whether a value of no way is admitted is not decided here.
      if (fitting == 0 || (choice.ways & fitting) == choice.ways) continue;
      if ((choice.ways & fitting) == 0) {
        breach_ = {subject, begin + i, choice.narrowed_at,
                   ways[std::countr_zero(choice.ways)].slice(i, 1)};
      }
      choice = {choice.ways & fitting, begin + i};
    }
  }
}

}  // namespace opcert
