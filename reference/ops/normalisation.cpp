// batch_norm, group_norm and instance_norm: layer_norm's bound, on other rows of the input.
#include <opcert/reference/bounds/normaliser.h>
#include <opcert/reference/families.h>

namespace opcert {
namespace {

// The input is [batch, channel, ...], and a plane is one channel of one sample. A row is the
// elements that share their statistics.
struct ChannelRows {
  static ChannelRows of(const Call& call) {
    const Dims& shape = call.inputs[0].shape();
    ChannelRows rows{.channels = shape[1], .plane = shape.product(2, shape.size())};
    if (call.attrs.has("num_groups")) {
      rows.planes = rows.channels / call.attrs.integer("num_groups");
    } else {
      rows.across_batch = call.attrs.has("training");
      rows.own = call.attrs.flag(rows.across_batch ? "training" : "use_input_stats");
    }
    return rows;
  }

  static std::int64_t granule(const Call& call, int result) {
    const ChannelRows rows = of(call);
    if (result > 0) return rows.channels;
    if (!rows.own) return 1;
    return rows.across_batch ? call.inputs[0].size() : rows.planes * rows.plane;
  }

  // Calls visit(row) for each row that lies in this range of the input.
  template <class Visit>
  void for_each(const Values& input, const Range& range, Visit visit) const {
    if (across_batch) {
      return RowView(input, ~2U, {input.dtype()})
          .for_each<double>(0, channels, [&](std::int64_t, const RealRow& row) { visit(row); });
    }
    const Reals values = to_reals(input.read(range.begin, range.count));
    for (std::int64_t at = 0; at < range.count; at += planes * plane) {
      visit(RealRow(values.data() + at, planes * plane));
    }
  }

