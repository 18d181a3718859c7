#include <opcert/specs/generate/data_classes.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace opcert {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

class DataDrawer {
 public:
  DataDrawer(const DataTarget& target, Random& random)
      : target_(target), dtype_(target.dtype), random_(random), seed_(random.bits() >> 40U) {
    // An integer type has too few values in a float's everyday range to tell positions apart.
    const double scale = is_integer(dtype_) && !is_packed(dtype_) ? 12 : 1;
    low_ = target.param.low * scale;
    high_ = target.param.high * scale;
    if (dtype_ == boolean) std::tie(low_, high_) = std::pair(0, 1);
    if (!target.shape.empty()) {
      length_ = target.shape[target.axis];
      stride_ = target.shape.product(target.axis + 1, target.shape.size());
    }
  }

  DataSpec draw(DataClass data_class, Position position) {
    const double reach = std::max(std::abs(low_), std::abs(high_));
    switch (data_class) {
      case DataClass::normal: return of(DataKind::normal, (low_ + high_) / 2, (high_ - low_) / 16);
      case DataClass::negative: return of(DataKind::uniform, -reach, -reach / 64);
      case DataClass::positive: return of(DataKind::uniform, reach / 64, reach);
      case DataClass::zeros: return DataSpec::of(DataKind::zeros);
      case DataClass::constant:
        return constant(is_inexact(dtype_) ? random_.pick({1.0, 0.1, -2.5}) : 1);
      case DataClass::few_values: return of(DataKind::integers, random_.pick({-2, -1, 0}), 2);
      case DataClass::sorted:
        return random_.chance(0.5) ? of(DataKind::linspace, low_, high_)
                                   : of(DataKind::linspace, high_, low_);
      case DataClass::wide: return DataSpec::of(DataKind::wide, seed_);
      case DataClass::tiny: return of(DataKind::wide, random_.pick({-12, -30}), -2);
      case DataClass::large: return large();
      case DataClass::ties: return of(DataKind::ties, target_.tie_unit, 0);
      case DataClass::cast_edges: return DataSpec::of(DataKind::cast_edges, seed_);
      case DataClass::big_integers: return DataSpec::of(DataKind::big_integers, seed_);
      case DataClass::some_special: return of(DataKind::special, 0.25, 0);
      case DataClass::all_special: return of(DataKind::special, 1, 0);
      case DataClass::bool_bytes: return DataSpec::of(DataKind::bool_bytes, seed_);
      case DataClass::clustered: return clustered();
      case DataClass::signed_zeros: return signed_zeros();
      case DataClass::points: return points();
      case DataClass::exact: return revealing();
      case DataClass::large_mean: return of(DataKind::normal, sign() * large_mean(), 1);
      case DataClass::nan:
        return placed(friendly(), std::numeric_limits<double>::quiet_NaN(), position);
      case DataClass::infinity: return placed(friendly(), infinity, position);
      case DataClass::minus_infinity: return placed(friendly(), -infinity, position);
      case DataClass::minus_zero: return placed(friendly(), -0.0, position);
      case DataClass::subnormal: return placed(friendly(), sign() * subnormal(), position);
      case DataClass::limit:
        return placed(friendly(), random_.chance(0.5) ? lowest(dtype_) : highest(dtype_), position);
      case DataClass::spike: return spike(position);
      case DataClass::hole: return placed(constant(1), 0.0, position);
      case DataClass::all_bits: return DataSpec::of(DataKind::bits);
      case DataClass::far_mean: return far_mean();
      case DataClass::friendly: break;
    }
    return friendly();
  }

 private:
  DataSpec of(DataKind kind, double a, double b) const { return DataSpec::of(kind, a, b, seed_); }
  DataSpec friendly() const { return of(DataKind::distinct, low_, high_); }
  DataSpec constant(double value) const { return DataSpec::constant(typed(value)); }
  double sign() { return random_.chance(0.5) && (is_signed(dtype_) || dtype_ == boolean) ? -1 : 1; }

  Scalar typed(const Scalar& value) const { return Array::of(dtype_, {&value, 1}).get(0); }

  // As large as leaves a spread of 1 a few bits.
  double large_mean() const {
    if (dtype_ == bf16) return 30;
    if (dtype_ == f16) return 200;
    // The bound on a variance grows with both the mean and the length.
    const double for_length = std::floor(4e6 / static_cast<double>(length_));
    return part_of(dtype_) == f32 ? std::clamp(for_length, 1500.0, 1e4) : 1e9;
  }

  DataSpec far_mean() {
    const auto distance = static_cast<double>(random_.between(5000, 12000));
    return of(DataKind::normal, sign() * distance, 1);
  }

  DataSpec large() {
    // Where an i64 is handled as two words, the lower one decides only among values near its top.
    if (dtype_ == i64 && random_.chance(0.6)) return of(DataKind::wide, 29, random_.pick({32, 33}));
    return of(DataKind::wide, 3, random_.pick({7, 10, 24}));
  }

  double subnormal() { return next_after(part_of(dtype_), 0, random_.pick({1, 3, 100})); }

