#include <opcert/harness/python/fused_calls.h>

#include <opcert/specs/signature/drawing.h>
#include <opcert/specs/simplify/rebind.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <numeric>

namespace opcert::python {
namespace {

// A case that tries one feature alone is worth so many of the others.
constexpr double single_feature_worth = 16;
// So much more is kept by a guess at the work than by the work itself.
constexpr double room_for_guesses = 1.25;
constexpr int tries_of_the_reference = 5;
// Of a call that stands in for another, over that one's.
constexpr double most_growth = 3;

struct Candidate {
  Case test;
  double worth;
  double work;
};

// Keeps all cases up to some work, and so many of the dearer ones that they cost that on average.
void thin(std::vector<Candidate>& all, double total, Random& random) {
  double low = 0;
  double high = total;
  for (int step = 0; step < 40; ++step) {
    const double cap = std::midpoint(low, high);
    double sum = 0;
    for (const Candidate& one : all) sum += std::min(one.work, cap * one.worth);
    (sum > total ? high : low) = cap;
  }
  std::erase_if(all,
                [&](const Candidate& one) { return !random.chance(low * one.worth / one.work); });
}

double work_with_earlier(const Case& test, const std::function<double(const Case&)>& work_of) {
  double work = work_of(test) * (test.repeats > 1 ? 1.5 : 1);
  for (const Case& earlier : test.before) work += work_of(earlier) / 2;
  return work;
}

// The longest extent is the one that the call is there for, so it gives way last.
void shorten(const Signature& signature, Binding& binding, bool all) {
  const std::vector<std::int64_t*> extents = stretching_extents(signature, binding);
  const bool has_others = extents.size() > 1 && *extents[1] > 3;
  for (std::size_t i = has_others && !all ? 1 : 0; i < extents.size(); ++i) {
    *extents[i] = std::max(*extents[i] / 4, std::min<std::int64_t>(*extents[i], 2));
  }
}

void move_towards(const Binding& example, Binding& binding, bool all, Random& random) {
  std::int64_t longest = 0;
  for (const auto& entry : binding.extents) longest = std::max(longest, entry.second);
  for (auto& [name, extent] : binding.extents) {
    if ((all || extent < longest) && random.chance(0.6)) extent = example.extents.at(name);
  }
  if (binding.batch.product() == 0 || (all && random.chance(0.6))) binding.batch = example.batch;
}

// Or a kernel that has such an extent built in would refuse nearly every call.
void keep_usual_dims(const Declaration& declaration, const Binding& example, Binding& binding,
                     const std::int64_t* focus, Random& random) {
  if (declaration.usual_dims.empty() || !random.chance(0.5)) return;
  for (const std::string& name : declaration.usual_dims) {
    std::int64_t& extent = binding.extents[name];
    if (&extent != focus) extent = example.extents.at(name);
  }
}

void hand_over(const Declaration& declaration, const Case& test, Draw& draw) {
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    const InputSpec& input = test.inputs[i];
    if (declaration.spec.params[i].role != Role::value ||
        declaration.inputs[i].is_drawn_in_python) {
      draw.tensor(input.shape(), input.dtype, input.data);
    } else {
      draw.tensor(input.shape(), input.dtype);
    }
  }
  for (const auto& [name, value] : test.attrs) draw.attr(name, value);
}

}  // namespace

std::vector<std::int64_t*> stretching_extents(const Signature& signature, Binding& binding) {
  std::vector<std::int64_t*> extents;
  for (std::int64_t& extent : binding.batch) extents.push_back(&extent);
  for (const Dim& dim : signature.dims) {
    if (dim.stretches()) extents.push_back(&binding.extents[dim.name]);
  }
  std::ranges::stable_sort(extents, std::greater(), [](const std::int64_t* one) { return *one; });
  return extents;
}

void tie(const std::vector<std::string>& twins, Binding& binding) {
  std::int64_t longest = 0;
  for (const std::string& name : twins) longest = std::max(longest, binding.extents[name]);
  for (const std::string& name : twins) binding.extents[name] = longest;
}

FusedCalls::FusedCalls(Declaration declaration, Python python, const Case& example,
                       const Domain& domain)
    : declaration_(std::move(declaration)), python_(std::move(python)), domain_(domain) {
  std::string why;
  const std::optional<Binding> binding = binding_of(declaration_.spec, example, &why);
  if (!binding) throw Error("the example does not fit its signature: " + why);
  example_ = *binding;
  declaration_.spec.variants = variants(false);
}

