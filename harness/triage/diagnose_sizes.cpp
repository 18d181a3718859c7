// What a fault needs of sizes: thresholds on extents, element counts, rank, list length and span.
#include <opcert/harness/triage/diagnoser.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>
#include <bit>
#include <map>

namespace opcert {
namespace {

// Below this, an extent is just what other conditions need to show, as a transpose needs 2 by 2.
constexpr std::int64_t least_remarkable = 5;

std::optional<Case> resized(const Diagnoser& diagnoser, const Case& test, int operand, int dim,
                            std::int64_t extent) {
  for (const DimChoice::Match match : all_matches) {
    if (auto other = diagnoser.changed(test, {resize({operand, dim, match}, extent)})) return other;
  }
  return std::nullopt;
}

class SizeDiagnoser {
 public:
  SizeDiagnoser(Diagnoser& diagnoser, int operand, int dim)
      : diagnoser_(diagnoser),
        shape_(diagnoser.smallest().inputs[operand].shape()),
        operand_(operand),
        dim_(dim),
        extent_(shape_[dim]) {}

  void run(bool at_any_size) {
    if (extent_ < 2 || at(extent_ - 1) == Effect::stays) return;
    const std::string remainder = remainder_words();
    if (extent_ < least_remarkable && !at_any_size && remainder.empty()) return;
    if (counts_elements()) {
      if (diagnoser_.has_condition_on("elements>")) return;
      const std::int64_t limit = shape_.product() / extent_ * (extent_ - 1);
      const std::string count = limit == 1 ? "there is more than one element"
                                           : strfmt("there are more than {} elements", limit);
      const bool says_both = !remainder.empty() && shape_.product() == extent_;
      return diagnoser_.conclude(
          strfmt("elements>{}", limit),
          says_both ? strfmt("{}, their number being {}", count, remainder) : count);
    }
    const Dims axes = axes_of(diagnoser_.op(), diagnoser_.smallest());
    const bool is_axis = std::ranges::count(axes, dim_) > 0;
    const bool is_last = dim_ == shape_.size() - 1 && dim_ > 0;
    const char* measure = is_axis ? "axis-length" : is_last ? "last-extent" : "extent";
    const char* subject = product_dim();
    if (subject == nullptr) subject = is_axis ? "the axis" : is_last ? "the last dim" : "a dim";
    // Longer dims are asked about first, and a lower bound on the same measure adds nothing.
    if (diagnoser_.has_condition_on(strfmt("{}>", measure))) return;
    const std::string longer = strfmt("longer than {}", extent_ - 1);
    const bool says_both = !remainder.empty() && extent_ >= least_remarkable;
    diagnoser_.conclude(strfmt("{}>{}", measure, extent_ - 1),
                        strfmt("{} is {}", subject,
                               says_both           ? longer + " and " + remainder
                               : remainder.empty() ? longer
                                                   : remainder));
  }

 private:
  // Its usual letter, if the dim is one of a matrix product's; the factors are the last two inputs.
  const char* product_dim() const {
    const int from_end = shape_.size() - dim_;
    if (diagnoser_.op().family != "product" || from_end > 2) return nullptr;
    const bool is_left = operand_ + 2 == std::ssize(diagnoser_.smallest().inputs);
    if (from_end == 1) return is_left ? "K" : "N";
    return operand_ + 1 == std::ssize(diagnoser_.smallest().inputs) ? "K" : "M";
  }

  std::optional<Case> sized(const Case& test, int dim, std::int64_t extent) const {
    return resized(diagnoser_, test, operand_, dim, extent);
  }

  Effect at(std::int64_t extent) {
    return extent == extent_ ? Effect::stays
                             : diagnoser_.effect_on(sized(diagnoser_.smallest(), dim_, extent));
  }

  // "odd" or "no multiple of 16", if longer extents pass exactly where they are such multiples.
  std::string remainder_words() {
    if (shape_.product() > most_frozen) return "";
    const bool only_multiples =
        extent_ >= 4 && at(extent_ + 1) == Effect::gone && at(2 * extent_) == Effect::stays &&
        at(2 * extent_ + 1) == Effect::gone && at(3 * extent_) == Effect::stays;
    if (only_multiples) return multiple_words();
    for (std::int64_t step = 2; step <= std::max<std::int64_t>(extent_, 2) && step <= 4096;
         step *= 2) {
      const std::int64_t next = (extent_ / step + 1) * step;
      if (extent_ % step == 0 || at(next) != Effect::gone) continue;
      if (at(next + step) != Effect::gone || at(next + 2 * step) != Effect::gone) continue;
      if (at(next + extent_ % step) != Effect::stays) return "";
      return step == 2 ? "odd" : strfmt("no multiple of {}", step);
    }
    return "";
  }

  // The extent may be the first multiple of a small step that is also past a threshold.
  std::string multiple_words() {
    for (std::int64_t step = 2; step < extent_ && extent_ % step == 0; step *= 2) {
      if (at(extent_ + step) == Effect::stays && at(extent_ + 3 * step) == Effect::stays) {
        return strfmt("a multiple of {}", step);
      }
    }
    // Values repeat in a longer tensor, which alone can make the multiples of any extent fail.
    const bool plausible = extent_ <= 16 || std::has_single_bit(0ULL + extent_);
    return plausible ? strfmt("a multiple of {}", extent_) : "";
  }