  // Every operand has the same centre, so that they come close to each other too.
  DataSpec clustered() {
    const double side = (is_signed(dtype_) || dtype_ == boolean) && random_.chance(0.25) ? -1 : 1;
    if (is_inexact(dtype_)) {
      const double width =
          std::ldexp(1.0, std::max(-random_.pick({3, 3, 12, 30}), 4 - info(dtype_).digits));
      return of(DataKind::distinct, side, side + width);
    }
    const double centre = side * std::ldexp(1.0, std::min(info(dtype_).digits - 1, 53));
    DataSpec data = of(DataKind::integers, centre, centre + 6);
    // One element of each row stands out by the least that it can.
    if (target_.param.revealing == RevealingData::pit && side > 0)
      return at_edges(data, {centre - 1});
    if (target_.param.revealing == RevealingData::peak) return at_edges(data, {centre + 8});
    return data;
  }

  DataSpec signed_zeros() {
    const RevealingData revealing = target_.param.revealing;
    const bool below = revealing == RevealingData::peak ||
                       (revealing != RevealingData::pit && random_.chance(0.5));
    DataSpec data = below ? of(DataKind::integers, -2, 0) : of(DataKind::integers, 0, 2);
    const std::int64_t size = target_.shape.product();
    const std::int64_t first = random_.below(std::min<std::int64_t>(size, 5));
    data.patches = {{first, (size - first + 4) / 5, 5, typed(-0.0)}};
    return data;
  }

  DataSpec spike(Position position) {
    if (dtype_ == boolean) return placed(constant(0), true, position);
    DataSpec background = random_.chance(0.5) ? constant(0) : of(DataKind::distinct, -1, 1);
    return placed(std::move(background), random_.chance(0.7) ? 64 : 64 * sign(), position);
  }

  DataSpec revealing() {
    const bool unsigned_type = !is_signed(dtype_);
    const auto plain_share = [&] {
      if (is_inexact(dtype_)) return of(DataKind::distinct, -1, 1);
      return of(DataKind::distinct, unsigned_type ? 8 : -24, 24);
    };
    switch (target_.param.revealing) {
      case RevealingData::exact: break;
      case RevealingData::cofactor: {
        DataSpec data = of(DataKind::integers, 1, 3);
        // The second half of an exact row is the negative of the first.
        if (length_ > 64) data.period = length_ / 2 * stride_;
        return data;
      }
      case RevealingData::factors: return factors();
      case RevealingData::peak:
        return dtype_ == boolean ? at_edges(constant(0), {1}) : at_edges(plain_share(), {64});
      case RevealingData::pit:
        if (dtype_ == boolean) return at_edges(constant(1), {0});
        return at_edges(plain_share(), {unsigned_type ? 1.0 : -64.0});
      case RevealingData::peaks:
        // On a level row every element counts alike, and the sum is exact.
        if (random_.chance(0.25)) return constant(1);
        return at_edges(plain_share(), {64, 63, 64, 62, 63, 64, 63, 62});
      case RevealingData::one_true: return at_edges(constant(0), {1});
      case RevealingData::one_false: return at_edges(constant(1), {0});
    }
    DataSpec data = DataSpec::of(DataKind::exact, seed_);
    data.axis = target_.axis;
    return data;
  }

  // No run of these overflows, or, of integers, wraps to zero; and none is 1.
  DataSpec factors() {
    if (dtype_ == boolean) return at_edges(constant(1), {0});
    if (is_integer(dtype_)) {
      return length_ <= 32 ? of(DataKind::integers, 2, 5) : at_edges(constant(3), {5, 7, 11});
    }
    if (length_ > 4097) return at_edges(constant(-1), {2, -0.25, 3});
    const double spread = length_ <= 64 ? 0.25 : 0x1p-5;
    return of(DataKind::uniform, -1 - spread, -1 + spread);
  }

  // Puts `values` into each row: at its end, at its start and at the edges of blocks. One row's end
  // is always among the places, since tails are what kernels drop most.
  DataSpec at_edges(DataSpec data, std::initializer_list<double> values) {
    const std::int64_t rows = target_.shape.product() / length_;
    const std::int64_t marked = std::min<std::int64_t>(rows, values.size() > 1 ? 4 : 12);
    for (std::int64_t i = 0; i < marked; ++i) {
      // The last row first, then rows all over the tensor.
      const std::int64_t row = rows - 1 - (marked > 1 ? i * (rows - 1) / (marked - 1) : 0);
      std::int64_t turn = values.size() > 1 ? 0 : i;
      for (const double value : values) {
        const std::int64_t along = turn == 0 ? length_ - 1 : turn == 2 ? 0 : boundary();
        data.patches.push_back({row_start(row) + along * stride_, 1, 1, typed(value)});
        ++turn;
      }
    }
    return data;
  }

