#include <opcert/harness/triage/resizer.h>

#include <opcert/specs/simplify/rebind.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

// How many times the work of a case its neighbours may take. Arithmetic costs less than memory.
double growth_allowed(double steps, double span) {
  const double work = std::max(steps, span);
  if (work > 0x1p24) return 1;
  return span > 0x1p18 || steps > 0x1p22 ? 2.1 : std::max(8.0, 0x1p16 / work);
}

// Of a long list, the first and the largest.
std::vector<int> inputs_to_resize(const OpSpec& op, const Case& test) {
  const auto size = [](const InputSpec& input) { return input.layout.numel(); };
  const auto largest = std::ranges::max_element(test.inputs, {}, size) - test.inputs.begin();
  std::vector<int> inputs;
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    if (i < 2 || i == largest || param_of(op, test, i).type != ParamType::tensor_list) {
      inputs.push_back(i);
    }
  }
  return inputs;
}

}  // namespace

Resizer::Resizer(Diagnoser& diagnoser, Case from) : diagnoser_(diagnoser), from_(std::move(from)) {
  const std::vector<NamedDim> named = named_dims(diagnoser.op(), from_);
  for (const NamedDim& dim : named) add_named_dim(dim);
  if (named.empty()) add_unnamed_dims();
  std::ranges::stable_sort(dims_, std::greater{},
                           [](const FreeDim& dim) { return dim.range.failing; });
  double steps = 1;
  double span = 1;
  for (const FreeDim& dim : dims_) steps *= static_cast<double>(dim.range.failing);
  for (int i = 0; i < from_.operand_count(); ++i) {
    span = std::max(span, static_cast<double>(from_.operand(i).layout.span_end()));
  }
  most_growth_ = growth_allowed(steps, span);
  for (FreeDim& dim : dims_) dim.range.most = longest(dim);
}

// As long as its cost allows, and then halved until the domain and the signature take it.
std::int64_t Resizer::longest(const FreeDim& dim) const {
  const std::int64_t extent = dim.range.failing;
  std::int64_t most =
      std::min(static_cast<std::int64_t>(most_growth_ * static_cast<double>(extent)),
               std::max<std::int64_t>(1024, 8 * extent));
  for (; most > 2 * extent; most /= 2) {
    const std::int64_t wanted = most - (most - extent) % dim.range.step;
    if (diagnoser_.changed(from_, {resize_to(dim, wanted, false)})) break;
  }
  return most;
}

// A domain or a signature may take only every so many extents.
void Resizer::add(FreeDim dim) {
  const std::int64_t extent = dim.range.failing;
  if (extent == 0) return;
  Integers steps{1, 2, 3, 4, 6, 8, 16, 32, 64, 128, diagnoser_.domain().inner_multiple, extent};
  std::ranges::sort(steps);
  for (const std::int64_t step : steps) {
    for (const std::int64_t other : {extent - step, extent + step}) {
      if (other < 1 || !diagnoser_.changed(from_, {resize_to(dim, other, false)})) continue;
      dim.range.step = step;
      return dims_.push_back(std::move(dim));
    }
  }
}

void Resizer::add_named_dim(const NamedDim& named) {
  const OpSpec& op = diagnoser_.op();
  const Param* param = op.find_param(named.name);
  const bool is_small =
      named.name != whole_batch && (op.signature->dim(named.name).role == DimRole::small ||
                                    (param != nullptr && !param->is_input()));
  add({.name = named.name, .range = {named.extent}, .is_small = is_small});
}

void Resizer::add_unnamed_dims() {
  std::set<std::pair<int, int>> followers;
  for (const int input : inputs_to_resize(diagnoser_.op(), from_)) {
    const InputSpec& spec = from_.inputs[input];
    // Such strides leave open where a dim of size 1 lies, so a longer one may change the layout.
    const bool is_open = spec.is_tensor() && (operand_trait("idle-strides").holds(spec) ||
                                              operand_trait("permuted").holds(spec));
    for (int dim = spec.layout.rank() - 1; dim >= 0; --dim) {
      if (followers.contains({input, dim}) || (is_open && spec.shape()[dim] == 1)) continue;
      const std::size_t before = dims_.size();
      for (const DimChoice::Match match : all_matches) {
        if (dims_.size() == before) add({"", {input, dim, match}, {spec.shape()[dim]}});
      }
      if (dims_.size() == before) continue;
      Case longer = from_;
      resize_to(dims_.back(), spec.shape()[dim] + 1, false)(longer);
      for (int i = 0; i < std::ssize(longer.inputs); ++i) {
        const Dims& shape = longer.inputs[i].shape();
        for (int other = 0; other < shape.size(); ++other) {
          if (shape[other] != from_.inputs[i].shape()[other]) followers.emplace(i, other);
        }
      }
    }
  }
}

