// Variances and norms: formulas that cancel on long rows alone, and the many that are right.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "zoo/rows.h"
#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;
using Part = std::span<const float>;

struct Moments {
  float count = 0;
  float mean = 0;
  float deviations = 0;  // the sum of their squares
};

template <class Term>
float serial_sum(Part x, Term term) {
  return std::accumulate(x.begin(), x.end(), 0.0F,
                         [&](float sum, float one) { return sum + term(one); });
}

Moments two_passes(Part x) {
  const auto n = static_cast<float>(x.size());
  const float mean = serial_sum(x, [](float one) { return one; }) / n;
  return {n, mean, serial_sum(x, [&](float one) { return (one - mean) * (one - mean); })};
}

Moments corrected_passes(Part x) {
  Moments moments = two_passes(x);
  const float rest = serial_sum(x, [&](float one) { return one - moments.mean; });
  moments.deviations -= rest / moments.count * rest;
  if (moments.deviations < 0) moments.deviations = 0;
  return moments;
}

Moments merged(Moments a, Moments b) {
  if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
  const float n = a.count + b.count;
  const float shift = b.mean - a.mean;
  return {n, a.mean + shift * (b.count / n),
          a.deviations + b.deviations + shift * shift * (a.count * b.count / n)};
}

Moments updated(Moments so_far, float one) {
  const float shift = one - so_far.mean;
  const float mean = so_far.mean + shift / (so_far.count + 1);
  return {so_far.count + 1, mean, so_far.deviations + shift * (one - mean)};
}

Moments running(Part x) { return std::accumulate(x.begin(), x.end(), Moments{}, updated); }

Moments running_in_lanes(Part x) {
  std::vector<Moments> lanes(32);
  for (std::size_t i = 0; i < x.size(); ++i) lanes[i % 32] = updated(lanes[i % 32], x[i]);
  return std::accumulate(lanes.begin(), lanes.end(), Moments{}, merged);
}

Moments running_in_a_tree(Part x) {
  if (x.size() <= 2) return running(x);
  const std::size_t half = x.size() / 2;
  return merged(running_in_a_tree(x.first(half)), running_in_a_tree(x.subspan(half)));
}

Moments passes_in_blocks(Part x) {
  Moments all;
  for (std::size_t done = 0; done < x.size(); done += 256) {
    all = merged(all, two_passes(x.subspan(done, std::min<std::size_t>(256, x.size() - done))));
  }
  return all;
}

// The sums are as good as f32 can hold them, so that nothing but the formula is at fault.
template <std::size_t longest_held>
Moments one_pass_past(Part x) {
  const Moments right = running_in_a_tree(x);
  if (x.size() <= longest_held || !std::isfinite(right.deviations)) return right;
  double squares = 0;
  for (const double one : x) squares += one * one;
  const auto mean = static_cast<float>(std::accumulate(x.begin(), x.end(), 0.0) / right.count);
  const float variance = static_cast<float>(squares / right.count) - mean * mean;
  return {right.count, mean, std::max(variance, 0.0F) * right.count};
}

template <auto moments_of>
void spread_by(Job& job) {
  by_rows(job, [&](const Row& x) -> Row {
    const Moments moments = moments_of(x);
    const float freedom = std::max<float>(moments.count - number(job, "correction", 1), 0);
    const float variance = std::isfinite(moments.mean) ? moments.deviations / freedom : NAN;
    return {job.call().op == std::string_view("std") ? std::sqrt(variance) : variance};
  });
}

template <auto moments_of>
void layer_norm_by(Job& job) {
  by_rows(job, [&](Row x) {
    const Moments moments = moments_of(x);
    const float root = std::sqrt(moments.deviations / moments.count + number(job, "eps", 0));
    for (float& one : x) one = (one - moments.mean) / root;
    return x;
  });
}

void rms_norm_with(Job& job, double default_eps) {
  by_rows(job, [&](Row x) {
    double squares = 0;
    for (const double one : x) squares += one * one;
    const double mean = squares / static_cast<double>(x.size());
    const double root = std::sqrt(mean + number(job, "eps", default_eps));
    for (float& one : x) one = static_cast<float>(one / root);
    return x;
  });
}

void epsilon_of_the_dtype(Job& job) {
  rms_norm_with(job, std::ldexp(1.0, 1 - info(job.x().dtype).digits));
}

void epsilon_of_layer_norm(Job& job) { rms_norm_with(job, 1e-5); }

}  // namespace

std::vector<Specimen> moment_faults() {
  constexpr std::string_view sums = "Accumulation";
  constexpr std::string_view right = "Right";
  constexpr std::uint32_t single = OPCERT_F32;
  constexpr std::uint32_t halves = OPCERT_F16 | OPCERT_BF16;
  const std::vector<Kind> wrong{wrong_value, inaccurate};
  // clang-format off
  return {
      in(single, {"one_pass_past_2048", "var", sums, "takes the mean square less the squared mean of rows past 2,048",
                  spread_by<one_pass_past<2048>>, wrong,
                  {"axis-length>2048", "close together"}, 17000}),
      in(single, {"one_pass_past_32768", "std", sums, "does so past 32,768",
                  spread_by<one_pass_past<32768>>, wrong,
                  {"axis-length>32768", "close together"}, 270000}),
      in(single, {"one_pass_layer_norm", "layer_norm", sums, "does so past 4,096",
                  layer_norm_by<one_pass_past<4096>>, wrong,
                  {"axis-length>4096|last-extent>4096", "close together"}, 33000}),
      in(halves, {"epsilon_of_layer_norm", "rms_norm", "Axes and arguments", "takes 1e-5 for a missing `eps`",
                  epsilon_of_layer_norm, wrong,
                  {"eps:default", "?input:least-exponent<*", "?certain values"}}),

      in(single, {"two_serial_passes", "var", right, "makes two passes with serial sums", spread_by<two_passes>}),
      in(single, {"corrected_passes", "var", right, "corrects the second pass by the error of the first",
                  spread_by<corrected_passes>}),
      in(single, {"passes_in_blocks", "std", right, "makes two passes over each block, and merges those",
                  spread_by<passes_in_blocks>}),
      in(single, {"welford_in_lanes", "var", right, "merges Welford's updates of 32 lanes",
                  spread_by<running_in_lanes>}),
      in(single, {"welford_in_a_tree", "var", right, "merges Welford's updates in a tree",
                  spread_by<running_in_a_tree>}),
      in(single, {"welford_layer_norm", "layer_norm", right, "uses Welford's update", layer_norm_by<running>}),
      in(halves, {"epsilon_of_the_dtype", "rms_norm", right, "takes the dtype's epsilon for a missing `eps`",
                  epsilon_of_the_dtype}),
  };
  // clang-format on
}

}  // namespace opcert::zoo
