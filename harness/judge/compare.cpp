// Elements are compared as bits, so that no conversion can hide a difference.
#include <opcert/harness/judge/compare.h>

#include <opcert/specs/error.h>
#include <opcert/specs/float_format.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cstring>

namespace opcert {
namespace {

// The bits of a real element, or of one part of a complex one, widened to 64.
class Format {
 public:
  explicit Format(DType dtype)
      : lane_bits_(to_dlpack(part_of(dtype)).bits),
        fraction_bits_(info(dtype).digits - 1),
        sign_(is_signed(dtype) ? std::uint64_t{1} << (lane_bits_ - 1) : 0),
        floating_(is_inexact(dtype)),
        packed_(is_packed(dtype)),
        minus_zero_(has_minus_zero(dtype) && !packed_),
        float_(floating_ ? dtype : f32) {}

  bool is_nan(std::uint64_t bits) const { return floating_ && !packed_ && float_.is_nan(bits); }
  bool is_infinite(std::uint64_t bits) const { return !is_finite(bits) && !is_nan(bits); }
  bool is_finite(std::uint64_t bits) const {
    return !floating_ || packed_ || float_.is_finite(bits);
  }
  bool is_signed_zero(std::uint64_t bits) const { return minus_zero_ && (bits & ~sign_) == 0; }
  std::uint64_t negated(std::uint64_t bits) const { return bits ^ sign_; }
  unsigned fraction_bits() const { return fraction_bits_; }

  // The fraction below the quiet bit, at the top of the word: casts keep its leading bits.
  std::uint64_t payload(std::uint64_t bits) const { return bits << (65 - fraction_bits_); }

  bool within(std::uint64_t bits, std::uint64_t low, std::uint64_t high) const {
    if (!packed_) return !is_nan(bits) && !is_nan(low) && !is_nan(high) && between(bits, low, high);
    const std::uint64_t first = 2 * sign_ - 1;
    return between(bits & first, low & first, high & first) &&
           between(bits >> lane_bits_, low >> lane_bits_, high >> lane_bits_);
  }

 private:
  bool between(std::uint64_t bits, std::uint64_t low, std::uint64_t high) const {
    return low == high ? bits == low : rank(low) <= rank(bits) && rank(bits) <= rank(high);
  }

  // Ordered as the values are, with both zeros alike.
  std::uint64_t rank(std::uint64_t bits) const {
    return floating_ && (bits & sign_) != 0 ? sign_ - (bits ^ sign_) : bits ^ sign_;
  }

  unsigned lane_bits_;
  unsigned fraction_bits_;
  std::uint64_t sign_;
  bool floating_;
  bool packed_;
  bool minus_zero_;
  FloatFormat float_;
};

int parts_of(DType dtype) { return is_complex(dtype) ? 2 : 1; }

std::uint64_t part_bits(const Array& values, std::int64_t part) {
  switch (size_of(part_of(values.dtype()))) {
    case 1: return values.as<std::uint8_t>()[part];
    case 2: return values.as<std::uint16_t>()[part];
    case 4: return values.as<std::uint32_t>()[part];
    default: return values.as<std::uint64_t>()[part];
  }
}

Leeway leeway_at(const Expected& expected, std::int64_t element) {
  if (expected.element_leeway.empty()) return expected.leeway;
  return expected.leeway | expected.element_leeway[element];
}

template <class Word>
class Comparer {
 public:
  Comparer(const Expected& expected, const Array& poison)
      : expected_(expected),
        format_(expected.value.dtype()),
        part_shift_(parts_of(expected.value.dtype()) - 1),
        value_(expected.value.as<Word>()),
        low_(expected.low.as<Word>()),
        high_(expected.high.as<Word>()),
        poison_(poison.as<Word>()) {}

  Comparison run(const Array& got) {
    const std::span<const Word> parts = got.as<Word>();
    for (std::size_t part = 0; part < parts.size(); ++part) {
      const Word bits = parts[part];
      if (bits == value_[part] || in_interval(bits, part)) continue;
      const Match match = second_look(bits, part);
      if (match == Match::right) continue;
      result_.matches.resize(got.size());
      Match& element = result_.matches[part >> part_shift_];
      element = std::max(element, match);
    }
    return std::move(result_);
  }

 private:
  bool in_interval(Word bits, std::size_t part) const {
    return !low_.empty() && format_.within(bits, low_[part], high_[part]);
  }

  template <class Test>
  bool any_alternative(std::size_t part, Test test) const {
    return std::ranges::any_of(expected_.alternatives,
                               [&](const Array& other) { return test(other.as<Word>()[part]); });
  }
  bool is_alternative(Word bits, std::size_t part) const {
    return any_alternative(part, [&](Word other) { return other == bits; });
  }

  Match excused(Word bits, std::size_t part, bool by_alternative) {
    result_.by_alternative |= by_alternative;
    result_.by_overflow |= !format_.is_finite(bits) && format_.is_finite(value_[part]);
    return Match::right;
  }

