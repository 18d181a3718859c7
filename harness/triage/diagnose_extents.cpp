// What a fault needs of each extent, and what it is that counts: that dim, any dim, the rows, the
// elements or their bytes.
#include <opcert/harness/triage/resizer.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>
#include <ranges>

namespace opcert {
namespace {

// Below this, an extent is just what other conditions need to show, as a transpose needs 2 by 2.
constexpr std::int64_t least_remarkable = 5;

// The rule, taken to be about one measure.
struct Reading {
  Subject subject;
  bool is_count = false;  // of "elements", and no length of "the axis"
  std::int64_t scale = 1;
  Scope scope;
  int errors = 0;
};

std::string count_words(const std::string& things, const ExtentRule& rule,
                        const std::string& form) {
  std::vector<std::string> bounds;
  if (rule.above > 0) bounds.push_back(strfmt("more than {}", rule.above));
  if (rule.below > 0) bounds.push_back(strfmt("fewer than {}", rule.below));
  if (bounds.empty()) return strfmt("the number of {} is {}", things, form);
  if (rule.above == 1 && bounds.size() == 1 && form.empty()) {
    return "there is more than one " + things.substr(0, things.size() - 1);
  }
  return strfmt("there are {} {}{}", join(bounds, " and "), things,
                form.empty() ? "" : ", their number being " + form);
}

std::string length_words(const std::string& dim, const ExtentRule& rule, const std::string& form,
                         bool is_small) {
  std::vector<std::string> parts;
  if (rule.above > 0)
    parts.push_back(strfmt("{} {}", is_small ? "above" : "longer than", rule.above));
  if (rule.below > 0)
    parts.push_back(strfmt("{} {}", is_small ? "below" : "shorter than", rule.below));
  if (!form.empty()) parts.push_back(form);
  return strfmt("{} is {}", dim, join(parts, " and "));
}

class ExtentDiagnoser {
 public:
  ExtentDiagnoser(Diagnoser& diagnoser, Resizer& resizer, int index)
      : diagnoser_(diagnoser),
        op_(diagnoser.op()),
        resizer_(resizer),
        index_(index),
        dim_(resizer.dims()[index]),
        extent_(dim_.range.failing) {}

  void run(bool small) {
    rule_ = find_rule(dim_.range, [&](std::int64_t extent) { return at(extent); }, answers_);
    if (!small && !dim_.is_small && rule_.above + 1 < least_remarkable) rule_.above = 0;
    // A longer dim may only drown the values that the fault needs.
    if (!diagnoser_.telling_inputs.empty() && rule_.below > 2) rule_.below = 0;
    if (rule_.says_nothing()) return;
    if (dim_.name.empty() && extent_ == 1 && rule_.below == 2) return conclude_size_1();
    std::vector<Reading> readings = possible_readings();
    if (readings.empty()) return;
    for (const Resizing& variant : variants()) compare(variant, readings);
    const Traits& original = diagnoser_.original_traits();
    const bool original_counts = diagnoser_.scope().covers(original);
    for (Reading& one : readings) one.errors += original_counts && !one.scope.covers(original);
    const Reading& best = *std::ranges::min_element(readings, {}, &Reading::errors);
    ExtentRule rule = rule_.scaled(best.scale);
    if (original_counts && !meets(original, strfmt("{}<{}", best.subject.measure, rule.below))) {
      rule.below = 0;
    }
    if (!rule.says_nothing()) conclude(best, rule);
  }

 private:
  Effect at(std::int64_t extent, Resizing resizing = {}) {
    resizing.extents.emplace_back(index_, extent);
    return resizer_.effect(resizing);
  }

  std::optional<Traits> traits_at(std::int64_t extent, Resizing resizing = {}) const {
    resizing.extents.emplace_back(index_, extent);
    const std::optional<Case> test = resizer_.resized(resizing);
    return test ? std::optional(traits_without_values(op_, *test)) : std::nullopt;
  }

  void conclude_size_1() {
    const int operand = dim_.choice.operand;
    const std::string condition = subject_of(op_, diagnoser_.base, operand) + ":size-1-dim";
    if (!meets(diagnoser_.original_traits(), condition)) return;
    diagnoser_.conclude({{condition},
                         operand_words(op_, diagnoser_.base, operand) + " has a dim of size 1",
                         Clause::Basis::tentative});
  }

  // The measures that grow in step with the dim, the likeliest first.
  std::vector<Reading> possible_readings() const {
    const Reading elements{{"elements", "elements"}, true};
    const Reading own{own_subject(diagnoser_, dim_)};
    const Reading rows{{"row-count", "rows"}, true};
    std::vector<Reading> all{own, elements};
    if (dim_.name == whole_batch) all.insert(all.begin(), rows);
    if (dim_.name.empty()) {
      all = {{{"axis-length", "the axis"}},
             {{"last-extent", "the last dim"}},
             rows,
             own,
             {{"extent", "a dim"}},
             elements};
      if (diagnoser_.base.inputs[dim_.choice.operand].layout.rank() == 1) {
        std::rotate(all.begin() + 1, all.end() - 1, all.end());
      }
    }
    all.push_back({{"row-bytes", "the last dim, in bytes,"}});
    all.push_back({{"tensor-bytes", "bytes"}, true});
    const std::optional<Traits> here = traits_at(extent_);
    std::int64_t other = extent_ + dim_.range.step;
    std::optional<Traits> there = traits_at(other);
    if (!there) there = traits_at(other = extent_ - dim_.range.step);
    if (!here || !there) return {};
    std::vector<Reading> readings;
    for (Reading& one : all) {
      const std::string& measure = one.subject.measure;
      if (!here->measures.contains(measure) || !there->measures.contains(measure)) continue;
      one.scale = here->measures.at(measure) / extent_;
      one.scope.conditions = rule_.scaled(one.scale).conditions(measure);
      if (one.scale > 0 && here->measures.at(measure) == one.scale * extent_ &&
          there->measures.at(measure) == one.scale * other && one.scope.covers(*here)) {
        readings.push_back(std::move(one));
      }
    }
    return readings;
  }

