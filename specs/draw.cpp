#include <opcert/specs/draw.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace opcert {

Draw::Draw(const Choices& choices, const Domain& domain, std::uint64_t seed)
    : choices_(choices), domain_(domain), random_(seed) {
  drawn_.call = choices.call;
}

std::int64_t Draw::spell(int axis, int rank) const {
  return choices_.negative_axes ? axis - std::max(rank, 1) : axis;
}

std::int64_t Draw::bad_axis(int rank) {
  const std::int64_t beyond =
      std::max(rank, 1) + (random_.chance(0.75) ? 0 : random_.between(1, 9));
  return choices_.negative_axes ? -beyond - 1 : beyond;
}

Integers Draw::some_axes(int most) {
  Integers axes{spell(axis(), rank())};
  for (int dim = 0; dim < rank() && std::ssize(axes) < most; ++dim) {
    if (dim == axis() || random_.chance(0.4)) continue;
    axes.push_back(random_.chance(0.75) ? spell(dim, rank()) : dim);
  }
  random_.shuffle(axes);
  return axes;
}

std::int64_t Draw::extent_like(int dim) {
  const std::int64_t extent = shape()[dim];
  std::int64_t step = dim == rank() - 1 ? domain_.inner_multiple : 1;
  // Extents that suit vector loads stay so, or mixed sizes would never reach a vector path.
  if (step == 1 && extent % 16 == 0 && extent > 0 && random_.chance(0.75)) step = 16;
  const std::int64_t steps = extent / step;
  return step * random_.between(std::max<std::int64_t>(steps / 2, 1), steps + (steps < 8 ? 2 : 1));
}

std::int64_t Draw::inner_extent(std::int64_t extent) const {
  const std::int64_t aligned = std::max<std::int64_t>(domain_.alignment / size_of(dtype()), 1);
  const std::int64_t step = std::lcm(domain_.inner_multiple, aligned);
  return std::min((extent + step - 1) / step, domain_.max_inner / step) * step;
}

Dims Draw::broadcastable() {
  Dims smaller = shape();
  if (smaller.empty()) return smaller;
  const int certain = random_.below(rank());
  for (int dim = 0; dim < rank(); ++dim) {
    if (dim == certain || random_.chance(0.25)) smaller[dim] = 1;
  }
  while (!smaller.empty() && smaller[0] == 1 && random_.chance(0.6)) smaller.erase(0);
  return smaller;
}

Scalar Draw::number(Category kind) {
  const bool everyday =
      random_.chance((dtype() == i32 || dtype() == i64) && kind == Category::integer ? 0.3 : 0.6);
  if (kind == Category::boolean) return random_.chance(0.5);
  if (kind == Category::integer) {
    if (everyday) return random_.between(-7, 7);
    return random_.pick<std::int64_t>({0, 1, -1, 127, 128, 255, 300, -129, 2049, 65536, 16777217,
                                       2147483647, -2147483649, 2147483648, 4294967295, 4294967296,
                                       4294967297, 9007199254740993, -9007199254740993});
  }
  double real = everyday ? random_.pick({0.5, 2.0, -1.5, 2.5, 0.1, -0.3, 3.0, 1.7})
                         : random_.pick({0.0, -0.0, 1.0, -1.0, 1e-10, 65536.0, 1e10, 1.0001});
  if (!everyday && domain_.non_finite && random_.chance(0.25)) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    real = random_.pick({infinity, -infinity, std::numeric_limits<double>::quiet_NaN()});
  }
  if (kind == Category::floating) return real;
  return std::complex(real, random_.pick({1.0, -2.5, 0.25}));
}

void Draw::tensor(const Dims& shape, DType dtype) {
  // Until the plan gives it data, it costs nothing to a rule that reads its values.
  drawn_.inputs.push_back(
      InputSpec::tensor(dtype, Layout::row_major(shape), DataSpec::of(DataKind::zeros)));
}

void Draw::tensor(const Dims& shape, DType dtype, DataSpec data) {
  inputs_with_data_.push_back(static_cast<int>(drawn_.inputs.size()));
  drawn_.inputs.push_back(InputSpec::tensor(dtype, Layout::row_major(shape), std::move(data)));
}

void Draw::store_by_columns() {
  Layout& layout = drawn_.inputs.back().layout;
  if (domain_.layouts < Layouts::unit_inner) layout = Layout::column_major(layout.shape);
}

void Draw::scalar(Scalar value) { drawn_.inputs.push_back(InputSpec::number(value)); }

void Draw::absent() { drawn_.inputs.push_back(InputSpec::absent()); }

}  // namespace opcert