Edit Resizer::resize_to(const FreeDim& dim, std::int64_t extent, bool keeps_end) const {
  return dim.name.empty() ? resize(dim.choice, extent, keeps_end ? extent : 0)
                          : resize(diagnoser_.op(), {{dim.name, extent}}, keeps_end ? 1 : 0);
}

std::optional<Case> Resizer::resized(const Resizing& resizing, bool keeps_end) const {
  std::vector<Edit> edits;
  std::vector<NamedDim> named;  // all at once, since a constraint may tie them together
  double growth = 1;
  for (const auto& [index, extent] : resizing.extents) {
    const FreeDim& dim = dims_[index];
    if (extent < 1) return std::nullopt;
    growth *= static_cast<double>(extent) / static_cast<double>(dim.range.failing);
    if (extent == dim.range.failing) continue;
    if (dim.name.empty()) {
      edits.push_back(resize_to(dim, extent, keeps_end));
    } else {
      named.push_back({dim.name, extent});
    }
  }
  if (!named.empty()) edits.push_back(resize(diagnoser_.op(), named, keeps_end ? 1 : 0));
  if (growth > most_growth_ || (most_growth_ == 1 && !resizing.edits.empty())) return std::nullopt;
  edits.insert(edits.end(), resizing.edits.begin(), resizing.edits.end());
  return diagnoser_.changed(from_, edits);
}

std::optional<Case> Resizer::refilled(std::optional<Case> test,
                                      std::optional<std::uint64_t> seed) const {
  if (!test) return test;
  return diagnoser_.changed(*test, {[&](Case& one) {
    for (int i = 0; i < std::ssize(one.inputs); ++i) {
      if (diagnoser_.telling_inputs.contains(i)) continue;
      const bool random = seed || diagnoser_.random_inputs.contains(i);
      (random ? use_ordinary_values(diagnoser_.op(), i, seed.value_or(0))
              : use_plain_values(diagnoser_.op(), i))(one);
    }
    return true;
  }});
}

Effect Resizer::effect(const Resizing& resizing) {
  Effect most = Effect::unknown;
  for (const bool keeps_end : {false, true}) {
    if (keeps_end && diagnoser_.telling_inputs.empty()) break;
    const std::optional<Case> sized = resized(resizing, keeps_end);
    for (const auto seed : {std::optional<std::uint64_t>{}, {1}}) {
      if (seed && !diagnoser_.trusts_random_data) break;
      std::optional<Case> test = refilled(sized, seed);
      most = std::max(most, diagnoser_.effect_inside(test));
      if (most != Effect::stays) continue;
      last_failing_ = std::move(*test);
      return most;
    }
  }
  return most;
}

Resizing Resizer::draw(Random& random) const {
  Resizing resizing;
  double growth = 1;
  const int count = static_cast<int>(dims_.size());
  const int first = count == 0 ? 0 : random.below(count);
  for (int i = 0; i < count; ++i) {
    const int index = (first + i) % count;
    const auto [extent, step, most] = dims_[index].range;
    const std::int64_t longest = std::min(most, 2 * extent + 6 * step);
    const std::int64_t drawn =
        extent + step * random.between((1 - extent) / step, (longest - extent) / step);
    const double factor = static_cast<double>(drawn) / static_cast<double>(extent);
    if (i > 0 && (random.chance(0.3) || growth * factor > std::min(most_growth_, 256.0))) continue;
    growth *= factor;
    resizing.extents.emplace_back(index, drawn);
  }
  return resizing;
}

Subject own_subject(const Diagnoser& diagnoser, const FreeDim& dim) {
  if (dim.name == whole_batch) return {dim.name, "the batch"};
  if (!dim.name.empty()) return {dim_measure(diagnoser.op(), dim.name), dim.name};
  const Case& test = diagnoser.base;
  const Param& param = param_of(diagnoser.op(), test, dim.choice.operand);
  if (param.type == ParamType::tensor_list) return {};
  const int from_end = test.inputs[dim.choice.operand].layout.rank() - dim.choice.dim;
  return {
      shape_measure(param.name, from_end),
      strfmt("{} of {}", from_end == 1 ? "the last dim" : strfmt("dim -{}", from_end), param.name)};
}

}  // namespace opcert
