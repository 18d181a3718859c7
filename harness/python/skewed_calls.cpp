// The part of FusedCalls that makes long calls with skewed values.
#include <opcert/harness/python/fused_calls.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace opcert::python {
namespace {

constexpr std::int64_t least_long_extent = 1024;

// Skews, as api.h numbers them.
constexpr int few_bits = 1;
constexpr int peaked = 2;
constexpr int far_up = 3;
constexpr int far_down = 4;
constexpr int absent = 5;

// The square of a length, as of attention's scores, leaves no room for a batch of several.
void leave_room(const Signature& signature, Binding& binding) {
  const std::vector<std::int64_t*> extents = stretching_extents(signature, binding);
  for (std::int64_t* extent : extents) {
    if (*extent <= 3) *extent = std::min<std::int64_t>(*extent, extent == extents.back() ? 2 : 1);
  }
}

// For each float that has one among its choices.
Case with_powers_of_two(const Signature& signature, Case test) {
  for (const Attribute& attribute : signature.attrs) {
    const auto found = std::ranges::find_if(attribute.choices, [](const Attr& choice) {
      int exponent = 0;
      const auto* number = std::get_if<double>(&choice);
      return number != nullptr && std::frexp(*number, &exponent) == 0.5;
    });
    if (found != attribute.choices.end()) test.attrs.set(attribute.name, *found);
  }
  return test;
}

// How many distinct positive values its given integers have.
std::size_t variety(const Case& test) {
  std::size_t count = 0;
  for (const InputSpec& input : test.inputs) {
    if (input.data.kind != DataKind::custom || is_floating(input.dtype) || is_complex(input.dtype))
      continue;
    const Array integers = input.data.values.converted(i64);
    const auto values = integers.as<std::int64_t>();
    const std::set<std::int64_t> distinct(values.begin(), values.end());
    count += static_cast<std::size_t>(std::distance(distinct.upper_bound(0), distinct.end()));
  }
  return count;
}

}  // namespace

std::optional<Case> FusedCalls::long_call(int dim, std::int64_t length, DType dtype,
                                          Random& random) const {
  Binding wished = with_long_dim(dim, length, 0, random);
  // There are few such calls, and indices or lengths that are all alike would waste one.
  const auto call = [&] {
    const auto binding = declaration_.binding_near(wished, domain_, dtype, random);
    const bool has_integers =
        std::ranges::count(declaration_.spec.params, Role::index, &Param::role) > 0;
    std::optional<Case> best;
    for (int i = 0; binding && i < (has_integers ? 3 : 1); ++i) {
      std::optional<Case> test = call_at(*binding, dtype, random);
      if (test && (!best || variety(*test) > variety(*best))) best = std::move(test);
    }
    return best;
  };
  std::optional<Case> test = call();
  if (!test) return test;
  const Outline outline = python_.outline(*test);
  if (outline.inference.validity == Validity::valid || outline.work == 0) return test;
  leave_room(declaration_.signature(), wished);
  return call();
}

std::vector<Case> FusedCalls::skewed(int turns, std::uint64_t seed) const {
  const std::vector<DType> dtypes = declaration_.spec.dtypes.list();
  Random random(derive_seed(seed, "skews"));
  Binding first = example_;
  const auto count = static_cast<int>(stretching_extents(declaration_.signature(), first).size());
  std::vector<Case> calls;
  // Without such a dim, the example's shapes have their turns.
  for (int turn = 0; turn < turns * std::max(count, 1); ++turn) {
    // Models' sizes are often 3 times a power of two, which kernels give tiles of their own.
    // Nine tenths of the last length are more than a tile of 32,768.
    for (const std::int64_t length :
         {random.between(290, 340), std::int64_t{384}, random.between(37000, 43000)}) {
      const bool is_long = length >= least_long_extent;
      const DType dtype = random.pick(dtypes);
      std::optional<Case> plain = count == 0 ? call_at(example_, dtype, random)
                                             : long_call(turn % count, length, dtype, random);
      if (plain) plain = accepted(*std::move(plain), domain_);
      if (plain) plain = with_random_data(*plain, random.bits());
      if (!plain) continue;
      if (!is_long) calls.push_back(*plain);
      if (length != 384) add_skews(*plain, is_long, random, calls);
    }
  }
  for (std::size_t i = 0; i < calls.size(); ++i) {
    calls[i].name = strfmt("{}/skewed/{}", calls[i].op, i);
  }
  return calls;
}

