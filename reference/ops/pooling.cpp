// max_pool, avg_pool and adaptive_avg_pool: an extreme or a mean of each window.
#include <opcert/reference/bounds/terms.h>
#include <opcert/reference/families.h>
#include <opcert/specs/ops/window.h>
#include <opcert/specs/strfmt.h>

#include <functional>

namespace opcert {
namespace {

// The elements that one result is made of, in row-major order.
struct PoolWindow {
  std::vector<std::int64_t> positions;  // in their plane
  std::vector<double> values;
  std::int64_t padded = 1;  // their number, with the padding that the window covers
};

class PoolWindows {
 public:
  PoolWindows(const Call& call, int rank) : input_(call.inputs[0]) {
    const Dims& result = call.results[0].shape;
    places_ = Dims(std::span(result.end() - rank, rank));
    extents_ = Dims(std::span(input_.shape().end() - rank, rank));
    if (call.attrs.has("kernel_size")) {
      slides_ = *slides_of(extents_, per_dim(call.attrs, "kernel_size", rank, 1), call.attrs);
    }
  }

  std::int64_t granule() const { return places_.product(); }

  // Calls visit(i, window) for each element of a range of whole planes.
  void for_each(const Range& range,
                const std::function<void(std::int64_t, const PoolWindow&)>& visit) const {
    const std::int64_t places = places_.product();
    const std::int64_t plane = extents_.product();
    const std::int64_t planes = range.count / places;
    const Reals input = to_reals(input_.read(range.begin / places * plane, planes * plane));
    PoolWindow window;
    std::vector<std::int64_t> outer;
    for (std::int64_t place = 0; place < places; ++place) {
      window.positions = {0};
      window.padded = 1;
      const Dims at = unravel(place, places_);
      for (int dim = 0; dim < at.size(); ++dim) {
        outer.swap(window.positions);
        extend(dim, at[dim], outer, window);
      }
      for (std::int64_t i = 0; i < planes; ++i) {
        window.values.clear();
        for (const std::int64_t position : window.positions) {
          window.values.push_back(input[i * plane + position]);
        }
        visit(i * places + place, window);
      }
    }
  }

 private:
  // From the positions in the dims before `dim` to those with it.
  void extend(int dim, std::int64_t place, const std::vector<std::int64_t>& outer,
              PoolWindow& window) const {
    const std::int64_t extent = extents_[dim];
    Slide slide{.extent = extent};
    std::int64_t first = 0;
    if (slides_.empty()) {
      first = place * extent / places_[dim];
      slide.taps = ((place + 1) * extent - 1) / places_[dim] + 1 - first;
    } else {
      slide = slides_[dim];
      first = place * slide.stride - slide.padding;
    }
    window.padded *= std::min(slide.taps, extent + slide.padding - first);
    window.positions.clear();
    for (const std::int64_t before : outer) {
      for (std::int64_t tap = 0; tap < slide.taps; ++tap) {
        const std::int64_t at = first + tap * slide.dilation;
        if (at >= 0 && at < extent) window.positions.push_back(before * extent + at);
      }
    }
  }

  const Values& input_;
  Dims extents_;
  Dims places_;
  std::vector<Slide> slides_;  // none for an adaptive pool
};

// The first of the largest; or else the first NaN, or the last. Subnormals may count as zero.
std::int64_t window_winner(const std::vector<double>& values, bool last_nan, double flushed_below) {
  const auto seen = [&](std::int64_t i) {
    return std::abs(values[i]) < flushed_below ? 0 : values[i];
  };
  std::int64_t best = 0;
  for (std::int64_t i = 1; i < std::ssize(values); ++i) {
    const bool wins =
        std::isnan(values[i]) ? last_nan || !std::isnan(values[best]) : seen(i) > seen(best);
    if (wins) best = i;
  }
  return best;
}

Expected expect_max_pool(const Call& call, const Range& range, const PoolWindows& windows) {
  const DType dtype = call.results[0].dtype;
  std::vector<Leeway> leeways(range.count);
  const auto winners = [&](bool last_nan, double flushed_below) {
    Reals values = Reals::Constant(range.count, -std::numeric_limits<double>::infinity());
    Wholes positions = Wholes::Zero(range.count);
    windows.for_each(range, [&](std::int64_t i, const PoolWindow& window) {
      // A dilated window can miss the input.
      if (window.values.empty()) {
        if (range.result == 1) leeways[i] = leeway::unspecified;
        return;
      }
      const std::int64_t best = window_winner(window.values, last_nan, flushed_below);
      values[i] = std::abs(window.values[best]) < flushed_below ? 0 : window.values[best];
      positions[i] = window.positions[best];
    });
    return range.result == 0 ? from_reals(dtype, values) : from_wholes(i64, positions);
  };
  Expected expected{.value = winners(true, 0), .leeway = leeway::nan_payload | leeway::zero_sign};
  if (range.result == 1) expected.alternatives.push_back(winners(false, 0));
  if (call.accuracy == Accuracy::fast) {
    expected.alternatives.push_back(winners(true, std::ldexp(1.0, min_exponent(dtype))));
  }
  expected.element_leeway = std::move(leeways);
  return expected;
}

// A mean may be divided by each extent of the window in turn.
template <class T>
Expected expect_mean_pool(const Call& call, const Range& range, const PoolWindows& windows) {
  const Attrs& attrs = call.attrs;
  const bool counts_padding = attrs.has("count_include_pad") && attrs.flag("count_include_pad");
  const std::int64_t given = attrs.has("divisor_override") ? attrs.integer("divisor_override") : 0;
  Estimates estimates(call, range.count);
  windows.for_each(range, [&](std::int64_t i, const PoolWindow& window) {
    SumOfTerms<T> sum(call.accuracy);
    for (const double value : window.values) sum.add(value);
    const std::int64_t count = std::ssize(window.values);
    const T share = static_cast<T>(count) / (given != 0       ? given
                                             : counts_padding ? window.padded
                                                              : count);
    Estimate<T> mean = sum.mean(count);
    mean.value *= share;
    mean.error = mean.error * std::abs(share) + Precision<T>::error_of(mean.value, 1);
    estimates.set(i, mean);
  });
  return estimates.expected();
}

Expected expect_pool(const Call& call, const Range& range, int rank) {
  const PoolWindows windows(call, rank);
  if (call.attrs.has("return_indices")) return expect_max_pool(call, range, windows);
  return in_higher_precision(call.results[0].dtype,
                             [&]<class T>(T) { return expect_mean_pool<T>(call, range, windows); });
}

}  // namespace

std::vector<Reference> pooling_references() {
  std::vector<Reference> all;
  for (const char* kind : {"max", "avg", "adaptive_avg"}) {
    for (const int rank : {1, 2, 3}) {
      all.push_back(
          {strfmt("{}_pool{}d", kind, rank),
           [rank](const Call& call, const Range& range) { return expect_pool(call, range, rank); },
           [rank](const Call& call, int /*result*/) { return PoolWindows(call, rank).granule(); }});
    }
  }
  return all;
}

}  // namespace opcert