OpSpec FusedCalls::spec() const {
  OpSpec spec = declaration_.spec;
  spec.variants = variants(true);
  spec.rule = [this](const Case& test, const Attrs& attrs) {
    std::string why;
    if (!binding_of(declaration_.signature(), test.inputs, attrs, &why)) {
      return Inference::invalid(std::move(why));
    }
    Inference inference = python_.outline(test).inference;
    for (std::size_t i = 0; i < test.inputs.size() && !inference.results.empty(); ++i) {
      const int result = declaration_.inputs[i].gradient_of;
      if (result >= 0 && (test.inputs[i].shape() != inference.results[result].shape ||
                          test.inputs[i].dtype != inference.results[result].dtype)) {
        return Inference::invalid("an incoming gradient is unlike its result");
      }
    }
    return inference;
  };
  return spec;
}

std::vector<Variant> FusedCalls::variants(bool asks_reference) const {
  const auto variant = [&](std::string name, const Attrs& given) {
    return Variant{std::move(name), [this, asks_reference, given](Draw& draw) {
                     std::optional<Case> test = call_for(draw);
                     if (!test) return draw.reject();
                     for (const auto& [key, value] : given) test->attrs.set(key, value);
                     if (asks_reference) test = accepted(*std::move(test), domain_);
                     test ? hand_over(declaration_, *test, draw) : draw.reject();
                   }};
  };
  std::vector<Variant> all{variant("plain", {})};
  for (const auto& [name, choices, range, follows] : declaration_.signature().attrs) {
    const bool is_usual = std::ranges::count(declaration_.usual_attrs, name) > 0;
    if (is_usual || !follows.extents.empty() || choices.size() < 2) continue;
    for (const Attr& value : choices) {
      if (std::holds_alternative<double>(value)) break;
      all.push_back(variant(name + "=" + to_string(value), {{name, value}}));
    }
  }
  return all;
}

std::optional<Case> FusedCalls::call_for(Draw& draw) const {
  Random& random = draw.random();
  Binding binding = binding_of(draw);
  for (const std::vector<std::string>& twins : declaration_.twins) {
    if (random.chance(0.6)) tie(twins, binding);
  }
  keep_usual_dims(declaration_, example_, binding, nullptr, random);
  if (objection(declaration_.signature(), binding) ||
      largest_operand(declaration_.signature(), binding) >
          static_cast<double>(domain_.max_elements)) {
    return std::nullopt;
  }
  return call_at(binding, draw.dtype(), random, true);
}

std::optional<Case> FusedCalls::call_at(const Binding& binding, DType dtype, Random& random,
                                        bool one_of_many) const {
  std::optional<Case> test = declaration_.call_at(binding, dtype, random, one_of_many);
  for (int i = 0; test && i < std::ssize(test->inputs); ++i) {
    if (!declaration_.inputs[i].is_drawn_in_python) continue;
    test->inputs[i].data = *python_.values(i, test->inputs[i], random.below(8), 0);
  }
  if (test) test->seed = random.bits();
  return test;
}

std::optional<Case> FusedCalls::moved_to(Binding binding, const Case& test) const {
  const OpSpec& spec = declaration_.spec;
  const Binding before = binding_of(spec, test).value_or(binding);
  const double most = most_growth * std::max(largest_operand(*spec.signature, before), 1024.0);
  // Those that were just set stay, and the longest gives way last.
  std::vector<std::int64_t*> others = stretching_extents(*spec.signature, binding);
  for (auto& [name, extent] : binding.extents) {
    if (extent != before.extents.at(name)) std::erase(others, &extent);
  }
  if (!others.empty()) std::rotate(others.begin(), others.begin() + 1, others.end());
  for (std::int64_t* extent : others) {
    const double room = extent == others.back() ? double(domain_.max_elements)
                                                : std::min(most, double(domain_.max_elements));
    while (*extent > 3 && largest_operand(*spec.signature, binding) > room) *extent /= 2;
  }
  Random random(test.seed);
  const std::optional<Binding> valid =
      objection(*spec.signature, binding)
          ? declaration_.binding_near(binding, domain_, main_dtype(test), random)
          : binding;
  const auto moved = valid ? edited(spec, domain_, test, rebind(spec, *valid)) : std::nullopt;
  return moved ? accepted(*moved, domain_) : std::nullopt;
}

// The call, or one like it that the reference takes.
std::optional<Case> FusedCalls::accepted(Case test, const Domain& domain) const {
  const OpSpec& spec = declaration_.spec;
  Random random(test.seed);
  for (int attempt = 0; attempt < tries_of_the_reference; ++attempt) {
    declaration_.set_extras(test);
    const Outline outline = python_.outline(test);
    if (outline.inference.validity == Validity::valid) {
      return with_true_incoming(std::move(test), outline.inference, domain);
    }
    std::optional<Binding> binding = binding_of(spec, test);
    if (!binding) break;
    if (outline.work > 0) {
      shorten(*spec.signature, *binding, attempt > 1);
    } else {
      move_towards(example_, *binding, attempt > 1, random);
      for (const std::string& name : declaration_.usual_attrs) {
        const std::optional<Attr>& usual = spec.find_param(name)->fallback;
        if (usual && random.chance(0.5)) test.attrs.set(name, *usual);
      }
    }
    binding = declaration_.binding_near(*binding, domain, main_dtype(test), random);
    if (auto nearer = binding ? edited(spec, domain, test, rebind(spec, *binding)) : std::nullopt) {
      test = *std::move(nearer);
    }
  }
  return std::nullopt;
}