bool FusedCalls::add_skewed(Case test, const std::vector<std::pair<int, int>>& skews,
                            Random& random, std::vector<Case>& calls) const {
  for (const auto& [i, skew] : skews) {
    std::optional<DataSpec> data = python_.values(i, test.inputs[i], random.bits() >> 16U, skew);
    if (!data) return false;
    test.inputs[i].data = *std::move(data);
  }
  // The results' shapes may depend on the values.
  const Inference inference = python_.outline(test).inference;
  if (inference.validity != Validity::valid) return true;
  if (auto own = with_true_incoming(std::move(test), inference, domain_)) {
    calls.push_back(*std::move(own));
  }
  return true;
}

// All indices name one place, so that its count overflows a narrow counter.
void FusedCalls::add_crowded(const Case& plain, std::vector<Case>& calls) const {
  for (std::size_t i = 0; i < plain.inputs.size(); ++i) {
    const Contents& contents = declaration_.signature().inputs[i].contents;
    const InputSpec& input = plain.inputs[i];
    if (contents.kind != Contents::Kind::indices || input.data.kind != DataKind::custom ||
        input.layout.numel() < least_long_extent || (contents.distinct && !contents.by_row)) {
      continue;
    }
    Array indices = input.data.values.converted(i64).clone();
    const std::span<std::int64_t> all = indices.as<std::int64_t>();
    const auto row = static_cast<std::size_t>(contents.distinct ? input.shape().back() : 1);
    for (std::size_t at = row; at < all.size(); ++at) all[at] = all[at - row];
    Case test = plain;
    test.inputs[i].data = DataSpec::custom(indices.converted(input.dtype));
    if (auto own = accepted(std::move(test), domain_)) calls.push_back(*std::move(own));
  }
}

void FusedCalls::add_skews(const Case& plain, bool is_long, Random& random,
                           std::vector<Case>& calls) const {
  const auto size = [&](int i) { return plain.inputs[i].layout.numel(); };
  std::vector<int> inputs;
  for (int i = 0; i < std::ssize(plain.inputs); ++i) {
    if (declaration_.spec.params[i].role != Role::index) inputs.push_back(i);
  }
  const auto add_for_all = [&](const Case& test, int of_first, int of_others) {
    std::vector<std::pair<int, int>> skews;
    for (const int i : inputs) skews.emplace_back(i, skews.empty() ? of_first : of_others);
    add_skewed(test, skews, random, calls);
  };
  const auto add_from = [&](int i, int skew) {
    while (add_skewed(plain, {{i, skew}}, random, calls)) skew += skew < 0 ? -1 : 1;
  };
  if (is_long) add_crowded(plain, calls);
  // Long calls are dear, and get only the skews that need their length.
  if (is_long) {
    const auto is_short = [&](int i) { return size(i) < least_long_extent; };
    if (std::ranges::all_of(inputs, is_short)) return;
    const int smallest = std::ranges::min(inputs, {}, size);
    if (is_short(smallest)) add_skewed(plain, {{smallest, far_up}}, random, calls);
    std::erase_if(inputs, is_short);
    add_for_all(plain, peaked, peaked);
  } else {
    add_for_all(with_powers_of_two(declaration_.signature(), plain), few_bits, few_bits);
    if (inputs.size() > 1) {
      add_for_all(plain, far_up, far_down);
      add_for_all(plain, absent, absent);
    }
    for (const int i : inputs) add_from(i, absent + 1);
  }
  for (const int i : inputs) add_from(i, -1);
}

}  // namespace opcert::python