  // Whether the same number of elements fails when no dim is that long.
  bool counts_elements() {
    if (extent_ < 4)
      return shape_.size() == 1 && axes_of(diagnoser_.op(), diagnoser_.smallest()).empty();
    std::optional<Case> folded =
        diagnoser_.changed(diagnoser_.smallest(), {add_leading_dim(diagnoser_.op())});
    if (folded && folded->inputs[operand_].layout.rank() <= shape_.size()) return false;
    if (folded) folded = sized(*folded, dim_ + 1, (extent_ + 2) / 3);
    if (folded) folded = sized(*folded, 0, 3);
    return diagnoser_.effect_on(folded) == Effect::stays;
  }

  Diagnoser& diagnoser_;
  const Dims& shape_;
  int operand_;
  int dim_;
  std::int64_t extent_;
};

void ask_extents(Diagnoser& diagnoser, bool at_any_size) {
  const Case& test = diagnoser.smallest();
  std::map<std::int64_t, std::pair<int, int>, std::greater<>> places;  // the first of each extent
  for (int operand = 0; operand < std::min<int>(static_cast<int>(test.inputs.size()), 8);
       ++operand) {
    const Dims& shape = test.inputs[operand].shape();
    for (int dim = 0; dim < shape.size(); ++dim) places.try_emplace(shape[dim], operand, dim);
  }
  for (const auto& [extent, place] : places) {
    SizeDiagnoser(diagnoser, place.first, place.second).run(at_any_size);
  }
}

void ask_list_length(Diagnoser& diagnoser, std::int64_t least_told) {
  const Case& test = diagnoser.smallest();
  const auto count = std::ssize(test.inputs);
  if (count == 0 || param_of(diagnoser.op(), test, 0).type != ParamType::tensor_list) return;
  const Edit twice = [](Case& one) {
    one.inputs.push_back(one.inputs.back());
    return true;
  };
  if (count == 1 && diagnoser.effect(twice) == Effect::gone) {
    diagnoser.conclude("inputs<2", "there is just one input");
  }
  const Edit shorter = [](Case& one) {
    if (!one.inputs.empty()) one.inputs.pop_back();
    return true;
  };
  if (count >= least_told && diagnoser.needs(shorter)) {
    diagnoser.conclude(strfmt("inputs>{}", count - 1),
                       count == 2 ? "there is more than one input"
                                  : strfmt("there are more than {} inputs", count - 1));
  }
}

void ask_rank(Diagnoser& diagnoser, std::int64_t least_told) {
  const auto rank = diagnoser.traits().measures.find("rank");
  if (rank == diagnoser.traits().measures.end() || rank->second < least_told ||
      diagnoser.op().least_rank == diagnoser.op().most_rank ||
      rank->second <= diagnoser.op().least_rank || !diagnoser.resists(lower_rank)) {
    return;
  }
  diagnoser.conclude(strfmt("rank>{}", rank->second - 1),
                     strfmt("the rank is above {}", rank->second - 1));
}

void ask_span(Diagnoser& diagnoser) {
  const auto& measures = diagnoser.traits().measures;
  if (!measures.contains("span")) return;
  const auto span = static_cast<std::uint64_t>(measures.at("span"));
  if (span < (1U << 15U) || static_cast<std::int64_t>(span) < 64 * measures.at("elements")) return;
  if (!diagnoser.resists(simpler_layouts)) return;
  const int exponent = static_cast<int>(std::bit_width(span)) - 1;
  diagnoser.conclude(strfmt("span>{}", (std::int64_t{1} << exponent) - 1),
                     strfmt("an element lies 2^{} or more into its storage", exponent));
}

}  // namespace

// A case of gigabytes is seldom shrunk to its threshold, and leaves time for few questions. The
// first is whether it passes with fewer elements than the last power of two that it reaches.
void inquire_volume(Diagnoser& diagnoser) {
  constexpr std::int64_t least_told = std::int64_t{1} << 28;
  const Case& test = diagnoser.smallest();
  const auto size = [](const InputSpec& input) { return input.layout.numel(); };
  const auto largest = std::ranges::max_element(test.inputs, {}, size);
  if (diagnoser.is_minimal() || largest == test.inputs.end() || size(*largest) < least_told) return;
  const int exponent = static_cast<int>(std::bit_width(0ULL + size(*largest))) - 1;
  const std::int64_t limit = (std::int64_t{1} << exponent) - 1;
  const auto longest = std::ranges::max_element(largest->shape());
  const std::optional<Case> smaller = resized(
      diagnoser, test, static_cast<int>(largest - test.inputs.begin()),
      static_cast<int>(longest - largest->shape().begin()), limit / (size(*largest) / *longest));
  if (diagnoser.effect_on(smaller) != Effect::gone) return;
  diagnoser.conclude(strfmt("elements>{}", limit),
                     strfmt("there are about 2^{} elements or more", exponent));
}

void diagnose_sizes(Diagnoser& diagnoser) {
  ask_span(diagnoser);
  ask_extents(diagnoser, false);
  ask_list_length(diagnoser, 3);
  ask_rank(diagnoser, 3);
  if (diagnoser.has_conclusions()) return;
  // Nothing else matters, so even the small sizes are the story.
  ask_list_length(diagnoser, 2);
  ask_rank(diagnoser, 2);
  if (!diagnoser.has_conclusions()) ask_extents(diagnoser, true);
}

}  // namespace opcert