  // Changes that move some of the measures and not others.
  std::vector<Resizing> variants() const {
    const Case& base = diagnoser_.base;
    std::vector<Resizing> all;
    // Another long dim may have needs of its own, which moving the dims would leave unmet.
    const auto is_long = [&](const FreeDim& other) {
      return &other != &dim_ && other.range.failing >= least_remarkable;
    };
    if (dim_.name.empty() && std::ranges::none_of(resizer_.dims(), is_long)) {
      const int last = base.inputs[0].layout.rank();
      const std::vector<Edit> stacked{add_leading_dim(op_), resize({0, 0}, 2)};
      all.push_back({{}, stacked});
      for (const Edit& edit : {swap_dims(op_, 0, last), move_axis(op_, 0)}) {
        all.emplace_back(Resizing{{}, stacked}).edits.push_back(edit);
      }
      all.push_back({{}, {swap_dims(op_, 0, last - 1)}});
    }
    for (int i = 0; i < std::min<int>(std::ssize(resizer_.dims()), 4); ++i) {
      if (i != index_) all.push_back({{{i, 2 * resizer_.dims()[i].range.failing}}});
    }
    const DType dtype = main_dtype(base);
    std::set<int> sizes{size_of(dtype)};
    for (const DType other : (op_.dtypes & diagnoser_.domain().dtypes).list()) {
      if (category(other) == category(dtype) && sizes.insert(size_of(other)).second) {
        all.push_back({{}, {retype(op_, dtype, other)}});
      }
    }
    return all;
  }

  // Asks about the variant where the best readings so far disagree.
  void compare(const Resizing& variant, std::vector<Reading>& readings) {
    const std::int64_t step = dim_.range.step;
    const auto rounded = [&](std::int64_t least, std::int64_t unit) {
      return (least + unit - 1) / unit * unit;
    };
    const std::int64_t half = std::max<std::int64_t>(rule_.modulus / 2, step);
    std::vector<std::pair<Traits, Effect>> answers;
    std::vector<int> errors;
    for (const Reading& one : readings) errors.push_back(one.errors);
    for (const std::int64_t extent :
         {extent_, rounded((extent_ + 1) / 2, step), rounded(extent_ + 1, 2 * half),
          rounded(extent_ + 1, 2 * half) + half, extent_ - step, 2 * extent_}) {
      const std::optional<Traits> traits = traits_at(extent, variant);
      if (!traits) continue;
      std::set<bool> predictions;
      for (const Reading& one : readings) {
        if (one.errors == std::ranges::min(errors)) predictions.insert(one.scope.covers(*traits));
      }
      if (predictions.size() > 1) answers.emplace_back(*traits, at(extent, variant));
    }
    // A variant that never fails has left the faulty path, and says nothing of sizes.
    if (answers.empty() ||
        (std::ranges::count(answers, Effect::stays, &std::pair<Traits, Effect>::second) == 0 &&
         at(extent_, variant) != Effect::stays && at(2 * extent_, variant) != Effect::stays)) {
      return;
    }
    for (Reading& one : readings) {
      for (const auto& [traits, effect] : answers) {
        if (effect == (one.scope.covers(traits) ? Effect::gone : Effect::stays)) one.errors += 2;
      }
    }
  }

  // Whether the remainder that matters is that of sharing the work out.
  bool is_shared_out(const ExtentRule& rule) {
    const int threads = diagnoser_.base.threads;
    if (rule.form != ExtentRule::Form::no_multiple || rule.modulus != threads) return false;
    const Resizing more{{}, {with_threads(threads + 1)}};
    const std::int64_t of_both = (extent_ / threads / (threads + 1) + 1) * threads * (threads + 1);
    return at(of_both + threads, more) == Effect::stays &&
           at(of_both + threads + 1, more) == Effect::gone;
  }

  void conclude(const Reading& reading, const ExtentRule& rule) {
    const auto& [measure, subject] = reading.subject;
    std::vector<std::string> conditions = rule.conditions(measure);
    std::string form = rule.form_words();
    if (is_shared_out(rule)) {
      conditions.back() = measure + "%threads!=0";
      form = "no multiple of the number of threads";
    }
    std::string words = reading.is_count ? count_words(subject, rule, form)
                                         : length_words(subject, rule, form, dim_.is_small);
    const bool is_alone = std::ranges::count(answers_ | std::views::values, Effect::stays) == 1;
    if (is_alone && rule.below > 0 && !reading.is_count) {
      words = strfmt("{} is {}", subject, extent_ * reading.scale);
    }
    diagnoser_.conclude({conditions, words, Clause::Basis::tentative});
  }

  Diagnoser& diagnoser_;
  const OpSpec& op_;
  Resizer& resizer_;
  int index_;
  const FreeDim& dim_;
  std::int64_t extent_;
  std::map<std::int64_t, Effect> answers_;
  ExtentRule rule_;
};

}  // namespace

void diagnose_extents(Diagnoser& diagnoser, Resizer& resizer, bool small) {
  for (int i = 0; i < std::ssize(resizer.dims()); ++i) {
    ExtentDiagnoser(diagnoser, resizer, i).run(small);
  }
}

}  // namespace opcert
