#include <opcert/harness/tensor/quantisation.h>

#include <opcert/specs/strfmt.h>

#include <cmath>

namespace opcert::detail {
namespace {

void check_dtypes(const Quantisation& scheme) {
  const DType codes = scheme.codes;
  if (size_of(codes) != 1 || codes == boolean || codes == e8m0) {
    throw Error(strfmt("codes are i8, u8, an fp8, i4x2 or e2m1x2, not {}", name(codes)));
  }
  if (!is_floating(scheme.scales) || is_packed(scheme.scales)) {
    throw Error(strfmt("scales cannot be {}", name(scheme.scales)));
  }
  if (!scheme.zero_points) {
    if (!is_signed(codes)) throw Error(strfmt("codes of {} need zero points", name(codes)));
    return;
  }
  const DType points = *scheme.zero_points;
  const auto is_kept = [&](const Scalar& end) {
    return Array::of(points, {to_double(end)}).converted(f64).get(0) == Scalar(to_double(end));
  };
  if (!is_integer(codes) || is_packed(points) || !is_kept(lowest(codes)) ||
      !is_kept(highest(codes))) {
    throw Error(strfmt("codes of {} cannot have zero points of {}", name(codes), name(points)));
  }
}

}  // namespace

Quantiser::Quantiser(const Quantisation& scheme, const Dims& shape)
    : scheme_(scheme), shape_(shape) {
  check_dtypes(scheme);
  const int leading = shape.size() - scheme.block.size();
  if (leading < 0 ||
      std::ranges::any_of(
          scheme.block, [](auto size) { return size < 0; }) ||
      (shape.empty() && is_packed(scheme.codes))) {
    throw Error(strfmt("blocks of [{}] of {} do not suit shape [{}]", to_string(scheme.block),
                       name(scheme.codes), to_string(shape)));
  }
  for (int dim = 0; dim < shape.size(); ++dim) {
    const std::int64_t size = scheme.block.empty() ? 0
                              : dim < leading      ? 1
                                                   : scheme.block[dim - leading];
    block_.push_back(size == 0 || size > shape[dim] ? std::max<std::int64_t>(shape[dim], 1) : size);
    scale_shape_.push_back((shape[dim] + block_[dim] - 1) / block_[dim]);
  }
}

std::int64_t Quantiser::block_of(std::int64_t index) const {
  Dims position = unravel(index, shape_);
  for (int dim = 0; dim < position.size(); ++dim) position[dim] /= block_[dim];
  return ravel(position, scale_shape_);
}

// As it is stored, and never 0.
double Quantiser::scale_for(double low, double high) const {
  const double largest = to_double(highest(scheme_.codes));
  const double magnitude = std::max(-low, high);
  if (magnitude == 0) return 1;
  double scale = magnitude / largest;
  if (scheme_.zero_points) {
    scale = (high - low) / (largest - to_double(lowest(scheme_.codes)));
  } else if (scheme_.scales == e8m0) {
    scale = std::ldexp(1, std::ilogb(magnitude) - std::ilogb(largest));
  }
  const double least =
      std::ldexp(1, min_exponent(scheme_.scales) - info(scheme_.scales).digits + 1);
  return round_to(scheme_.scales, std::clamp(scale, least, to_double(highest(scheme_.scales))));
}

Quantised Quantiser::encode(const Array& values) const {
  const std::int64_t blocks = scale_shape_.product();
  std::vector<double> lows(blocks);
  std::vector<double> highs(blocks);
  for (std::int64_t i = 0; i < values.size(); ++i) {
    const double value = to_double(values.get(i));
    if (!std::isfinite(value)) throw Error(strfmt("{} cannot be quantised", value));
    const std::int64_t block = block_of(i);
    lows[block] = std::min(lows[block], value);
    highs[block] = std::max(highs[block], value);
  }

  const double least = to_double(lowest(scheme_.codes));
  const double largest = to_double(highest(scheme_.codes));
  Quantised result{Array(scheme_.codes, values.size()), Array(scheme_.scales, blocks)};
  if (scheme_.zero_points) result.zero_points = Array(*scheme_.zero_points, blocks);
  for (std::int64_t block = 0; block < blocks; ++block) {
    const double scale = scale_for(lows[block], highs[block]);
    result.scales.set(block, scale);
    if (!scheme_.zero_points) continue;
    result.zero_points.set(block, std::min(least - std::nearbyint(lows[block] / scale), largest));
  }
  for (std::int64_t i = 0; i < values.size(); ++i) {
    const std::int64_t block = block_of(i);
    double code = to_double(values.get(i)) / to_double(result.scales.get(block));
    if (is_integer(scheme_.codes)) code = std::nearbyint(code);
    if (scheme_.zero_points) code += to_double(result.zero_points.get(block));
    result.codes.set(i, std::clamp(code, least, largest));
  }
  return result;
}

Array Quantiser::decode(const Quantised& quantised) const {
  Array values(f64, quantised.codes.size());
  for (std::int64_t i = 0; i < values.size(); ++i) {
    const std::int64_t block = block_of(i);
    double code = to_double(quantised.codes.get(i));
    if (scheme_.zero_points) code -= to_double(quantised.zero_points.get(block));
    values.set(i, code * to_double(quantised.scales.get(block)));
  }
  return values;
}

}  // namespace opcert::detail