  std::int64_t channels;
  std::int64_t plane;
  std::int64_t planes = 1;  // in a row of one sample
  bool across_batch = false;
  bool own = true;  // else the running statistics count
};

template <class T>
Normaliser<T> running_normaliser(T mean, T variance, T eps, DType dtype, Accuracy accuracy) {
  using P = Precision<T>;
  const T narrow = narrow_unit(dtype, accuracy);
  const T flushed = accuracy == Accuracy::fast ? P::least_normal : 0;
  Normaliser<T> result{.underflow = 2 * P::underflow(accuracy),
                       .flushed = flushed,
                       .centre = mean,
                       .centre_error = narrow * std::abs(mean) + flushed};
  const T error = std::isfinite(variance) ? (P::unit + narrow) * (std::abs(variance) + 2 * eps) : 0;
  result.set_scale(variance + eps, error, error, 8 * P::unit + 3 * narrow);
  // x * scale - mean * scale meets NaN where (x - mean) * scale does not.
  if (!std::isfinite(mean) || !std::isfinite(variance)) result.leeway |= leeway::or_nan;
  return result;
}

template <class T>
Expected expect_channel_norm(const Call& call, const Range& range) {
  const Values& input = call.inputs[0];
  const DType dtype = input.dtype();
  const T eps = call.attrs.number("eps");
  const ChannelRows rows = ChannelRows::of(call);
  const auto parameter = [&](std::size_t index, double otherwise) -> Reals {
    const Values& given = call.inputs[index];
    return given.is_absent() ? Reals::Constant(rows.channels, otherwise) : to_reals(given.all());
  };
  const std::size_t last = call.inputs.size() - 1;
  const bool has_parameters = !call.inputs[last - 1].is_absent() || !call.inputs[last].is_absent();
  const Reals weight = parameter(last - 1, 1);
  const Reals bias = parameter(last, 0);

  std::vector<RowNormaliser<T>> normalisers;
  if (rows.own) {
    rows.for_each(input, range,
                  [&](const RealRow& row) { normalisers.emplace_back(row, true, eps, call); });
  } else {
    const Reals mean = parameter(1, 0);
    const Reals variance = parameter(2, 1);
    for (std::int64_t c = 0; c < rows.channels; ++c) {
      normalisers.emplace_back(
          running_normaliser<T>(mean[c], variance[c], eps, dtype, call.accuracy));
    }
  }

  const Reals x = to_reals(input.read(range.begin, range.count));
  const bool by_channel = rows.across_batch || !rows.own;
  Estimates estimates(call, range.count);
  estimates.share_errors(range.count / std::max<std::int64_t>(std::ssize(normalisers), 1));
  for (std::int64_t i = 0; i < range.count; ++i) {
    const std::int64_t channel = (range.begin + i) / rows.plane % rows.channels;
    const RowNormaliser<T>& own =
        normalisers[by_channel ? channel : i / (rows.planes * rows.plane)];
    const auto element = [&](const Normaliser<T>& normalise) {
      const T reach = normalise.reach(x[i]);
      Estimate<T> y = normalise(x[i]);
      if (!rows.own && reach > Precision<T>::largest) y.leeway |= overflowed;
      if (!has_parameters) return y;
      return affine(y, reach, weight[channel], bias[channel], dtype, call.accuracy);
    };
    estimates.set(i, own.estimate(element));
  }
  return estimates.expected();
}

// A row's mean, or its unbiased variance.
template <class T>
Estimate<T> row_statistic(const RealRow& row, bool variance, DType dtype, Accuracy accuracy) {
  RowMoments<T> moments;
  moments.add(row);
  if (!moments.finite) return {not_a_number<T>, 0, overflowed};
  const Leeway leeway = moments.may_overflow() ? overflowed : leeway::none;
  if (!variance) return {moments.mean, moments.mean_error(accuracy), leeway};
  const T unbiased = moments.count / (moments.count - 1);
  const T shift = accuracy == Accuracy::fast ? narrow_rounding(dtype, std::abs(moments.mean)) : 0;
  const T error = moments.variance_error(accuracy) + shift * shift;
  return {moments.variance() * unbiased, error * unbiased, leeway};
}

// Each sample moves a copy of the running statistic, and the copies are averaged. A statistic and a
// copy may be stored in the running one's dtype.
template <class T>
Expected expect_running(const Call& call, int result) {
  using P = Precision<T>;
  const ChannelRows rows = ChannelRows::of(call);
  const ResultSpec& updated = call.results[result];
  const Reals before = to_reals(call.inputs[updated.updates].all());
  const T momentum = call.attrs.number("momentum");
  const T samples = rows.across_batch ? 1 : call.inputs[0].shape()[0];
  const T relative = (samples + 6) * P::unit + 3 * narrow_unit(updated.dtype, call.accuracy);
  std::vector<Estimate<T>> means(rows.channels);
  std::int64_t seen = 0;
  rows.for_each(call.inputs[0], {.count = call.inputs[0].size()}, [&](const RealRow& row) {
    const std::int64_t channel = seen++ % rows.channels;
    const Estimate<T> own =
        row_statistic<T>(row, updated.updates == 2, updated.dtype, call.accuracy);
    const T size = std::abs(own.value) + own.error;
    const T moved = (1 - momentum) * before[channel] + momentum * own.value;
    const T mass = (1 + std::abs(momentum)) * std::abs(before[channel]) + std::abs(momentum) * size;
    T error = std::abs(momentum) * (own.error + narrow_rounding(updated.dtype, size)) +
              relative * mass + 4 * samples * P::underflow(call.accuracy);
    if (!rows.across_batch) error += narrow_rounding(updated.dtype, std::abs(moved) + error);
    Estimate<T>& mean = means[channel];
    mean.value += moved / samples;
    mean.error += error / samples;
    mean.leeway |= own.leeway;
    if (!holds(updated.dtype, static_cast<double>(size)) || !(samples * mass <= P::largest)) {
      mean.leeway |= overflowed;
    }
  });
  Estimates estimates(call, rows.channels, result);
  for (std::int64_t c = 0; c < rows.channels; ++c) estimates.set(c, means[c]);
  return estimates.expected();
}

Expected expect_normalised(const Call& call, const Range& range) {
  return in_higher_precision(call.inputs[0].dtype(), [&]<class T>(T) {
    return range.result == 0 ? expect_channel_norm<T>(call, range)
                             : expect_running<T>(call, range.result);
  });
}

}  // namespace

std::vector<Reference> normalisation_references() {
  return {{"batch_norm", expect_normalised, ChannelRows::granule},
          {"group_norm", expect_normalised, ChannelRows::granule},
          {"instance_norm", expect_normalised, ChannelRows::granule}};
}

}  // namespace opcert
