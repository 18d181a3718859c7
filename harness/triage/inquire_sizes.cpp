// What a fault needs of sizes: thresholds on extents, element counts, rank, list length and span.
#include <opcert/harness/triage/inquiry.h>

#include <opcert/specs/operand_traits.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>
#include <map>

namespace opcert {
namespace {

// Below this, an extent is just what other conditions need to show, as a transpose needs 2 by 2.
constexpr std::int64_t least_remarkable = 5;

std::optional<Case> resized(const Inquiry& inquiry, const Case& test, int operand, int dim,
                            std::int64_t extent) {
  for (const DimChoice::Match match : all_matches) {
    if (auto other = inquiry.changed(test, {resize({operand, dim, match}, extent)})) return other;
  }
  return std::nullopt;
}

class SizeInquiry {
 public:
  SizeInquiry(Inquiry& inquiry, int operand, int dim)
      : inquiry_(inquiry),
        shape_(inquiry.smallest().inputs[operand].shape()),
        operand_(operand),
        dim_(dim),
        extent_(shape_[dim]) {}

  void run(bool at_any_size) {
    if (extent_ < 2 || at(extent_ - 1) == Effect::stays) return;
    const std::string remainder = remainder_words();
    if (extent_ < least_remarkable && !at_any_size && remainder.empty()) return;
    if (counts_elements()) {
      if (inquiry_.has_condition_on("elements>")) return;
      const std::int64_t limit = shape_.product() / extent_ * (extent_ - 1);
      const std::string count = limit == 1 ? "there is more than one element"
                                           : strfmt("there are more than {} elements", limit);
      const bool says_both = !remainder.empty() && shape_.product() == extent_;
      return inquiry_.conclude(
          strfmt("elements>{}", limit),
          says_both ? strfmt("{}, their number being {}", count, remainder) : count);
    }
    const Dims axes = axes_of(inquiry_.op(), inquiry_.smallest());
    const bool is_axis = std::ranges::count(axes, dim_) > 0;
    const bool is_last = dim_ == shape_.size() - 1 && dim_ > 0;
    const char* measure = is_axis ? "axis-length" : is_last ? "last-extent" : "extent";
    const char* subject = product_dim();
    if (subject == nullptr) subject = is_axis ? "the axis" : is_last ? "the last dim" : "a dim";
    // Longer dims are asked about first, and a lower bound on the same measure adds nothing.
    if (inquiry_.has_condition_on(strfmt("{}>", measure))) return;
    const std::string longer = strfmt("longer than {}", extent_ - 1);
    const bool says_both = !remainder.empty() && extent_ >= least_remarkable;
    inquiry_.conclude(strfmt("{}>{}", measure, extent_ - 1),
                      strfmt("{} is {}", subject,
                             says_both           ? longer + " and " + remainder
                             : remainder.empty() ? longer
                                                 : remainder));
  }

 private:
  // Its usual letter, if the dim is one of a matrix product's; the factors are the last two inputs.
  const char* product_dim() const {
    const int from_end = shape_.size() - dim_;
    if (!inquiry_.op().is_product() || from_end > 2) return nullptr;
    const bool is_left = operand_ + 2 == std::ssize(inquiry_.smallest().inputs);
    if (from_end == 1) return is_left ? "K" : "N";
    return operand_ + 1 == std::ssize(inquiry_.smallest().inputs) ? "K" : "M";
  }

  std::optional<Case> sized(const Case& test, int dim, std::int64_t extent) const {
    return resized(inquiry_, test, operand_, dim, extent);
  }

  Effect at(std::int64_t extent) {
    return extent == extent_ ? Effect::stays
                             : inquiry_.effect_on(sized(inquiry_.smallest(), dim_, extent));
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
      return shape_.size() == 1 && axes_of(inquiry_.op(), inquiry_.smallest()).empty();
    std::optional<Case> folded =
        inquiry_.changed(inquiry_.smallest(), {add_leading_dim(inquiry_.op())});
    if (folded && folded->inputs[operand_].layout.rank() <= shape_.size()) return false;
    if (folded) folded = sized(*folded, dim_ + 1, (extent_ + 2) / 3);
    if (folded) folded = sized(*folded, 0, 3);
    return inquiry_.effect_on(folded) == Effect::stays;
  }