  DataSpec points() {
    DataSpec data = friendly();
    const std::vector<double>& list = target_.param.points;
    const std::int64_t size = target_.shape.product();
    const int first = random_.below(3 * std::max<std::int64_t>(std::ssize(list), 1));
    for (std::int64_t i = 0; i < std::min(size, 3 * std::ssize(list)); ++i) {
      const double point = list[(first + i) / 3 % std::ssize(list)];
      const int side = static_cast<int>((first + i) % 3) - 1;
      const double value =
          is_inexact(dtype_) ? next_after(part_of(dtype_), point, side) : std::trunc(point) + side;
      if (std::isfinite(value) && holds(dtype_, value))
        data.patches.push_back({i, 1, 1, typed(value)});
    }
    return data;
  }

  // The logical index of the first element of a row.
  std::int64_t row_start(std::int64_t row) const {
    return row / stride_ * stride_ * length_ + row % stride_;
  }

  // Next to a multiple of a power of two, where one block of a kernel ends and the next begins.
  std::int64_t boundary() {
    const std::int64_t block = std::int64_t{1} << random_.below(std::bit_width(0ULL + length_));
    const std::int64_t blocks = length_ / block;
    const std::int64_t edge = block * (random_.chance(0.5) ? blocks : random_.between(1, blocks));
    return std::min(edge - random_.below(2), length_ - 1);
  }

  DataSpec placed(DataSpec data, const Scalar& given, Position position) {
    const Scalar value = typed(given);
    const std::int64_t size = target_.shape.product();
    const std::int64_t rows = size / length_;
    const std::int64_t row = row_start(random_.between(0, rows - 1));
    const std::int64_t most = std::max<std::int64_t>(length_ - 1, 1);
    switch (position) {
      case Position::first: data.patches = {{0, 1, 1, value}}; break;
      case Position::last: data.patches = {{size - 1, 1, 1, value}}; break;
      case Position::somewhere: data.patches = {{random_.between(0, size - 1), 1, 1, value}}; break;
      case Position::boundaries:
        for (std::int64_t i = 0; i < std::min<std::int64_t>(rows, 8); ++i) {
          data.patches.push_back({row_start(i) + boundary() * stride_, 1, 1, value});
        }
        break;
      case Position::row_start: data.patches = {{row, (length_ + 1) / 2, stride_, value}}; break;
      case Position::all_but_last: data.patches = {{row, most, stride_, value}}; break;
      case Position::all_but_first:
        data.patches = {{row + (length_ - most) * stride_, most, stride_, value}};
        break;
      case Position::row: data.patches = {{row, length_, stride_, value}}; break;
      case Position::everywhere: return DataSpec::constant(value);
    }
    return data;
  }

  const DataTarget& target_;
  DType dtype_;
  Random& random_;
  std::uint64_t seed_;
  double low_;
  double high_;
  std::int64_t length_ = 1;
  std::int64_t stride_ = 1;
};

// A long tensor repeats its random values, which makes it as cheap as a copy. The period is a prime
// that divides no extent, so that rows still differ and a displaced element still shows.
void make_periodic(DataSpec& data, const Dims& shape) {
  const DataKindInfo& kind = info(data.kind);
  if (shape.product() <= 16384 || !kind.seeded || kind.has_axis || data.period != 0) return;
  data.period = shape.product() % 5003 == 0 ? 5009 : 5003;
}

}  // namespace

bool admits(const OpSpec& op, const Domain& domain, DataClass data_class) {
  switch (data_class) {
    case DataClass::some_special:
    case DataClass::all_special:
    case DataClass::nan:
    case DataClass::infinity:
    case DataClass::minus_infinity:
    case DataClass::all_bits: return domain.non_finite;
    case DataClass::points:
      return std::ranges::any_of(op.params, [](const Param& one) { return !one.points.empty(); });
    case DataClass::exact:
    case DataClass::large_mean: return op.accumulates;
    case DataClass::signed_zeros: return op.has_axis || op.promotes;
    case DataClass::sorted:
    case DataClass::spike:
    case DataClass::hole: return op.has_axis || op.accumulates;
    default: return true;
  }
}

bool suits(DType dtype, DataClass data_class) {
  switch (data_class) {
    case DataClass::friendly:
    case DataClass::zeros:
    case DataClass::constant:
    case DataClass::exact:
    case DataClass::spike:
    case DataClass::hole: return true;
    case DataClass::bool_bytes: return dtype == boolean;
    case DataClass::far_mean: return dtype == f32;
    case DataClass::negative: return is_signed(dtype);
    case DataClass::tiny:
    case DataClass::ties:
    case DataClass::cast_edges:
    case DataClass::large_mean:
    case DataClass::subnormal: return is_inexact(dtype);
    case DataClass::nan: return has_nan(dtype);
    case DataClass::infinity:
    case DataClass::minus_infinity: return has_infinity(dtype);
    case DataClass::minus_zero:
    case DataClass::signed_zeros: return has_minus_zero(dtype);
    default: return dtype != boolean;
  }
}

DataSpec draw_data(DataClass data_class, Position position, const DataTarget& target,
                   Random& random) {
  DataSpec data = DataDrawer(target, random).draw(data_class, position);
  make_periodic(data, target.shape);
  return data;
}

}  // namespace opcert