// Where no formula was found for an extent of a result, it is a dim of its own.
std::optional<Case> FusedCalls::with_true_incoming(Case test, const Inference& inference,
                                                   const Domain& domain) const {
  std::vector<InputSpec> wanted = test.inputs;
  bool fits = true;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const int result = declaration_.inputs[i].gradient_of;
    if (result < 0) continue;
    if (test.inputs[i].dtype != inference.results[result].dtype) {
      test.inputs[i] = InputSpec::tensor(inference.results[result].dtype, test.inputs[i].layout);
    }
    wanted[i].layout = Layout::row_major(inference.results[result].shape);
    fits = fits && wanted[i].shape() == test.inputs[i].shape();
  }
  if (fits) return test;
  const OpSpec& spec = declaration_.spec;
  const auto binding = binding_of(*spec.signature, wanted, resolve_attrs(spec, test));
  return binding ? edited(spec, domain, test, rebind(spec, *binding)) : std::nullopt;
}

// The example without rows, and with each dim in turn a little shorter. The plan's calls differ
// from it in several ways at once, of which one may excuse a refusal that another causes.
std::vector<Case> FusedCalls::near_example(const Domain& domain, Random& random) const {
  const OpSpec& spec = declaration_.spec;
  std::vector<Case> calls;
  Binding binding = example_;
  const auto add = [&] {
    if (objection(*spec.signature, binding)) return;
    std::optional<Case> test = call_at(binding, spec.dtypes.list().front(), random);
    if (!test) return;
    for (const std::string& name : declaration_.usual_attrs) test->attrs.erase(name);
    test->name = strfmt("{}/near/{}", spec.name, calls.size());
    test = with_random_data(*test, random.bits());
    if (test) calls.push_back(*std::move(test));
  };
  for (std::int64_t* extent : stretching_extents(*spec.signature, binding)) {
    const std::int64_t usual = std::exchange(*extent, 0);
    const std::optional<Dims> first = shape_at(spec.signature->inputs[0].shape, binding);
    if (domain.empty && first && !first->empty() && (*first)[0] == 0) add();
    *extent = usual - 2;
    if (*extent > 0) add();
    *extent = usual;
  }
  return calls;
}

PlannedCases FusedCalls::planned(const Domain& domain, Profile profile, std::uint64_t seed,
                                 const Budget& budget) const {
  const Plan plan(declaration_.spec, domain, profile, seed);
  const auto guess = [&](const Case& test) {
    return budget.of_any_call + budget.of_an_element * static_cast<double>(element_count(test));
  };
  std::vector<Candidate> all;
  for (std::int64_t i = 0; i < plan.size(); ++i) {
    Case test = plan.at(i);
    const double work = work_with_earlier(test, guess);
    all.push_back({std::move(test), i < plan.single_features() ? single_feature_worth : 1, work});
  }
  Random random(derive_seed(seed, "thinning"));
  thin(all, room_for_guesses * budget.of_plan, random);

  std::vector<Candidate> taken;
  for (Candidate& one : all) {
    std::vector<Case> before = std::exchange(one.test.before, {});
    std::optional<Case> test = accepted(std::move(one.test), domain);
    if (!test) continue;
    for (Case& earlier : before) {
      if (auto own = accepted(std::move(earlier), domain)) test->before.push_back(*std::move(own));
    }
    const double work =
        work_with_earlier(*test, [&](const Case& own) { return python_.outline(own).work; });
    taken.push_back({*std::move(test), one.worth, work});
  }
  thin(taken, budget.of_plan, random);
  // Most faults show in a small call, and a time limit may leave no room for a large one.
  std::ranges::stable_sort(taken, {},
                           [](const Candidate& one) { return one.worth > 1 ? one.work : 0; });
  PlannedCases kept;
  kept.singles = near_example(domain, random);
  for (Candidate& one : taken) {
    (one.worth > 1 ? kept.singles : kept.others).push_back(std::move(one.test));
  }
  return kept;
}

