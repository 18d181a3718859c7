#include <opcert/harness/measure/patterns.h>

#include <algorithm>
#include <bit>

namespace opcert::sweep {
namespace {

template <class Word>
void fill_words(const Patterns patterns, Word* words, Places places, std::int64_t room) {
  // Runs of a fixed length and one direction, which the compiler turns into vector stores.
  constexpr int run = 64;
  std::int64_t done = 0;
  for (; places.begin % run == 0 && done + run <= places.size(); done += run) {
    const std::uint32_t first = patterns.bits(places.begin + done);
    const std::uint32_t turn = places.begin + done < patterns.size() / 2 ? run - 1 : 0;
    for (std::uint32_t i = 0; i < run; ++i) words[done + i] = (first ^ turn) + (i ^ turn);
  }
  for (; done < places.size(); ++done) words[done] = patterns.bits(places.begin + done);
  std::fill(words + done, words + room, patterns.bits(places.end - 1));
}

}  // namespace

double Patterns::value(std::int64_t place) const {
  return dtype_ == f32 ? std::bit_cast<float>(bits(place)) : decode_16(dtype_, bits(place));
}

Places Patterns::between(double low, double high) const {
  const std::int64_t nans = (std::int64_t{1} << (info(dtype_).digits - 1)) - 1;  // of each sign
  const auto first_where = [&](auto is_past) {
    Places open{nans, size() - nans};
    while (open.size() > 0) {
      const std::int64_t middle = open.begin + open.size() / 2;
      open = is_past(value(middle)) ? Places{open.begin, middle} : Places{middle + 1, open.end};
    }
    return open.begin;
  };
  return {first_where([&](double x) { return x >= low; }),
          first_where([&](double x) { return x > high; })};
}

void Patterns::fill(std::byte* target, Places places, std::int64_t room) const {
  if (dtype_ == f32) {
    fill_words(*this, reinterpret_cast<std::uint32_t*>(target), places, room);
  } else {
    fill_words(*this, reinterpret_cast<std::uint16_t*>(target), places, room);
  }
}

Array Patterns::array(Places places, std::int64_t room) const {
  Array values(dtype_, room);
  fill(values.data(), places, room);
  return values;
}

}  // namespace opcert::sweep