  Inquiry& inquiry_;
  const Dims& shape_;
  int operand_;
  int dim_;
  std::int64_t extent_;
};

void ask_extents(Inquiry& inquiry, bool at_any_size) {
  const Case& test = inquiry.smallest();
  std::map<std::int64_t, std::pair<int, int>, std::greater<>> places;  // the first of each extent
  for (int operand = 0; operand < std::min<int>(static_cast<int>(test.inputs.size()), 8);
       ++operand) {
    const Dims& shape = test.inputs[operand].shape();
    for (int dim = 0; dim < shape.size(); ++dim) places.try_emplace(shape[dim], operand, dim);
  }
  for (const auto& [extent, place] : places) {
    SizeInquiry(inquiry, place.first, place.second).run(at_any_size);
  }
}

void ask_list_length(Inquiry& inquiry, std::int64_t least_told) {
  const Case& test = inquiry.smallest();
  const auto count = std::ssize(test.inputs);
  if (count == 0 || param_of(inquiry.op(), test, 0).type != ParamType::tensor_list) return;
  const Edit twice = [](Case& one) {
    one.inputs.push_back(one.inputs.back());
    return true;
  };
  if (count == 1 && inquiry.effect(twice) == Effect::gone) {
    inquiry.conclude("inputs<2", "there is just one input");
  }
  const Edit shorter = [](Case& one) {
    if (!one.inputs.empty()) one.inputs.pop_back();
    return true;
  };
  if (count >= least_told && inquiry.needs(shorter)) {
    inquiry.conclude(strfmt("inputs>{}", count - 1),
                     count == 2 ? "there is more than one input"
                                : strfmt("there are more than {} inputs", count - 1));
  }
}

void ask_rank(Inquiry& inquiry, std::int64_t least_told) {
  const auto rank = inquiry.traits().measures.find("rank");
  if (rank == inquiry.traits().measures.end() || rank->second < least_told ||
      inquiry.op().least_rank == inquiry.op().most_rank ||
      rank->second <= inquiry.op().least_rank || !inquiry.resists(lower_rank)) {
    return;
  }
  inquiry.conclude(strfmt("rank>{}", rank->second - 1),
                   strfmt("the rank is above {}", rank->second - 1));
}

void ask_span(Inquiry& inquiry) {
  const auto& measures = inquiry.traits().measures;
  if (!measures.contains("span")) return;
  const auto span = static_cast<std::uint64_t>(measures.at("span"));
  if (span < (1U << 15U) || static_cast<std::int64_t>(span) < 64 * measures.at("elements")) return;
  if (!inquiry.resists(simpler_layouts)) return;
  const int exponent = static_cast<int>(std::bit_width(span)) - 1;
  inquiry.conclude(strfmt("span>{}", (std::int64_t{1} << exponent) - 1),
                   strfmt("an element lies 2^{} or more into its storage", exponent));
}

}  // namespace

// A case of gigabytes is seldom shrunk to its threshold, and leaves time for few questions. The
// first is whether it passes with fewer elements than the last power of two that it reaches.
void inquire_volume(Inquiry& inquiry) {
  constexpr std::int64_t least_told = std::int64_t{1} << 28;
  const Case& test = inquiry.smallest();
  const auto size = [](const InputSpec& input) { return input.layout.numel(); };
  const auto largest = std::ranges::max_element(test.inputs, {}, size);
  if (inquiry.is_minimal() || largest == test.inputs.end() || size(*largest) < least_told) return;
  const int exponent = static_cast<int>(std::bit_width(0ULL + size(*largest))) - 1;
  const std::int64_t limit = (std::int64_t{1} << exponent) - 1;
  const auto longest = std::ranges::max_element(largest->shape());
  const std::optional<Case> smaller = resized(
      inquiry, test, static_cast<int>(largest - test.inputs.begin()),
      static_cast<int>(longest - largest->shape().begin()), limit / (size(*largest) / *longest));
  if (inquiry.effect_on(smaller) != Effect::gone) return;
  inquiry.conclude(strfmt("elements>{}", limit),
                   strfmt("there are about 2^{} elements or more", exponent));
}

void inquire_sizes(Inquiry& inquiry) {
  ask_span(inquiry);
  ask_extents(inquiry, false);
  ask_list_length(inquiry, 3);
  ask_rank(inquiry, 3);
  if (inquiry.has_conclusions()) return;
  // Nothing else matters, so even the small sizes are the story.
  ask_list_length(inquiry, 2);
  ask_rank(inquiry, 2);
  if (!inquiry.has_conclusions()) ask_extents(inquiry, true);
}

}  // namespace opcert