  // For bits that are neither the value nor inside the interval.
  Match second_look(Word bits, std::size_t part) {
    const Leeway allowed = leeway_at(expected_, static_cast<std::int64_t>(part >> part_shift_));
    const auto has = [&](Leeway one) { return (allowed & one) != 0; };
    if (has(leeway::unspecified)) return Match::right;
    if (is_alternative(bits, part)) return excused(bits, part, true);

    const bool poisoned = !poison_.empty() && bits == poison_[part & part_shift_];
    if (format_.is_nan(bits)) {
      const auto is_nan = [&](Word other) { return format_.is_nan(other); };
      const bool plainly =
          has(leeway::or_nan) || (has(leeway::nan_payload) && is_nan(value_[part]));
      if (plainly || (has(leeway::nan_payload) && any_alternative(part, is_nan))) {
        // A byte has so few NaNs that a right one may well be the poison.
        return poisoned && sizeof(Word) > 1 ? Match::poison_nan : excused(bits, part, !plainly);
      }
    }
    if (poisoned) return Match::unwritten;
    if (format_.is_infinite(bits) && has(leeway::or_infinity)) return excused(bits, part, false);
    if (format_.is_signed_zero(bits)) {
      const auto other = static_cast<Word>(format_.negated(bits));
      if (other == value_[part] || in_interval(other, part) || is_alternative(other, part)) {
        return has(leeway::zero_sign) ? Match::right : Match::zero_sign;
      }
    }
    return Match::wrong;
  }

  const Expected& expected_;
  Format format_;
  unsigned part_shift_;
  std::span<const Word> value_;
  std::span<const Word> low_;
  std::span<const Word> high_;
  std::span<const Word> poison_;
  Comparison result_;
};

// References can be users' own, and a short array here would be read past its end.
void check_fit(const Array& got, const Expected& expected) {
  const auto check = [&](const Array& array) {
    if (array.dtype() == got.dtype() && array.size() == got.size()) return;
    throw Error(strfmt("the reference gave {} elements of {} where {} of {} were asked for",
                       array.size(), name(array.dtype()), got.size(), name(got.dtype())));
  };
  check(expected.value);
  if (!expected.low.empty() || !expected.high.empty()) {
    check(expected.low);
    check(expected.high);
  }
  std::ranges::for_each(expected.alternatives, check);
  for (const Convention& one : expected.conventions) std::ranges::for_each(one.ways, check);
  if (!expected.element_leeway.empty() && std::ssize(expected.element_leeway) != got.size()) {
    throw Error(strfmt("the reference gave leeway for {} elements where {} were asked for",
                       expected.element_leeway.size(), got.size()));
  }
  const auto size = static_cast<std::size_t>(got.size());
  const bool has_typical = !expected.typical.sizes.empty();
  if (((has_typical || !expected.exact.empty()) && expected.exact.size() != size) ||
      (has_typical && expected.typical.sizes.size() != size) ||
      (!expected.typical.drifts.empty() && expected.typical.drifts.size() != size)) {
    throw Error(
        strfmt("the reference gave true values or typical errors for other than the {} "
               "elements that were asked for",
               size));
  }
}

}  // namespace

Comparison compare(const Array& got, const Expected& expected, const Array& poison) {
  check_fit(got, expected);
  if (got.empty() || std::memcmp(got.data(), expected.value.data(), got.size_bytes()) == 0) {
    return {};
  }
  switch (size_of(part_of(got.dtype()))) {
    case 1: return Comparer<std::uint8_t>(expected, poison).run(got);
    case 2: return Comparer<std::uint16_t>(expected, poison).run(got);
    case 4: return Comparer<std::uint32_t>(expected, poison).run(got);
    default: return Comparer<std::uint64_t>(expected, poison).run(got);
  }
}

bool may_become(const Array& values, const Array& poison) {
  if (!is_inexact(values.dtype()) || is_minifloat(values.dtype())) return false;
  const Format from(values.dtype());
  const Format to(poison.dtype());
  const std::uint64_t kept = ~std::uint64_t{0} << (65 - to.fraction_bits());
  for (std::int64_t part = 0; part < values.size() * parts_of(values.dtype()); ++part) {
    const std::uint64_t bits = part_bits(values, part);
    if (!from.is_nan(bits)) continue;
    for (int side = 0; side < parts_of(poison.dtype()); ++side) {
      if ((from.payload(bits) & kept) == to.payload(part_bits(poison, side))) return true;
    }
  }
  return false;
}

std::string element_text(const Array& values, std::int64_t index, bool bits) {
  const DType dtype = values.dtype();
  std::string text = to_string(values.get(index), dtype);
  if (dtype == boolean && part_bits(values, index) > 1) {
    return strfmt("{} as byte {}", text, part_bits(values, index));
  }
  const int parts = parts_of(dtype);
  for (int part = 0; bits && part < parts; ++part) {
    const std::uint64_t word = part_bits(values, index * parts + part);
    if (Format(dtype).is_nan(word)) text += strfmt(":{:#x}", word);
  }
  return text;
}

std::string allowed_text(const Expected& expected, std::int64_t index, bool bits) {
  const Leeway allowed = leeway_at(expected, index);
  if ((allowed & leeway::unspecified) != 0) return "anything";
  std::vector<std::string> choices;
  const auto add = [&](std::string text) {
    if (std::ranges::find(choices, text) == choices.end()) choices.push_back(std::move(text));
  };
  const auto text_of = [&](const Array& values) { return element_text(values, index, bits); };

  const bool has_interval =
      !expected.low.empty() && text_of(expected.low) != text_of(expected.high) &&
      (text_of(expected.low) + text_of(expected.high)).find("nan") == std::string::npos;
  add(has_interval ? text_of(expected.low) + " to " + text_of(expected.high)
                   : text_of(expected.value));
  for (const Array& alternative : expected.alternatives) {
    if (text_of(alternative) != text_of(expected.value)) add(text_of(alternative));
  }
  if ((allowed & leeway::or_infinity) != 0) add("an infinity");
  if ((allowed & leeway::or_nan) != 0) add("nan");
  return join(choices, " or ");
}

}  // namespace opcert
