#include <opcert/harness/python/stand_ins.h>

#include <opcert/specs/simplify/rebind.h>

#include <algorithm>

namespace opcert::python {
namespace {

constexpr int most_steps = 8;
// A difference is blamed only if so many calls with it were refused for each that was taken.
constexpr std::int64_t refusals_for_blame = 3;
constexpr std::int64_t largest_tile = 128;

// A kernel may need a multiple of the tile that the example's extent is made of.
std::int64_t rounded_up(std::int64_t extent, std::int64_t usual) {
  const std::int64_t tile = std::clamp<std::int64_t>(usual & -usual, 1, largest_tile);
  return (extent + tile - 1) / tile * tile;
}

bool change(std::int64_t& extent, std::int64_t wanted) {
  return std::exchange(extent, wanted) != wanted;
}

}  // namespace

StandIns::StandIns(const FusedCalls& calls) : calls_(calls) {
  using enum Difference::Of;
  const Declaration& declaration = calls.declaration();
  const auto add = [&](Difference::Of of, std::size_t count) {
    for (int at = 0; std::cmp_less(at, count); ++at) differences_.push_back({of, at});
  };
  add(rank, 1);
  add(empty_batch, 1);
  add(twins, declaration.twins.size());
  add(multiple, declaration.signature().dims.size());
  add(extent, declaration.signature().dims.size());
  add(attr, declaration.signature().attrs.size());
  add(input, declaration.inputs.size());
}

bool StandIns::undo_in(Binding& binding, const Difference& difference, const Case& test) const {
  const Signature& signature = calls_.declaration().signature();
  const Binding& example = calls_.example();
  const int at = difference.at;
  switch (difference.of) {
    case Difference::Of::rank:
      if (binding.batch.size() == example.batch.size() || example.batch.size() != 1) return false;
      binding.batch = Dims{binding.batch.product()};
      return true;
    case Difference::Of::empty_batch:
      if (binding.batch.product() > 0) return false;
      binding.batch = example.batch;
      return true;
    case Difference::Of::twins: {
      const Extents parted = binding.extents;
      tie(calls_.declaration().twins[at], binding);
      return binding.extents != parted;
    }
    case Difference::Of::multiple: {
      const std::string& name = signature.dims[at].name;
      std::int64_t& extent = binding.extents[name];
      return change(extent, rounded_up(extent, example.extents.at(name)));
    }
    case Difference::Of::extent: {
      const std::string& name = signature.dims[at].name;
      return change(binding.extents[name], example.extents.at(name));
    }
    case Difference::Of::attr: {
      const Attribute& attribute = signature.attrs[at];
      const Attr* given = test.attrs.find(attribute.name);
      return attribute.follows.extents.empty() && given != nullptr &&
             *given != attribute.choices.at(0);
    }
    case Difference::Of::input: {
      const InputSpec& input = test.inputs[at];
      const std::optional<Dims> whole = shape_at(signature.inputs[at].shape, binding);
      return whole && (input.shape() != *whole || !input.layout.is_contiguous());
    }
  }
  return false;
}

std::vector<StandIns::Difference*> StandIns::differences_of(const Case& test) {
  std::vector<Difference*> found;
  const std::optional<Binding> binding = binding_of(calls_.declaration().spec, test);
  for (Difference& difference : differences_) {
    if (std::optional<Binding> own = binding; own && undo_in(*own, difference, test)) {
      found.push_back(&difference);
    }
  }
  return found;
}

std::optional<Case> StandIns::without(const Difference& difference, Case test) const {
  std::vector<Case> before = std::exchange(test.before, {});
  std::optional<Binding> binding = binding_of(calls_.declaration().spec, test);
  std::optional<Case> nearer = test;
  if (binding && undo_in(*binding, difference, test)) {
    const Signature& signature = calls_.declaration().signature();
    if (difference.of == Difference::Of::attr) {
      const Attribute& attribute = signature.attrs[difference.at];
      test.attrs.set(attribute.name, attribute.choices.at(0));
    } else if (difference.of == Difference::Of::input) {
      InputSpec& input = test.inputs[difference.at];
      const Dims whole = shape_at(signature.inputs[difference.at].shape, *binding).value_or(Dims{});
      for (int back = 1; back <= input.layout.rank(); ++back) {
        const DimChoice dim{difference.at, input.layout.rank() - back, DimChoice::Match::alone};
        resize(dim, whole[whole.size() - back])(test);
      }
      input = InputSpec::tensor(input.dtype, Layout::row_major(input.shape()), input.data);
    }
    nearer = calls_.moved_to(*std::move(binding), test);
  }
  for (Case& earlier : before) {
    std::optional<Case> own = nearer ? without(difference, std::move(earlier)) : std::nullopt;
    if (own) nearer->before.push_back(*std::move(own));
  }
  return nearer;
}

void StandIns::note(const Case& test, bool is_refused) {
  for (Difference* one : differences_of(test)) ++(is_refused ? one->refused : one->taken);
  if (!is_refused) steps_.erase(test.name);
}

std::optional<Case> StandIns::nearer(const Case& refused) {
  const int step = ++steps_[refused.name];
  // Until some call is taken, all differences look alike. Each call then tries another first.
  Random random(derive_seed(refused.seed, step));
  Difference* blamed = nullptr;
  double most = 0;
  std::vector<int> to_round;
  for (Difference* one : differences_of(refused)) {
    if (one->refused <= refusals_for_blame * one->taken) continue;
    if (one->of == Difference::Of::multiple) to_round.push_back(one->at);
    if (one->of == Difference::Of::extent && std::ranges::count(to_round, one->at) > 0) continue;
    const double blame = double(one->refused) / (double(one->taken) + 0.5) * random.uniform(0.3, 1);
    if (blame > most) std::tie(blamed, most) = std::pair(one, blame);
  }
  // Else its values may be the cause, which only the example's extents can show.
  for (Difference* one : differences_of(refused)) {
    if (blamed == nullptr && one->of == Difference::Of::extent) blamed = one;
  }
  std::optional<Case> test;
  if (blamed != nullptr && step <= most_steps && std::exchange(blamed->is_reported, true)) {
    test = without(*blamed, refused);
  }
  if (!test) steps_.erase(refused.name);
  return test;
}

}  // namespace opcert::python
