// Reductions, scans, row ops and matrix products: wrong algorithms, and unusual ones that are
// right.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "zoo/rows.h"
#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

template <auto compute>
void rows(Job& job) {
  by_rows(job, compute);
}

float total(const Row& x) { return std::accumulate(x.begin(), x.end(), 0.0F); }
float count(const Row& x) { return static_cast<float>(x.size()); }

template <class Change>
Row mapped(Row x, Change change) {
  std::ranges::transform(x, x.begin(), change);
  return x;
}

// NaN if there is one.
float largest(const Row& x) {
  return std::accumulate(x.begin(), x.end(), -INFINITY,
                         [](float a, float b) { return b > a || std::isnan(b) ? b : a; });
}

float deviations(const Row& x) {
  const float mean = total(x) / count(x);
  return total(mapped(x, [&](float one) { return (one - mean) * (one - mean); }));
}

float freedom(const Job& job, const Row& x) {
  return std::max<float>(count(x) - number(job, "correction", 1), 0);
}

Row without_last_past(Row x, std::size_t length) {
  if (x.size() > length) x.pop_back();
  return x;
}

Row sum_in_f16(const Row& x) {
  return {std::accumulate(x.begin(), x.end(), 0.0F,
                          [](float a, float b) -> float { return round_to(f16, a + b); })};
}

Row sum_drops_one(Row x) { return {total(without_last_past(std::move(x), 100000))}; }

Row mean_of_padded_row(const Row& x) {
  return {total(x) / (x.size() > 1024 ? std::ceil(count(x) / 4) * 4 : count(x))};
}

Row prod_drops_tail(Row x) {
  x = without_last_past(std::move(x), 1024);
  return {std::accumulate(x.begin(), x.end(), 1.0F, std::multiplies())};
}

void one_pass_variance(Job& job) {
  by_rows(job, [&](const Row& x) -> Row {
    const float squares = total(mapped(x, [](float one) { return one * one; }));
    const float difference = squares - total(x) * total(x) / count(x);
    return {(difference < 0 ? 0 : difference) / freedom(job, x)};
  });
}

void correction_as_flag(Job& job) {
  by_rows(job, [&](const Row& x) -> Row {
    const float correction = number(job, "correction", 1) != 0 ? 1 : 0;
    return {std::sqrt(deviations(x) / (count(x) - correction))};
  });
}

Row max_from_zero(Row x) {
  x.push_back(0);
  return {largest(x)};
}

Row max_skips_nan(const Row& x) {
  return {
      std::accumulate(x.begin(), x.end(), NAN, [](float a, float b) { return std::fmax(a, b); })};
}

Row last_of_a_tie(const Row& x) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < x.size() && !std::isnan(x[best]); ++i) {
    if (!(x[i] < x[best])) best = i;
  }
  return {static_cast<float>(best)};
}

Row any_drops_tail(Row x) {
  const auto is_true = [](float one) { return one != 0; };
  return {std::ranges::any_of(without_last_past(std::move(x), 128), is_true) ? 1.0F : 0.0F};
}

Row logsumexp_of_infinity(const Row& x) {
  const float max = largest(x);
  return {max + std::log(total(mapped(x, [&](float one) { return std::exp(one - max); })))};
}

Row carry_of_one_block(Row x) {
  constexpr std::size_t block = 128;
  float carry = 0;
  float sum = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (i % block == 0) carry = std::exchange(sum, 0);
    sum += x[i];
    x[i] = carry + sum;
  }
  return x;
}

Row softmax_about(const Row& x, float max, std::size_t summed) {
  const Row terms = mapped(x, [&](float one) { return std::exp(one - max); });
  const float sum = total(without_last_past(terms, summed));
  return mapped(terms, [&](float term) { return term / sum; });
}
Row softmax_from_zero(const Row& x) { return softmax_about(x, max_from_zero(x)[0], SIZE_MAX); }
Row softmax_drops_tail(const Row& x) { return softmax_about(x, largest(x), 1024); }
// The running maximum starts at -infinity, and a block that holds nothing else leaves it there.
Row softmax_masked_block(const Row& x) {
  constexpr std::size_t block = 2048;
  const bool masked = x.size() > block && std::all_of(x.begin(), x.begin() + block,
                                                      [](float one) { return one == -INFINITY; });
  return softmax_about(x, masked ? NAN : largest(x), SIZE_MAX);
}

