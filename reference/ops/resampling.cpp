// interpolate and grid_sample: weighted sums of the elements around a coordinate, which a kernel
// has only within a few roundings.
#include <opcert/reference/bounds/estimates.h>
#include <opcert/reference/families.h>

#include <functional>

namespace opcert {
namespace {

// Along one dim, with an element at each whole number.
struct Coordinate {
  long double value = 0;
  double error = 0;
};

struct Tap {
  std::int64_t position;  // in the plane; negative for padding of zeros
  long double weight;
  double slack;  // the weight's error
};

// The taps of one place of the result. Those of a nearest mode are candidates, with any weight.
class Sampler {
 public:
  Sampler(const Call& call, const std::string& padding)
      : extents_(std::span(call.inputs[0].shape().begin() + 2, call.inputs[0].shape().end())),
        radius_(call.attrs.text("mode").starts_with("nearest") ? 0
                : call.attrs.text("mode") == "bicubic"         ? 2
                                                               : 1),
        aligned_(call.attrs.has("align_corners") && call.attrs.flag("align_corners")),
        zeros_(padding == "zeros"),
        repeats_(padding == "border"),
        unit_(call.results[0].dtype == f64 ? 0x1p-53 : 0x1p-24),
        narrow_(narrow_unit(call.results[0].dtype, call.accuracy)) {}

  const Dims& extents() const { return extents_; }
  bool is_nearest() const { return radius_ == 0; }
  bool is_aligned() const { return aligned_; }
  double unit() const { return unit_; }
  double narrow() const { return narrow_; }

  // Empty if a coordinate is too uncertain to judge by. The nearest element is the one below.
  void find_taps(std::span<const Coordinate> coordinates, std::vector<Tap>& taps) const {
    taps.assign(1, {0, 1, 0});
    for (int dim = 0; dim < extents_.size(); ++dim) {
      const auto& [value, error] = coordinates[dim];
      if (!(error < 0.25)) return taps.clear();
      const std::int64_t first = floor_of(value - error) - std::max(radius_ - 1, 0);
      const std::int64_t last = floor_of(value + error) + radius_;
      // No slope of a weight is above 1.5, and the cubic's terms reach 24.
      const double slack =
          radius_ == 2 ? 1.5 * error + 64 * unit_ + 2 * narrow_ : error + 2 * unit_ + narrow_;
      const std::int64_t known = std::ssize(taps);
      taps.resize(known * (last - first + 1));
      for (std::int64_t at = last; at >= first; --at) {
        const std::int64_t inside = padded(at, extents_[dim]);
        const auto weight = weight_at(std::abs(value - at));
        const auto size = static_cast<double>(std::abs(weight));
        for (std::int64_t i = 0; i < known; ++i) {
          const Tap& tap = taps[i];
          taps[(at - first) * known + i] = {
              tap.position < 0 || inside < 0 ? -1 : tap.position * extents_[dim] + inside,
              tap.weight * weight,
              tap.slack * (size + slack) + static_cast<double>(std::abs(tap.weight)) * slack};
        }
      }
    }
  }

 private:
  // The library's floor of a long double is many times slower.
  static std::int64_t floor_of(long double x) {
    const auto whole = static_cast<std::int64_t>(static_cast<double>(x));
    return whole > x ? whole - 1 : whole;
  }

  // The cubic is Keys's, with a = -3/4.
  long double weight_at(long double distance) const {
    if (distance >= radius_) return 0;
    if (radius_ == 1) return 1 - distance;
    if (distance < 1) return 1 - distance * distance * (2.25L - 1.25L * distance);
    return -0.75L * (distance - 1) * (distance - 2) * (distance - 2);
  }

  std::int64_t padded(std::int64_t at, std::int64_t extent) const {
    if (at >= 0 && at < extent) return at;
    if (zeros_) return -1;
    if (repeats_ || extent == 1) return std::clamp<std::int64_t>(at, 0, extent - 1);
    const std::int64_t period = aligned_ ? 2 * extent - 2 : 2 * extent;
    at = (at % period + period) % period;
    return at < extent ? at : period - at - (aligned_ ? 0 : 1);
  }

