// What a fault needs of two dims together: that they differ, that one is longer, or divides the
// other.
#include <opcert/harness/triage/resizer.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace opcert {
namespace {

struct Relation {
  std::string_view sign;
  std::string_view ending;  // of the condition
  std::string_view words;
  bool (*holds)(std::int64_t a, std::int64_t b);
};

constexpr auto relations = std::to_array<Relation>({
    {"!=", "", "differs from", [](std::int64_t a, std::int64_t b) { return a != b; }},
    {"==", "", "equals", [](std::int64_t a, std::int64_t b) { return a == b; }},
    {">", "", "is longer than", [](std::int64_t a, std::int64_t b) { return a > b; }},
    {">=", "", "is at least as long as", [](std::int64_t a, std::int64_t b) { return a >= b; }},
    {"%", "!=0", "is no multiple of", [](std::int64_t a, std::int64_t b) { return a % b != 0; }},
    {"%", "==0", "is a multiple of", [](std::int64_t a, std::int64_t b) { return a % b == 0; }},
});

// The effects at pairs of extents.
using Grid = std::map<std::pair<std::int64_t, std::int64_t>, Effect>;

struct Verdict {
  bool covers_failures = true;
  int passes_inside = 0;
  int passes_outside = 0;
  // Those of them at which each extent fails beside some other, so that neither alone is the cause.
  int passes_together = 0;
};

Verdict weigh(const Relation& relation, bool swapped, const Grid& grid) {
  std::set<std::int64_t> first;
  std::set<std::int64_t> second;
  for (const auto& [pair, effect] : grid) {
    if (effect != Effect::stays) continue;
    first.insert(pair.first);
    second.insert(pair.second);
  }
  Verdict verdict;
  for (const auto& [pair, effect] : grid) {
    const auto [a, b] = pair;
    const bool holds = swapped ? relation.holds(b, a) : relation.holds(a, b);
    if (effect == Effect::stays && !holds) verdict.covers_failures = false;
    if (effect != Effect::gone) continue;
    ++(holds ? verdict.passes_inside : verdict.passes_outside);
    if (!holds && first.contains(a) && second.contains(b)) ++verdict.passes_together;
  }
  return verdict;
}

// Of those that all failures have and that `suffices`, the one with the fewest passes.
std::optional<std::pair<const Relation*, bool>> best_relation(const Grid& grid,
                                                              bool (*suffices)(const Verdict&)) {
  std::optional<std::pair<const Relation*, bool>> best;
  int fewest = std::numeric_limits<int>::max();
  for (const Relation& relation : relations) {
    for (const bool swapped : {false, true}) {
      const Verdict verdict = weigh(relation, swapped, grid);
      if (!verdict.covers_failures || !suffices(verdict) || verdict.passes_inside >= fewest)
        continue;
      best = {&relation, swapped};
      fewest = verdict.passes_inside;
    }
  }
  return best;
}

void relate(Diagnoser& diagnoser, Resizer& resizer, int first, int second, Grid grid) {
  std::array subjects{own_subject(diagnoser, resizer.dims()[first]),
                      own_subject(diagnoser, resizer.dims()[second])};
  if (subjects[0].measure.empty() || subjects[1].measure.empty()) return;
  const ExtentRange& one = resizer.dims()[first].range;
  const ExtentRange& other = resizer.dims()[second].range;
  const std::int64_t a = one.failing;
  const std::int64_t b = other.failing;
  const std::int64_t s = std::lcm(one.step, other.step);
  const std::int64_t m = (std::max(a, b) / s + 3) * s;
  for (const auto& [x, y] : {std::pair{b, b},
                             {a, a},
                             {b, a},
                             {m, m},
                             {m, m + s},
                             {m + s, m},
                             {m + s, m + s},
                             {m, 2 * m},
                             {2 * m, m},
                             {2 * m, 2 * m},
                             {2 * m + s, m},
                             {m, 2 * m + s},
                             {3 * m, 2 * m},
                             {2 * m, 3 * m},
                             {m, b},
                             {a, m}}) {
    if (!best_relation(
            grid, [](const Verdict& v) { return v.passes_outside > 0 || v.passes_inside == 0; })) {
      return;
    }
    grid[{x, y}] = resizer.effect({{{first, x}, {second, y}}});
  }
  const auto best = best_relation(grid, [](const Verdict& v) { return v.passes_together >= 2; });
  if (!best) return;
  const auto [relation, swapped] = *best;
  if (swapped) std::swap(subjects[0], subjects[1]);
  diagnoser.conclude({{strfmt("{}{}{}{}", subjects[0].measure, relation->sign, subjects[1].measure,
                              relation->ending)},
                      strfmt("{} {} {}", subjects[0].words, relation->words, subjects[1].words),
                      Clause::Basis::tentative});
}

}  // namespace

void diagnose_relations(Diagnoser& diagnoser, Resizer& resizer) {
  const std::vector<FreeDim>& dims = resizer.dims();
  if (dims.size() < 2) return;
  std::vector<std::map<std::int64_t, Effect>> answers(dims.size());
  for (int i = 0; i < std::ssize(dims); ++i) {
    const auto effect_at = [&](std::int64_t extent) { return resizer.effect({{{i, extent}}}); };
    find_rule(dims[i].range, effect_at, answers[i]);
    for (const FreeDim& other : dims) {
      const std::int64_t extent = other.range.failing;
      if (!answers[i].contains(extent)) answers[i][extent] = effect_at(extent);
    }
  }
  for (int first = 0; first < std::ssize(dims); ++first) {
    for (int second = first + 1; second < std::ssize(dims); ++second) {
      Grid grid;
      for (const auto& [a, effect] : answers[first]) grid[{a, dims[second].range.failing}] = effect;
      for (const auto& [b, effect] : answers[second]) grid[{dims[first].range.failing, b}] = effect;
      if (best_relation(grid, [](const Verdict& v) { return v.passes_outside > 0; })) {
        relate(diagnoser, resizer, first, second, std::move(grid));
      }
    }
  }
}

}  // namespace opcert