void eps_outside_root(Job& job) {
  by_rows(job, [&](const Row& x) {
    const float mean = total(x) / count(x);
    const float spread = std::sqrt(deviations(x) / count(x)) + number(job, "eps", 0);
    return mapped(x, [&](float one) { return (one - mean) / spread; });
  });
}

void squares_in_f16(Job& job) {
  by_rows(job, [&](const Row& x) {
    const Row squares = mapped(x, [](float one) -> float {
      return std::isinf(round_to(f16, one * one)) ? INFINITY : one * one;
    });
    const float root = std::sqrt(total(squares) / count(x) + number(job, "eps", 0x1p-23));
    return mapped(x, [&](float one) { return one / root; });
  });
}

// The right kernel gets the first factor with `change(k, value)` in place of each element.
void change_factor(Job& job, const std::function<double(std::int64_t, double)>& change) {
  job.misread(0, job.x());
  const Tensor& a = job.x();
  for (std::int64_t i = 0; i < a.numel(); ++i) a.set(i, change(i % a.inner(), a.real(i)));
  job.run();
}

void silent_tf32(Job& job) {
  change_factor(job, [](std::int64_t /*k*/, double value) {
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    return std::isfinite(value) ? std::ldexp(std::trunc(fraction * 2048) / 2048, exponent) : value;
  });
}

void tiles_drop_depth(Job& job) {
  const Tensor& result = job.result();
  const bool tiled = result.inner() > 32 && result.rows() > 32 && job.x().inner() > 32;
  const std::int64_t depth = job.x().inner() / (tiled ? 16 : 1) * (tiled ? 16 : 1);
  change_factor(job, [&](std::int64_t k, double value) { return k < depth ? value : 0; });
}

void zero_times_addend(Job& job) {
  const Tensor& values = job.right();
  const bool scales = number(job, "beta", 1) == 0 && job.x().shape() == values.shape();
  for (std::int64_t i = 0; scales && i < values.numel(); ++i) {
    values.set(i, values.real(i) + 0 * job.x().real(i));
  }
  job.result().assign(values);
}

Row running_mean(const Row& x) {
  if (!std::isfinite(total(mapped(x, [](float one) { return 2 * std::abs(one); })))) {
    return {total(x) / count(x)};
  }
  float mean = 0;
  for (std::size_t i = 0; i < x.size(); ++i) mean += (x[i] - mean) / static_cast<float>(i + 1);
  return {mean};
}

void welford(Job& job) {
  by_rows(job, [&](const Row& x) -> Row {
    float mean = 0;
    float squares = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const float shift = x[i] - mean;
      mean += shift * (1 / static_cast<float>(i + 1));
      squares = std::fma(shift, x[i] - mean, squares);
    }
    return {squares / freedom(job, x)};
  });
}

template <class Combine>
Row doubling_scan(Row x) {
  for (std::size_t distance = 1; distance < x.size(); distance *= 2) {
    for (std::size_t i = x.size() - 1; i >= distance; --i) x[i] = Combine()(x[i - distance], x[i]);
  }
  return x;
}

Row online_softmax(const Row& x) {
  const auto power = [](float exponent) { return std::exp2(exponent * 1.44269504F); };
  float max = std::numeric_limits<float>::lowest();
  float sum = 0;
  for (const float one : x) {
    const float higher = std::fmax(max, one);
    sum = sum * power(max - higher) + power(one - higher);
    max = higher;
  }
  return mapped(x, [&](float one) { return power(one - max) * (1 / sum); });
}

void scale_and_shift(Job& job) {
  by_rows(job, [&](const Row& x) {
    const float scale = 1 / std::sqrt(deviations(x) / count(x) + number(job, "eps", 0));
    const float shift = -(total(x) / count(x)) * scale;
    return mapped(x, [&](float one) { return one * scale + shift; });
  });
}

}  // namespace

