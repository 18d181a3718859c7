#include <rapidcheck.h>

#include <opcert/specs/generators.h>

#include <opcert/specs/files/case_file.h>
#include <opcert/specs/fingerprint.h>
#include <opcert/specs/generate/case_space.h>
#include <opcert/specs/plan/plan.h>
#include <opcert/specs/rules.h>
#include <opcert/specs/simplify/simplify.h>
#include <opcert/specs/values.h>

#include <ostream>
#include <set>
#include <utility>

namespace opcert {
namespace gen {
namespace {

using Keep = std::function<bool(const Case&)>;

// A case, with those that it was shrunk from, none of which may come again.
struct Lineage {
  Case test;
  std::set<std::uint64_t> ancestors;
};

rc::Seq<Lineage> simpler(const OpSpec& op, const Domain& domain, const Keep& keep, Lineage from) {
  from.ancestors.insert(fingerprint(from.test));
  std::vector<Edit> edits;
  for (const Simplifier simplifier : simplifiers()) {
    for (Edit& edit : simplifier(op, from.test)) edits.push_back(std::move(edit));
  }
  return rc::seq::mapMaybe(
      rc::seq::fromContainer(std::move(edits)), [=, &op](const Edit& edit) -> rc::Maybe<Lineage> {
        std::optional<Case> next = simplified(op, domain, from.test, edit);
        if (!next || from.ancestors.contains(fingerprint(*next)) || !keep(*next))
          return rc::Nothing;
        return Lineage{std::move(*next), from.ancestors};
      });
}

// The adapter: RapidCheck supplies one seed, and the case is a function of it.
rc::Gen<Case> drawn_by(const OpSpec& op, const Domain& domain,
                       const std::function<std::optional<Case>(std::uint64_t)>& draw,
                       const Keep& keep) {
  return [=, &op](const rc::Random& source, int /*size*/) {
    constexpr int tries = 200;
    rc::Random random = source;
    for (int attempt = 0; attempt < tries; ++attempt) {
      std::optional<Case> test = draw(random.next());
      if (!test || !keep(*test)) continue;
      const auto shrinks = [=, &op](const Lineage& one) { return simpler(op, domain, keep, one); };
      return rc::shrinkable::map(rc::shrinkable::shrinkRecur(Lineage{std::move(*test)}, shrinks),
                                 [](Lineage one) { return std::move(one.test); });
    }
    throw rc::GenerationFailure("found no case of " + op.name + " that meets the conditions");
  };
}

// An op that returns its one input: its calls are all the tensors that there are.
const OpSpec& identity() {
  static const OpSpec op{.name = "identity",
                         .params = {tensor_param("input")},
                         .dtypes = all_dtypes,
                         .rule =
                             [](const Case& test, const Attrs&) {
                               return Inference::of(test.inputs[0].dtype, test.inputs[0].shape());
                             },
                         .has_axis = true,
                         .variants = {{"any", [](Draw& draw) { draw.tensor(draw.shape()); }}}};
  return op;
}

rc::Gen<InputSpec> tensors_like(const std::vector<CaseRequest>& requests, DTypeSet dtypes,
                                const std::function<bool(const Layout&)>& keep) {
  const auto space = std::make_shared<CaseSpace>(identity(), Domain{.dtypes = dtypes});
  const auto draw = [=](std::uint64_t seed) -> std::optional<Case> {
    const CaseRequest& request = requests[seed % requests.size()];
    auto drawn = space->draw(request.with(Factor::execution, Execution::plain), seed);
    if (!drawn) return std::nullopt;
    return std::move(drawn->test);
  };
  return rc::gen::map(drawn_by(identity(), space->domain(), draw,
                               [=](const Case& test) { return keep(test.inputs[0].layout); }),
                      [](Case test) { return std::move(test.inputs[0]); });
}

const CaseRequest lively{.plain_share = 0.2};

}  // namespace

rc::Gen<Case> cases(const OpSpec& op, const Domain& domain) {
  const Fuzzer fuzzer(op, domain, 0);
  return drawn_by(
      op, intersect(domain, op.domain),
      [=](std::uint64_t seed) { return fuzzer.at(static_cast<std::int64_t>(seed >> 1U)); },
      [](const Case&) { return true; });
}

rc::Gen<InputSpec> tensors(Tensors which, DTypeSet dtypes) {
  const auto of = [](ShapeClass shape_class) {
    return lively.with(Factor::shape_class, shape_class);
  };
  switch (which) {
    case Tensors::zero_dim:
      return tensors_like({of(ShapeClass::zero_dim)}, dtypes,
                          [](const Layout& layout) { return layout.rank() == 0; });
    case Tensors::empty:
      return tensors_like({of(ShapeClass::empty_axis), of(ShapeClass::empty_other)}, dtypes,
                          [](const Layout& layout) { return layout.numel() == 0; });
    case Tensors::non_contiguous:
      return tensors_like({lively}, dtypes,
                          [](const Layout& layout) { return !layout.is_contiguous(); });
    case Tensors::any: break;
  }
  return tensors_like({lively}, dtypes, [](const Layout&) { return true; });
}

rc::Gen<Layout> layouts(Tensors which) {
  return rc::gen::map(tensors(which, {f32}), [](const InputSpec& spec) { return spec.layout; });
}

rc::Gen<Layout> layouts_of(const Dims& shape) {
  const auto keep = [=](const Layout& one) { return one.shape == shape && !one.overlaps_itself(); };
  return rc::gen::map(tensors_like({{.plain_share = 0.2, .shape = shape}}, {f32}, keep),
                      [](const InputSpec& spec) { return spec.layout; });
}

rc::Gen<DataSpec> data(DType dtype, const Dims& shape) {
  const CaseRequest request =
      CaseRequest{.plain_share = 0, .shape = shape}.with(Factor::first_layout, 0);
  return rc::gen::map(
      tensors_like({request}, {dtype}, [=](const Layout& one) { return one.shape == shape; }),
      [](const InputSpec& spec) { return spec.data; });
}

}  // namespace gen

void showValue(const Case& test, std::ostream& stream) { stream << format_cases({&test, 1}); }

void showValue(const Layout& layout, std::ostream& stream) {
  stream << '[' << to_string(layout.shape) << "] strides (" << to_string(layout.strides)
         << ") offset " << layout.offset;
}

void showValue(const DataSpec& data, std::ostream& stream) {
  constexpr std::int64_t most_shown = 32;
  stream << info(data.kind).name;
  for (std::int64_t i = 0; i < std::min(data.values.size(), most_shown); ++i) {
    stream << ' ' << to_string(data.values.get(i), data.values.dtype());
  }
  if (data.values.size() > most_shown) stream << " ...";
}

void showValue(const InputSpec& tensor, std::ostream& stream) {
  stream << name(tensor.dtype);
  showValue(tensor.layout, stream);
  stream << ", ";
  showValue(tensor.data, stream);
}

}  // namespace opcert
