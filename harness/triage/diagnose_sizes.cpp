// What a fault needs of sizes: thresholds on extents, element counts, rank, list length and span.
#include <opcert/harness/triage/resizer.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>

namespace opcert {
namespace {

std::optional<Case> resized(const Diagnoser& diagnoser, const Case& test, int operand, int dim,
                            std::int64_t extent) {
  for (const DimChoice::Match match : all_matches) {
    if (auto other = diagnoser.changed(test, {resize({operand, dim, match}, extent)})) return other;
  }
  return std::nullopt;
}

// Random data that fails where plain data has just passed, below the longest dim's threshold, may
// show another fault.
bool random_data_agrees(Diagnoser& diagnoser, const Resizer& resizer) {
  if (resizer.dims().empty() || !diagnoser.random_inputs.empty()) return true;
  const ExtentRange& range = resizer.dims()[0].range;
  const std::optional<Case> shorter = resizer.resized({{{0, range.failing - range.step}}});
  return diagnoser.effect_on(resizer.refilled(shorter, std::nullopt)) != Effect::gone ||
         diagnoser.effect_on(resizer.refilled(shorter, 1)) != Effect::stays;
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

// Without inputs there is no dim to resize, but an attribute that is off by one may take an element
// from the result. If some such call still fails, it is the values that count.
void ask_result_length(Diagnoser& diagnoser, std::int64_t least_told) {
  const Case& test = diagnoser.smallest();
  if (!test.inputs.empty()) return;
  const std::int64_t fewer = diagnoser.traits().measures.at("elements") - 1;
  if (fewer + 1 < least_told) return;
  Effect most = Effect::unknown;
  for (const auto& [name, value] : resolve_attrs(diagnoser.op(), test)) {
    const auto* whole = std::get_if<std::int64_t>(&value);
    if (whole == nullptr || *whole == INT64_MIN || *whole == INT64_MAX) continue;
    for (const std::int64_t other : {*whole - 1, *whole + 1}) {
      const std::optional<Case> shorter = diagnoser.changed(test, {with_attr(name, other)});
      if (!shorter || diagnoser.traits_of(*shorter).measures.at("elements") != fewer) continue;
      most = std::max(most, diagnoser.effect_on(shorter));
    }
  }
  if (most != Effect::gone) return;
  diagnoser.conclude(strfmt("elements>{}", fewer),
                     strfmt("there are more than {} elements", fewer));
}

// A single element may be the least of all the counts that fail.
void give_a_dim(Diagnoser& diagnoser) {
  const Case& base = diagnoser.base;
  if (base.inputs.empty() || !base.inputs[0].shape().empty()) return;
  const std::optional<Case> vector = diagnoser.changed(base, {add_leading_dim(diagnoser.op())});
  if (diagnoser.effect_inside(vector) == Effect::stays) diagnoser.base = *vector;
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
  if (diagnoser.has_condition_on("elements>")) return;
  ask_span(diagnoser);
  ask_list_length(diagnoser, 3);
  ask_rank(diagnoser, 3);
  ask_result_length(diagnoser, 5);
  give_a_dim(diagnoser);
  Resizer resizer(diagnoser, diagnoser.base);
  diagnoser.trusts_random_data = random_data_agrees(diagnoser, resizer);
  diagnose_relations(diagnoser, resizer);
  // That there are several heads says much, unless it is only what a layout needs.
  const bool is_dense = std::ranges::none_of(diagnoser.scope().conditions, [](const auto& one) {
    return one.ends_with(":non-contiguous");
  });
  diagnose_extents(diagnoser, resizer, is_dense && diagnoser.op().signature);
}

// Where nothing else matters, even the small sizes are the story.
void diagnose_small_sizes(Diagnoser& diagnoser) {
  const auto is_silent = [&] {
    return std::ranges::all_of(diagnoser.clauses(), [](const Clause& clause) {
      return clause.basis == Clause::Basis::plain_path;
    });
  };
  if (!is_silent()) return;
  ask_list_length(diagnoser, 2);
  ask_rank(diagnoser, 2);
  if (!is_silent()) return;
  Resizer resizer(diagnoser, diagnoser.base);
  diagnose_extents(diagnoser, resizer, true);
}

}  // namespace opcert