std::vector<Specimen> row_faults() {
  constexpr std::string_view sums = "Accumulation";
  constexpr std::string_view tails = "Paths chosen by size, tails";
  constexpr std::string_view special = "NaN, infinity, −0, subnormal";
  constexpr std::string_view arguments = "Axes and arguments";
  constexpr std::string_view right = "Right";
  constexpr std::uint32_t single = OPCERT_F32;
  const std::vector<Kind> wrong{wrong_value, inaccurate};
  // clang-format off
  return {
      in(OPCERT_F16, {"sum_in_f16", "sum", sums, "keeps its running sum in f16",
                      rows<sum_in_f16>, wrong, {"?certain values", "?axis-length>*"}, 64}),
      in(single, {"sum_drops_one", "sum", tails, "drops the last of more than 100,000 terms",
                  rows<sum_drops_one>, wrong, {"axis-length>100000"}, 140000, Profile::standard}),
      in(single, {"mean_of_padded_row", "mean", tails, "divides a long row by its length in whole vectors",
                  rows<mean_of_padded_row>, wrong, {"axis-length>1024", "axis-length%4!=0"}, 2100}),
      in(single, {"prod_drops_tail", "prod", tails, "drops the last of more than 1,024 factors",
                  rows<prod_drops_tail>, {wrong_value, wrong_zero_sign},
                  {"axis-length>1024", "?certain values"}, 2100}),
      in(single, {"one_pass_variance", "var", sums, "takes the mean square less the squared mean",
                  one_pass_variance, wrong, {"close together"}, 64}),
      in(single, {"correction_as_flag", "std", arguments, "takes any correction but 0 for 1",
                  correction_as_flag, wrong, {"correction:given"}}),
      in(single, {"max_from_zero", "amax", "Ties", "starts its maximum at 0",
                  rows<max_from_zero>, wrong, {"values:negative"}}),
      in(single, {"max_skips_nan", "amax", special, "uses fmax, which passes over NaN",
                  rows<max_skips_nan>, wrong, {"values:nan"}}),
      in(single, {"last_of_a_tie", "argmax", "Ties", "gives the last of equal maxima",
                  rows<last_of_a_tie>, wrong, {"equal values"}, 200}),
      in(OPCERT_BOOL, {"any_drops_tail", "any", tails, "misses the last of more than 128 elements",
                       rows<any_drops_tail>, wrong,
                       {"axis-length>128", "?values:zero", "?certain values"}, 260}),
      in(single, {"logsumexp_of_infinity", "logsumexp", special, "subtracts an infinite maximum",
                  rows<logsumexp_of_infinity>, wrong, {"values:infinity"}}),
      in(single, {"carry_of_one_block", "cumsum", tails, "carries only the block before, not all of them",
                  rows<carry_of_one_block>, wrong, {"axis-length>256"}, 520}),
      in(single, {"softmax_from_zero", "softmax", special, "starts its maximum at 0, so that a row far below underflows",
                  rows<softmax_from_zero>, wrong, {"values:negative|least-value<*"}}),
      in(single, {"softmax_drops_tail", "softmax", tails, "leaves the last of more than 1,024 terms out of the sum",
                  rows<softmax_drops_tail>, wrong, {"axis-length>1024"}, 2100}),
      in(single, {"softmax_masked_block", "softmax", special, "gives NaN if its first block of 2,048 is all masked",
                  rows<softmax_masked_block>, wrong, {"values:infinity", "axis-length>2048"}, 4200}),
      in(single, {"eps_outside_root", "layer_norm", arguments, "adds eps to the deviation, not to the variance",
                  eps_outside_root, wrong, {"?certain values", "?close together", "?axis-length>1|last-extent>1"}}),
      in(OPCERT_F16, {"squares_in_f16", "rms_norm", sums, "lets squares overflow f16",
                      squares_in_f16, wrong, {"input:magnitude>255"}}),
      in(single, {"silent_tf32", "mm", "Rounding, casts", "cuts a factor to the 11 bits of TF32",
                  silent_tf32, {inaccurate, wrong_value}, {"?certain values", "?input:values:fraction"}}),
      in(OPCERT_BF16, {"tiles_drop_depth", "mm", tails, "its tiled path drops the last, partial step along K",
                       tiles_drop_depth, wrong, {"M>32", "N>32", "K>32", "K%16!=0"}, 2500}),
      in(single, {"zero_times_addend", "addmm", "Uninitialised output", "multiplies the input by a beta of 0",
                  zero_times_addend, wrong, {"beta:zero", "input:values:non-finite"}}),

      in(single, {"running_mean", "mean", right, "updates a running mean", rows<running_mean>}),
      in(single, {"welford", "var", right, "uses Welford's update, with reciprocals and FMA", welford}),
      in(single, {"doubling_cumsum", "cumsum", right, "scans in a tree", rows<doubling_scan<std::plus<>>>}),
      in(single, {"doubling_cumprod", "cumprod", right, "scans in a tree", rows<doubling_scan<std::multiplies<>>>}),
      in(single, {"online_softmax", "softmax", right, "rescales its sum at each new maximum, in base 2",
                  rows<online_softmax>}),
      in(single, {"scale_and_shift", "layer_norm", right, "folds the mean into a shift", scale_and_shift}),
  };
  // clang-format on
}

}  // namespace opcert::zoo