  Dims extents_;
  int radius_;
  bool aligned_;
  bool zeros_;  // outside the image; else its border repeats, or it is reflected
  bool repeats_;
  double unit_;
  double narrow_;
};

template <class T>
Estimate<T> blend_taps(const std::vector<Tap>& taps, const RealRow& plane, Accuracy accuracy,
                       double largest) {
  using P = Precision<T>;
  Estimate<T> sum;
  T mass = 0;
  for (const Tap& tap : taps) {
    const double x = tap.position < 0 ? 0 : plane[tap.position];
    const auto weight = static_cast<T>(tap.weight);
    if (std::isfinite(x) || std::abs(weight) > tap.slack) sum.value += weight * x;
    // The sign of an infinity depends on how its weights are gathered.
    if (std::isinf(x)) sum.leeway |= overflowed;
    if (!std::isfinite(x)) continue;
    sum.error += (tap.slack + (taps.size() + 4) * P::unit * std::abs(weight)) * std::abs(x);
    mass += std::abs(x);
  }
  if (mass > 0) sum.error += 2 * taps.size() * P::underflow(accuracy);
  if (2 * mass > largest) sum.leeway |= overflowed;
  return sum;
}

using Locate = std::function<void(std::int64_t image, std::int64_t place, std::span<Coordinate>)>;

std::int64_t sampled_plane(const Call& call, int result) {
  const Dims& shape = call.results[result].shape;
  return shape.product(2, shape.size());
}

// Calls visit(i, taps, plane, whether that is finite) for each element of a range of whole planes.
template <class Visit>
void for_each_sample(const Call& call, const Range& range, const Sampler& sampler,
                     const Locate& locate, Visit visit) {
  const std::int64_t channels = call.inputs[0].shape()[1];
  const std::int64_t places = sampled_plane(call, 0);
  const std::int64_t size = sampler.extents().product();
  const std::int64_t first = range.begin / places;
  const std::int64_t planes = range.count / places;
  const Reals input = to_reals(call.inputs[0].read(first * size, planes * size));
  const auto plane = [&](std::int64_t i) { return RealRow(input.data() + i * size, size); };
  std::vector<bool> finite(planes);
  for (std::int64_t i = 0; i < planes; ++i) finite[i] = plane(i).isFinite().all();
  std::vector<Coordinate> coordinates(sampler.extents().size());
  std::vector<Tap> taps;
  for (std::int64_t done = 0, count = 0; done < planes; done += count) {
    count = std::min(channels - (first + done) % channels, planes - done);
    for (std::int64_t place = 0; place < places; ++place) {
      locate((first + done) / channels, place, coordinates);
      sampler.find_taps(coordinates, taps);
      for (std::int64_t i = done; i < done + count; ++i)
        visit(i * places + place, taps, plane(i), finite[i]);
    }
  }
}

Expected expect_samples(const Call& call, const Range& range, const Sampler& sampler,
                        const Locate& locate) {
  const DType dtype = call.results[0].dtype;
  if (sampler.is_nearest()) {
    std::vector<Reals> choices{Reals::Zero(range.count)};
    Expected expected{.leeway = leeway::nan_payload | leeway::zero_sign,
                      .element_leeway = std::vector<Leeway>(range.count)};
    for_each_sample(call, range, sampler, locate,
                    [&](auto i, const auto& taps, const RealRow& plane, bool) {
                      if (taps.empty()) expected.element_leeway[i] = leeway::unspecified;
                      while (choices.size() < taps.size()) choices.push_back(Reals(choices[0]));
                      for (std::size_t k = 0; k < choices.size() && !taps.empty(); ++k) {
                        const std::int64_t position = taps[k % taps.size()].position;
                        choices[k][i] = position < 0 ? 0 : plane[position];
                      }
                    });
    expected.value = from_reals(dtype, choices[0]);
    for (const Reals& other : std::span(choices).subspan(1))
      expected.alternatives.push_back(from_reals(dtype, other));
    return expected;
  }
  Estimates estimates(call, range.count);
  const double least = next_after(dtype, 0, 1);
  in_higher_precision(dtype, [&]<class T>(T) {
    const double largest = sampler.narrow() > 0 ? to_double(highest(dtype))
                                                : static_cast<double>(Precision<T>::largest);
    for_each_sample(call, range, sampler, locate,
                    [&](auto i, const auto& taps, const RealRow& plane, bool finite) {
                      Estimate<T> sample = blend_taps<T>(taps, plane, call.accuracy, largest);
                      // Under `fast`, each term may be rounded to 16 bits, as a subnormal too.
                      if (sampler.narrow() > 0) sample.error += 2 * taps.size() * least;
                      if (taps.empty()) sample.leeway |= leeway::unspecified;
                      // At an edge, kernels differ in which elements they give a weight of zero.
                      if (!finite) sample.leeway |= leeway::or_nan;
                      estimates.set(i, sample);
                    });
  });
  return estimates.expected();
}

// Where the places of interpolate's result lie in the input, along one dim.
std::vector<Coordinate> scaled_coordinates(const Call& call, const Sampler& sampler, int dim) {
  const long double extent = sampler.extents()[dim];
  const long double places = call.results[0].shape[2 + dim];
  const long double step =
      call.attrs.has("size") ? extent / places : 1.0L / call.attrs.number("scale_factor");
  const long double centre = call.attrs.text("mode") == "nearest" ? 0 : 0.5;
  const auto coordinate = [&](std::int64_t place) -> Coordinate {
    if (sampler.is_aligned()) {
      const long double value = places > 1 ? place * (extent - 1) / (places - 1) : 0;
      return {value, 3 * sampler.unit() * static_cast<double>(value)};
    }
    const long double value = (place + centre) * step;
    if (!sampler.is_nearest()) {
      return {value - 0.5L, 4 * sampler.unit() * static_cast<double>(value + 1)};
    }
    // PyTorch finds the nearest element in f32, whatever the dtype.
    const bool exact =
        step == static_cast<float>(step) && value == static_cast<float>(value) && extent < 0x1p23;
    return {value, exact ? 0 : 3 * 0x1p-24 * static_cast<double>(value)};
  };
  std::vector<Coordinate> all(call.results[0].shape[2 + dim]);
  for (std::int64_t place = 0; place < std::ssize(all); ++place) all[place] = coordinate(place);
  return all;
}

Expected expect_interpolate(const Call& call, const Range& range) {
  const Sampler sampler(call, "border");
  const Dims& shape = call.results[0].shape;
  const Dims places(std::span(shape.begin() + 2, shape.end()));
  std::vector<std::vector<Coordinate>> known(places.size());
  for (int dim = 0; dim < places.size(); ++dim) known[dim] = scaled_coordinates(call, sampler, dim);
  return expect_samples(call, range, sampler,
                        [&](auto, std::int64_t place, std::span<Coordinate> coordinates) {
                          const Dims at = unravel(place, places);
                          for (int dim = 0; dim < at.size(); ++dim)
                            coordinates[dim] = known[dim][at[dim]];
                        });
}

Expected expect_grid_sample(const Call& call, const Range& range) {
  const Sampler sampler(call, call.attrs.text("padding_mode"));
  const int rank = sampler.extents().size();
  const std::int64_t places = sampled_plane(call, 0);
  const std::int64_t image_size = places * call.inputs[0].shape()[1];
  const std::int64_t first = range.begin / image_size;
  const std::int64_t images = (range.begin + range.count - 1) / image_size + 1 - first;
  const Reals grid = to_reals(call.inputs[1].read(first * places * rank, images * places * rank));
  return expect_samples(
      call, range, sampler,
      [&](std::int64_t image, std::int64_t place, std::span<Coordinate> coordinates) {
        for (int dim = 0; dim < rank; ++dim) {
          // The grid has x first.
          const long double given = grid[((image - first) * places + place + 1) * rank - 1 - dim];
          const long double extent = sampler.extents()[dim];
          const long double value = sampler.is_aligned() ? (given + 1) / 2 * (extent - 1)
                                                         : ((given + 1) * extent - 1) / 2;
          const auto reach = static_cast<double>((std::abs(given) + 1) * extent);
          coordinates[dim] = {sampler.is_nearest() ? value + 0.5L : value,
                              3 * (sampler.unit() + sampler.narrow()) * reach};
        }
      });
}

}  // namespace

std::vector<Reference> resampling_references() {
  return {{"interpolate", expect_interpolate, sampled_plane},
          {"grid_sample", expect_grid_sample, sampled_plane}};
}

}  // namespace opcert
