#include <opcert/specs/element_source.h>

#include <opcert/specs/float_format.h>
#include <opcert/specs/random.h>

#include <Random123/philox.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

namespace opcert {
namespace {

__extension__ using Wide = unsigned __int128;

std::vector<Scalar> list_special_values(DType dtype) {
  if (dtype == boolean) return {false, true};
  if (is_integer(dtype)) {
    const auto low = std::get<std::int64_t>(lowest(dtype));
    const std::uint64_t high = ~std::uint64_t{0} >> (64 - info(dtype).digits);
    const Scalar minus_one = is_signed(dtype) ? std::int64_t{-1} : from_unsigned(high / 2 + 1);
    return {low,     highest(dtype),         std::int64_t{0}, minus_one, std::int64_t{1},
            low + 1, from_unsigned(high - 1)};
  }
  const double least_normal = std::ldexp(1.0, min_exponent(dtype));
  std::vector<Scalar> values;
  for (const double value :
       {std::numeric_limits<double>::quiet_NaN(), HUGE_VAL, 0.0, next_after(dtype, 0, 1),
        next_after(dtype, least_normal, -1), least_normal, to_double(highest(dtype)), 1.0}) {
    values.emplace_back(value);
    values.emplace_back(-value);
  }
  // The NaN that CUDA's arithmetic gives. Rounding its bits as a number's carries into the sign.
  values.emplace_back(std::bit_cast<double>(std::numeric_limits<std::int64_t>::max()));
  std::erase_if(values, [&](const Scalar& value) { return !holds(dtype, value); });
  return values;
}

// As random_bits, which the loops here cannot afford to call.
inline std::array<std::uint64_t, 2> philox(std::uint64_t seed, std::uint64_t counter) {
  const auto bits = r123::Philox2x64()({{counter, 0}}, {{seed}});
  return {bits[0], bits[1]};
}

// The sum of eight 16-bit uniforms: its mean is 262140.5 and its deviation 53509.919.
double near_normal(std::array<std::uint64_t, 2> bits) {
  constexpr std::uint64_t lanes = 0x0000ffff0000ffff;
  const std::uint64_t pairs =
      (bits[0] & lanes) + (bits[0] >> 16U & lanes) + (bits[1] & lanes) + (bits[1] >> 16U & lanes);
  const auto sum = static_cast<std::int64_t>((pairs & 0xffffffffU) + (pairs >> 32U));
  // Without a fraction below the sum's steps, f32 and f64 would have few significant bits.
  return static_cast<double>(sum) + unit_interval(bits[0] * (bits[1] | 1U));
}

// As Array::set does, to every `pitch` bytes. No value is NaN.
void store_run(std::span<const double> values, DType dtype, std::byte* target, std::int64_t pitch) {
  const auto each = [&](auto convert) {
    for (const double value : values) {
      const auto element = convert(value);
      std::memcpy(target, &element, sizeof element);
      target += pitch;
    }
  };
  const auto whole = [&]<class T>(T /*type*/) {
    each([](double value) {
      using Limits = std::numeric_limits<T>;
      if (value >= static_cast<double>(Limits::max())) return Limits::max();
      return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<T>(value);
    });
  };
  switch (dtype) {
    case boolean: return each([](double value) { return static_cast<std::uint8_t>(value != 0); });
    case u8: return whole(std::uint8_t{});
    case i8: return whole(std::int8_t{});
    case i16: return whole(std::int16_t{});
    case i32: return whole(std::int32_t{});
    case i64: return whole(std::int64_t{});
    case u16: return whole(std::uint16_t{});
    case u32: return whole(std::uint32_t{});
    case u64: return whole(std::uint64_t{});
    case f16:
    case bf16: return each([&](double value) { return encode_16(dtype, value); });
    case f32: return each([](double value) { return static_cast<float>(value); });
    case f64: return each([](double value) { return value; });
    default: break;
  }
  Array byte(dtype, 1);
  each([&](double value) {
    byte.set(0, value);
    return *byte.data();
  });
}

// With sizes that the compiler knows, so that it is no call.
inline void copy_element(std::byte* target, const void* source, int size) {
  switch (size) {
    case 1: std::memcpy(target, source, 1); break;
    case 2: std::memcpy(target, source, 2); break;
    case 4: std::memcpy(target, source, 4); break;
    default: std::memcpy(target, source, 8);
  }
}

}  // namespace

const std::vector<Scalar>& special_values(DType dtype) {
  static const auto all = [] {
    std::array<std::vector<Scalar>, dtype_table.size()> lists;
    for (const DType one : known_dtypes.list()) {
      lists[static_cast<int>(one)] = list_special_values(part_of(one));
    }
    return lists;
  }();
  return all[static_cast<int>(dtype)];
}

ElementSource::ElementSource(const DataSpec& data, DType dtype, const Dims& shape)
    : data_(data),
      shape_(shape),
      dtype_(dtype),
      part_(part_of(dtype)),
      lowest_(to_double(lowest(dtype))),
      highest_(to_double(highest(dtype))) {
  if (info(data.kind).has_axis && !shape.empty()) {
    axis_length_ = shape[data.axis];
    axis_stride_ = shape.product(data.axis + 1, shape.size());
  }
}

bool ElementSource::comes_in_runs() const {
  return data_.kind == DataKind::uniform || data_.kind == DataKind::normal ||
         data_.kind == DataKind::distinct ||
         (data_.kind == DataKind::bool_bytes && dtype_ != boolean);
}

void ElementSource::write(std::int64_t index, std::int64_t count, Array& target,
                          std::int64_t position) const {
  write_alike(index, count, target, position);
  if (!is_packed(dtype_) || !info(data_.kind).seeded) return;
  // The second lanes are drawn apart from the first.
  DataSpec redrawn = data_;
  redrawn.seed = ~data_.seed;
  Array second(dtype_, count);
  ElementSource(redrawn, dtype_, shape_).write_alike(index, count, second, 0);
  for (std::int64_t i = 0; i < count; ++i) {
    std::byte& lanes = *target.at(position + i);
    lanes = (lanes & std::byte{0x0f}) | (*second.at(i) & std::byte{0xf0});
  }
}

void ElementSource::write_alike(std::int64_t index, std::int64_t count, Array& target,
                                std::int64_t position) const {
  if (data_.kind == DataKind::exact && count > 0) {
    write_exact(index, data_.seed, count, target.at(position));
    if (is_complex(dtype_))
      write_exact(index, ~data_.seed, count, target.at(position) + size_of(part_));
    return;
  }
  if (!comes_in_runs()) {
    for (std::int64_t i = 0; i < count; ++i) write_one(index + i, target, position + i);
    return;
  }
  std::array<double, 256> buffer;  // NOLINT(*-member-init): `run` fills it
  const int parts = is_complex(dtype_) ? 2 : 1;
  for (std::int64_t done = 0; done < count; done += std::ssize(buffer)) {
    const auto values = std::span(buffer).first(std::min(count - done, std::ssize(buffer)));
    for (int side = 0; side < parts; ++side) {
      run(index + done, side == 0 ? data_.seed : ~data_.seed, values);
      store_run(values, part_, target.at(position + done) + std::int64_t{side} * size_of(part_),
                size_of(dtype_));
    }
  }
}

void ElementSource::run(std::int64_t index, std::uint64_t seed, std::span<double> values) const {
  if (data_.kind == DataKind::normal) {
    for (double& value : values) value = near_normal(philox(seed, index++));
    for (double& value : values) {
      value = std::clamp(data_.a + data_.b * ((value - 262140.5) / 53509.919), lowest_, highest_);
    }
    if (is_inexact(part_)) return;
    for (double& value : values) value = std::nearbyint(value);
    return;
  }
  // The few values of a bool would repeat in a pattern that a wrong index could hide in, so its
  // distinct ones are random too.
  if (data_.kind != DataKind::distinct || part_ == boolean) {
    for (double& value : values) value = unit_interval(philox(seed, index++)[0]);
    return scale(values);
  }
  // Steps round a circle by the golden ratio, which keeps every run of values far apart. A shift by
  // a Fibonacci number comes back close to where it began; a jump in each block of 16 breaks that.
  constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
  std::uint64_t jump = philox(seed, index / 16)[0];
  for (double& value : values) {
    value = unit_interval(jump + golden * index);
    if (++index % 16 == 0) jump = philox(seed, index / 16)[0];
  }
  scale(values);
}

void ElementSource::write_one(std::int64_t index, Array& target, std::int64_t position) const {
  if (data_.kind == DataKind::bits && dtype_ != boolean) {
    // Types wider than 16 bits step by an odd number that moves every byte.
    const Wide step =
        size_of(dtype_) <= 2 ? 1 : Wide{0x9e3779b97f4a7c15} << 64U | 0x9e3779b97f4a7c15;
    const Wide pattern = static_cast<std::int64_t>(data_.a) + step * index;
    std::memcpy(target.at(position), &pattern, size_of(dtype_));
  } else if (data_.kind == DataKind::bool_bytes && dtype_ == boolean) {
    constexpr std::array<std::uint8_t, 8> bytes{0, 0, 0, 1, 2, 4, 128, 255};
    *target.at(position) = std::byte{bytes[random_bits(data_.seed, index)[0] % bytes.size()]};
  } else if (is_complex(dtype_) && info(data_.kind).seeded) {
    target.set(position, std::complex(to_double(part(index, data_.seed)),
                                      to_double(part(index, ~data_.seed))));
  } else {
    target.set(position, part(index, data_.seed));
  }
}

Scalar ElementSource::part(std::int64_t index, std::uint64_t seed) const {
  const auto bits = [&] { return random_bits(seed, index); };
  const auto in_range = [&](double value) { return std::clamp(value, lowest_, highest_); };
  const auto real_index = static_cast<double>(index);
  switch (data_.kind) {
    case DataKind::custom:
    case DataKind::zeros: return 0.0;
    case DataKind::constant: return data_.value;
    case DataKind::eye: {
      if (shape_.size() < 2) return index == 0;
      return index % shape_.back() == index / shape_.back() % shape_[shape_.size() - 2];
    }
    case DataKind::arange: return in_range(data_.a + data_.b * real_index);
    case DataKind::linspace: {
      const double t = real_index / std::max(static_cast<double>(shape_.product() - 1), 1.0);
      return in_range(data_.a * (1 - t) + data_.b * t);
    }
    case DataKind::bernoulli: return unit_interval(bits()[0]) < data_.a;
    case DataKind::special: {
      const Bits drawn = bits();
      const std::vector<Scalar>& special = special_values(part_);
      if (unit_interval(drawn[0]) < data_.a) return special[drawn[1] % special.size()];
      return in_range(16 * unit_interval(drawn[1]) - 8);
    }
    case DataKind::integers: {
      const auto low = static_cast<std::int64_t>(std::ceil(in_range(data_.a)));
      const auto high = std::max(low, static_cast<std::int64_t>(std::floor(in_range(data_.b))));
      const std::uint64_t span = static_cast<std::uint64_t>(high) - low + 1;
      return static_cast<std::int64_t>(low + bits()[0] % span);
    }
    case DataKind::permutation: return permutation(index);
    case DataKind::ties: return tie(bits());
    case DataKind::cast_edges: return cast_edge(bits());
    case DataKind::fp8_edges: return fp8_edge(bits());
    case DataKind::big_integers: return big_integer(bits());
    case DataKind::wide: return wide(bits());
    case DataKind::bits: return index % 2 != 0;
    case DataKind::uniform:
    case DataKind::normal:
    case DataKind::distinct:
    case DataKind::bool_bytes:
    case DataKind::exact: break;  // these are made many at a time
  }
  return {};
}

ElementSource::AxisPosition ElementSource::locate(std::int64_t index) const {
  const std::int64_t along = index / axis_stride_ % axis_length_;
  return {index - along * axis_stride_, along};
}

// To the values that lie those fractions of the way through [a, b]; all integers there are equally
// likely.
void ElementSource::scale(std::span<double> fractions) const {
  const bool ranged = data_.kind != DataKind::bool_bytes;
  const double low = std::clamp(ranged ? data_.a : 0, lowest_, highest_);
  const double high = std::clamp(ranged ? data_.b : 4, lowest_, highest_);
  if (is_inexact(part_)) {
    for (double& fraction : fractions) fraction = low * (1 - fraction) + high * fraction;
    return;
  }
  const double first = std::ceil(low);
  const double width = std::max(std::floor(high) - first + 1, 1.0);
  for (double& fraction : fractions) fraction = first + std::floor(fraction * width);
}

Scalar ElementSource::permutation(std::int64_t index) const {
  const auto limit = static_cast<std::uint64_t>(data_.a);
  const AxisPosition at = locate(index);
  const Bits bits = random_bits(data_.seed, at.row);
  std::uint64_t step = bits[0] % limit;
  while (std::gcd(step, limit) != 1) ++step;
  return clamped(static_cast<std::int64_t>((Wide{step} * at.along + bits[1]) % limit));
}

Scalar ElementSource::tie(Bits bits) const {
  // Mostly small multiples, and some up to where the type has no fraction left.
  const int width = bits[1] % 4 != 0 ? 3 : static_cast<int>(bits[1] / 4 % info(part_).digits);
  const auto multiple = static_cast<double>(bits[0] >> 1U & ((std::uint64_t{1} << width) - 1));
  const double value = (multiple + 0.5) * data_.a;
  return nudged((bits[0] & 1U) != 0 ? -value : value, bits[1] >> 32U);
}

Scalar ElementSource::cast_edge(Bits bits) const {
  if (!is_inexact(part_)) return big_integer(bits);
  constexpr std::array<DType, 3> narrower{f16, bf16, f32};
  const DTypeInfo& target = info(narrower[bits[1] % narrower.size()]);
  const auto odd = static_cast<double>((bits[0] >> (63U - target.digits)) | 1U);
  const double halfway = std::ldexp(odd, -target.digits);  // in (0, 2), between two target values
  double value = 0;
  switch (bits[1] >> 8U & 7U) {
    case 0: value = std::ldexp(1 - std::ldexp(0.5, -target.digits), target.max_exponent); break;
    case 1:
      value = std::ldexp(static_cast<double>(bits[0] >> 1U & 7U) + 0.5,
                         3 - target.max_exponent - target.digits);
      break;
    case 2: {
      constexpr std::array<double, 10> limits{0.5, 1,     127,   128,    255,
                                              256, 32767, 32768, 0x1p31, 0x1p63};
      value = limits[(bits[0] >> 1U) % limits.size()];
      break;
    }
    default:
      value = std::ldexp(halfway < 1 ? halfway + 1 : halfway,
                         static_cast<int>(bits[1] >> 16U & 15U) - 6);
  }
  return nudged((bits[0] & 1U) != 0 ? -value : value, bits[1] >> 32U);
}

Scalar ElementSource::fp8_edge(Bits bits) const {
  constexpr std::array<DType, 5> formats{e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, e8m0};
  const FloatFormat target(formats[bits[1] % formats.size()]);
  const std::uint64_t choice = bits[1] >> 8U & 7U;
  const std::uint64_t code = (bits[0] >> 1U) % (choice == 0 ? 8 : target.largest());
  double value = (target.decode(code) + target.decode(code + 1)) / 2;
  if (choice == 1 || choice == 2) {
    // The largest value, the tie above it, and on past it.
    const double largest = target.decode(target.largest());
    const double step = largest - target.decode(target.largest() - 1);
    value = largest + step / 2 * static_cast<double>((bits[0] >> 1U) % 5);
  }
  return nudged((bits[0] & 1U) != 0 ? -value : value, bits[1] >> 32U);
}

Scalar ElementSource::big_integer(Bits bits) const {
  constexpr std::array<int, 11> exponents{7, 8, 11, 15, 16, 24, 31, 32, 53, 62, 63};
  const int top = std::min(info(part_).max_exponent, 63);
  const auto usable = std::ranges::upper_bound(exponents, top) - exponents.begin();
  if (usable == 0) return (bits[0] & 1U) != 0;
  // The two largest that fit come up as often as all the others.
  const auto pick = static_cast<std::int64_t>(bits[1] % (2 * usable));
  const int exponent =
      exponents[pick < usable ? pick : std::max<std::int64_t>(usable - 1 - pick % 2, 0)];
  const std::uint64_t power = std::uint64_t{1} << exponent;
  std::uint64_t magnitude = power + (bits[1] >> 8U) % 7 - 3;
  if ((bits[1] >> 16U & 3U) == 0) magnitude = power / 2 + (bits[0] >> 1U) % (power / 2);
  if ((bits[1] >> 16U & 7U) == 1 && exponent > 24) {
    // Beside a tie of f32, which a cast by way of f64 rounds twice.
    magnitude = power / 2 + (power >> 25U) * ((bits[0] >> 1U & 7U) | 1U) + (bits[1] >> 8U) % 3 - 1;
  }
  const bool negative = (bits[0] & 1U) != 0 && is_signed(part_);
  if (part_ == u64)
    return from_unsigned(exponent == 63 && (bits[0] & 1U) != 0 ? magnitude * 2 - 1 : magnitude);
  if (magnitude > std::numeric_limits<std::int64_t>::max()) {
    return clamped(negative ? std::numeric_limits<std::int64_t>::min()
                            : std::numeric_limits<std::int64_t>::max());
  }
  return clamped(static_cast<std::int64_t>(negative ? -magnitude : magnitude));
}

Scalar ElementSource::wide(Bits bits) const {
  const DTypeInfo& type = info(part_);
  const double least = is_inexact(part_) ? min_exponent(part_) + 1 - type.digits : 0;
  const double most = type.max_exponent - 1;
  const auto low = static_cast<int>(std::clamp(data_.a, least, most));
  const auto high = static_cast<int>(std::clamp(data_.b, least, most));
  const int exponent = low + static_cast<int>((bits[1] >> 1U) % (high - low + 1));
  const bool negative = (bits[1] & 1U) != 0 && (is_signed(part_) || part_ == boolean);
  if (part_ == boolean) return negative;
  if (is_integer(part_)) {
    const std::uint64_t magnitude = (bits[0] | 1ULL << 63U) >> (63 - exponent);
    return negative ? -static_cast<std::int64_t>(magnitude) : from_unsigned(magnitude);
  }
  const double fraction = static_cast<double>(bits[0] >> 12U) * 0x1p-52;
  const double magnitude = std::min(std::ldexp(1 + fraction, exponent), highest_);
  return negative ? -magnitude : magnitude;
}

// The second half of a row is the negative of the first, so the total stays small however long the
// row is, while no two neighbours cancel by design. Its first element is raised, so that a row that
// is left out does not sum to the right total.
void ElementSource::write_exact(std::int64_t index, std::uint64_t seed, std::int64_t count,
                                std::byte* target) const {
  constexpr std::uint64_t per_word = 32;  // two bits each
  const double minus = lowest_ >= 0 ? 1 : -1;
  const std::array<double, 8> values{1, minus, 2, 2 * minus, 3, 3 * minus, 4, 4 * minus};
  std::array<std::uint64_t, values.size()> elements{};
  store_run(values, part_, reinterpret_cast<std::byte*>(elements.data()), sizeof elements[0]);

  const std::int64_t half = axis_length_ / 2;
  std::int64_t along = locate(index).along;
  std::int64_t inner = index % axis_stride_;
  std::uint64_t word = ~0ULL;
  Bits drawn{};
  const int size = size_of(part_);
  const int pitch = size_of(dtype_);
  for (const std::int64_t end = index + count; index < end; ++index, target += pitch) {
    const bool mirrored = along >= half && along < 2 * half;
    const std::uint64_t source = mirrored ? index - half * axis_stride_ : index;
    if (source / per_word != word) drawn = philox(seed, word = source / per_word);
    const std::uint64_t place = source % per_word * 2;
    std::uint64_t which = (drawn[0] >> place & 3U) ^ static_cast<unsigned>(mirrored);
    if (along == 0) which += 2 + (drawn[1] >> place & 2U);
    copy_element(target, &elements[which], size);
    if (++inner < axis_stride_) continue;
    inner = 0;
    if (++along == axis_length_) along = 0;
  }
}

Scalar ElementSource::clamped(std::int64_t value) const {
  if (static_cast<double>(value) >= highest_) return part_ == i64 ? value : highest(part_);
  return static_cast<double>(value) < lowest_ ? lowest(part_) : value;
}

// `value` half of the time, and otherwise one of its two neighbours in the type.
Scalar ElementSource::nudged(double value, std::uint64_t bits) const {
  value = std::clamp(value, lowest_, highest_);
  if (!is_inexact(part_)) return value;
  constexpr std::array<int, 4> steps{0, 0, -1, 1};
  return std::clamp(next_after(part_, value, steps[bits % steps.size()]), lowest_, highest_);
}

}  // namespace opcert