// `dim` is a place among the stretching extents. Some others are of medium length, and the rest
// short.
Binding FusedCalls::with_long_dim(int dim, std::int64_t length, int most_medium,
                                  Random& random) const {
  const Signature& signature = declaration_.signature();
  Binding wished = example_;
  std::vector<std::int64_t*> extents = stretching_extents(signature, wished);
  std::int64_t& focus = *extents[dim];
  random.shuffle(extents);
  for (int i = 0; std::int64_t* extent : extents) {
    *extent = i++ < most_medium
                  ? random.pick<std::int64_t>({std::min<std::int64_t>(*extent, 64), 17, 33, 6})
                  : random.between(2, 3);
  }
  focus = length;
  for (const Dim& one : signature.dims) {
    if (one.role == DimRole::fixed) wished.extents[one.name] = random.pick(one.typical);
  }
  for (const std::vector<std::string>& twins : declaration_.twins) {
    if (random.chance(0.6)) tie(twins, wished);
  }
  keep_usual_dims(declaration_, example_, wished, &focus, random);
  for (int i = 0; i < 8 && largest_operand(signature, wished) > double(domain_.max_elements); ++i) {
    shorten(signature, wished, false);
  }
  return wished;
}

// At the example's extents. A group's size may need one of them to be a multiple of that.
std::optional<Case> FusedCalls::with_choice(const std::string& name, const Attr& value, DType dtype,
                                            Random& random) const {
  const Signature& signature = declaration_.signature();
  for (std::size_t longer = 0;; ++longer) {
    Binding binding = example_;
    const std::vector<std::int64_t*> extents = stretching_extents(signature, binding);
    if (longer > extents.size()) return std::nullopt;
    if (longer > 0) *extents[longer - 1] *= 3;
    for (const std::vector<std::string>& twins : declaration_.twins) tie(twins, binding);
    const auto valid =
        longer > 0 ? declaration_.binding_near(binding, domain_, dtype, random) : binding;
    std::optional<Case> test = valid ? call_at(*valid, dtype, random) : std::nullopt;
    if (!test) continue;
    test->attrs.set(name, value);
    test = accepted(*std::move(test), domain_);
    const Attr* kept = test ? test->attrs.find(name) : nullptr;
    if (kept != nullptr && *kept == value) return test;
  }
}

std::vector<Case> FusedCalls::for_statistics(int turns, std::uint64_t seed) const {
  const Signature& signature = declaration_.signature();
  std::vector<DType> dtypes = declaration_.spec.dtypes.list();
  std::erase_if(dtypes, [](DType dtype) { return !is_floating(dtype); });
  Random random(derive_seed(seed, "statistics"));
  std::vector<Case> calls;
  const auto add = [&](const std::optional<Binding>& binding, DType dtype) {
    std::optional<Case> test = binding ? call_at(*binding, dtype, random) : std::nullopt;
    if (test) test = accepted(*std::move(test), domain_);
    if (test) calls.push_back(*std::move(test));
  };
  for (const DType dtype : dtypes) add(example_, dtype);
  // A number such as a window acts only at sizes like the example's, and most calls are smaller.
  for (const auto& [name, choices, range, follows] : signature.attrs) {
    if (dtypes.empty() || name.ends_with(".requires_grad")) continue;
    for (std::size_t i = 1; i < choices.size(); ++i) {
      std::optional<Case> test = with_choice(name, choices[i], dtypes[i % dtypes.size()], random);
      if (test) calls.push_back(*std::move(test));
    }
  }
  Binding first = example_;
  const auto count = static_cast<int>(stretching_extents(signature, first).size());
  for (int turn = 0; turn < turns * count && !dtypes.empty(); ++turn) {
    constexpr std::array<std::array<std::int64_t, 2>, 3> longs{
        {{67, 130}, {257, 1000}, {1025, 4100}}};
    // Noisy runs are dear, and three dims of some length give enough elements.
    const Binding wished =
        with_long_dim(turn % count, random.pick(longs[turn / count % 3]), 3, random);
    // With many dims, the dtypes take turns.
    for (int i = 0; i < (count > 3 ? 1 : std::ssize(dtypes)); ++i) {
      const DType dtype = dtypes[(turn + i) % dtypes.size()];
      add(declaration_.binding_near(wished, domain_, dtype, random), dtype);
    }
  }
  return calls;
}

std::optional<Case> FusedCalls::with_random_data(const Case& like, std::uint64_t seed) const {
  std::optional<Case> test = like;
  Random random(seed);
  const auto fill = [&](bool incoming) {
    for (int i = 0; i < std::ssize(test->inputs); ++i) {
      InputSpec& input = test->inputs[i];
      if ((declaration_.inputs[i].gradient_of >= 0) != incoming) continue;
      input.layout = Layout::row_major(input.shape());
      if (declaration_.spec.params[i].role == Role::index) continue;
      input.data = *python_.values(i, input, random.bits() >> 16U, 0);
    }
  };
  fill(false);
  // The results' shapes may depend on the values.
  const Inference inference = python_.outline(*test).inference;
  if (inference.validity != Validity::valid) return std::nullopt;
  test = with_true_incoming(*std::move(test), inference, domain_);
  if (test) fill(true);
  return test;
}

}  // namespace opcert::python
