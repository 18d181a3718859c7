// Joining a list of tensors: cat, stack, hstack and vstack.
#include <opcert/specs/draw.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/rules.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

// Every input counts alike, a 0-dim one too.
DType joined_dtype(const Case& test) {
  DType dtype = test.inputs[0].dtype;
  for (const InputSpec& input : test.inputs) dtype = promote(dtype, input.dtype);
  return dtype;
}

// `shape_of` says how the op sees an input's shape.
template <class ShapeOf>
Inference concatenate(const Case& test, std::int64_t dim, ShapeOf shape_of) {
  if (test.inputs.empty()) return Inference::invalid("the list is empty");
  std::optional<Dims> joined;
  for (const InputSpec& input : test.inputs) {
    Dims shape = shape_of(input.shape());
    if (shape.empty()) return Inference::invalid("a 0-dim tensor cannot be concatenated");
    if (shape == Dims{0}) continue;  // skipped at any rank
    const std::optional<int> axis = wrap_axis(dim, joined.value_or(shape).size());
    if (!axis) return axis_out_of_range(dim, joined.value_or(shape).size());
    if (joined) {
      if (shape.size() != joined->size()) return Inference::invalid("ranks differ");
      const std::int64_t length = std::exchange(shape[*axis], (*joined)[*axis]);
      if (shape != joined) return Inference::invalid("extents differ outside the joined dim");
      shape[*axis] += length;
    }
    joined = shape;
  }
  Inference inference = Inference::of(joined_dtype(test), joined.value_or(Dims{0}));
  if (!joined && !wrap_axis(dim, 1)) {
    inference.validity = Validity::optional;
    inference.reason = "PyTorch does not check dim if every input has shape (0,)";
  }
  return inference;
}

Inference cat_rule(const Case& test, const Attrs& attrs) {
  return concatenate(test, attrs.integer("dim"), [](const Dims& shape) { return shape; });
}

Inference hstack_rule(const Case& test, const Attrs& /*attrs*/) {
  const int axis = !test.inputs.empty() && test.inputs[0].layout.rank() > 1 ? 1 : 0;
  return concatenate(test, axis, [](const Dims& shape) { return shape.empty() ? Dims{1} : shape; });
}

Inference vstack_rule(const Case& test, const Attrs& /*attrs*/) {
  return concatenate(test, 0, [](Dims shape) {
    while (shape.size() < 2) shape.insert(0, 1);
    return shape;
  });
}

Inference stack_rule(const Case& test, const Attrs& attrs) {
  if (test.inputs.empty()) return Inference::invalid("the list is empty");
  Dims shape = test.inputs[0].shape();
  for (const InputSpec& input : test.inputs) {
    if (input.shape() != shape) return Inference::invalid("shapes differ");
  }
  const std::optional<int> axis = wrap_axis(attrs.integer("dim"), shape.size() + 1);
  if (!axis) return axis_out_of_range(attrs.integer("dim"), shape.size() + 1);
  shape.insert(*axis, std::ssize(test.inputs));
  return Inference::of(joined_dtype(test), shape);
}

// How the inputs of a list differ from the drawn shape.
using Reshape = void (*)(Draw& draw, int axis, Dims& shape);

void same(Draw& /*draw*/, int /*axis*/, Dims& /*shape*/) {}
void other_length(Draw& draw, int axis, Dims& shape) { shape[axis] = draw.extent_like(axis); }
void no_length(Draw& /*draw*/, int axis, Dims& shape) { shape[axis] = 0; }
void skipped(Draw& /*draw*/, int /*axis*/, Dims& shape) { shape = {0}; }
void no_dims(Draw& /*draw*/, int /*axis*/, Dims& shape) { shape = {}; }

// A grid that is sized by the other inputs does not cover this one.
void far_longer(Draw& /*draw*/, int axis, Dims& shape) {
  if (shape.product() > 0 && shape.product() < 5000) shape[axis] *= 2 + 3000 / shape.product();
}

void one_row(Draw& draw, int /*axis*/, Dims& shape) {
  if (draw.rank() != 2) return draw.reject();
  shape.erase(0);
}

void other_extent(Draw& draw, int axis, Dims& shape) {
  if (draw.rank() < 2) return draw.reject();
  std::int64_t& extent = shape[(axis + 1 + draw.random().below(draw.rank() - 1)) % draw.rank()];
  extent = draw.random().chance(0.5) ? extent + 1 : 1;  // 1 would broadcast in other ops
}

// Two extents off the axis change places, which keeps the size of a slice.
void swapped_extents(Draw& draw, int axis, Dims& shape) {
  if (draw.rank() < 3) return draw.reject();
  std::swap(shape[(axis + 1) % draw.rank()], shape[(axis + 2) % draw.rank()]);
}

void other_rank(Draw& draw, int /*axis*/, Dims& shape) {
  if (draw.rank() >= max_rank - 1) return draw.reject();
  shape.insert(draw.random().chance(0.5) ? 0 : shape.size(), 1);
}

// One input, anywhere in the list, is changed by `odd`; all but the first of the rest by `rest`.
void draw_list(Draw& draw, int axis, Reshape odd, Reshape rest) {
  const int odd_one = draw.random().below(draw.count());
  const int promoted = draw.count() > 1 ? 1 + draw.random().below(draw.count() - 1) : 0;
  for (int i = 0; i < draw.count(); ++i) {
    Dims shape = draw.shape();
    if (i == odd_one) {
      odd(draw, axis, shape);
    } else if (i > 0) {
      rest(draw, axis, shape);
    }
    const bool other = i > 0 && (i == promoted || draw.random().chance(0.3));
    DType dtype = other ? draw.other_dtype() : draw.dtype();
    // Promoting pair by pair can lose what the final dtype holds.
    if (i > promoted && draw.other_dtype() != draw.dtype() && draw.random().chance(0.3))
      dtype = f32;
    draw.tensor(shape, dtype);
  }
}

void set_join_dim(Draw& draw, int axis, int rank) {
  const std::int64_t dim = draw.spell(axis, rank);
  if (dim != 0 || draw.random().chance(0.5)) draw.attr("dim", dim);
}

Variant cat_variant(std::string name, Reshape odd, Reshape rest) {
  return {std::move(name), [=](Draw& draw) {
            draw_list(draw, draw.axis(), odd, rest);
            set_join_dim(draw, draw.axis(), draw.rank());
          }};
}

Variant hstack_variant(std::string name, Reshape odd, Reshape rest) {
  return {std::move(name), [=](Draw& draw) {
            if (draw.rank() == 0 && (odd != same || rest != same)) return draw.reject();
            draw_list(draw, draw.rank() > 1 ? 1 : 0, odd, rest);
          }};
}

// Below rank 2 an input is one row, so that only equal shapes can be joined.
Variant vstack_variant(std::string name, Reshape odd, Reshape rest, int least_rank = 2) {
  return {std::move(name), [=](Draw& draw) {
            if (draw.rank() < least_rank) return draw.reject();
            draw_list(draw, 0, odd, rest);
          }};
}

// The new dim goes before the drawn axis, or after it.
Variant stack_variant(std::string name, int after, Reshape odd) {
  return {std::move(name), [=](Draw& draw) {
            if (draw.rank() == 0 && odd != same) return draw.reject();
            draw_list(draw, draw.axis(), odd, same);
            set_join_dim(draw, std::min(draw.axis() + after, draw.rank()), draw.rank() + 1);
          }};
}

Variant bad_dim(int new_dims) {
  return {"dim out of range", [=](Draw& draw) {
            draw_list(draw, 0, same, same);
            draw.attr("dim", draw.bad_axis(draw.rank() + new_dims));
          }};
}

OpSpec join_spec(const std::string& name) {
  return {.name = name,
          .family = "join",
          .torch_path = "torch." + name,
          .params = {{.name = "tensors", .type = ParamType::tensor_list}},
          .dtypes = all_dtypes,
          .forms = {CallForm::fresh, CallForm::out},
          .out_dtype = OutDType::castable,
          .out_aliasing = OutAliasing::invalid,
          .promotes = true,
          .invalid_variants = {{"no tensors", [](Draw& /*draw*/) {}}}};
}

void add_concatenations(OpSpec& op, Variant (*variant)(std::string, Reshape, Reshape)) {
  op.variants = {variant("equal lengths", same, same),
                 variant("mixed lengths", other_length, other_length),
                 variant("an empty input", no_length, other_length),
                 variant("an input of shape (0,)", skipped, other_length),
                 variant("one long input", far_longer, same)};
  op.invalid_variants.push_back(variant("extents differ", other_extent, same));
  op.invalid_variants.push_back(variant("extents are swapped", swapped_extents, same));
  op.invalid_variants.push_back(variant("ranks differ", other_rank, same));
}

}  // namespace

std::vector<OpSpec> join_specs() {
  const Param dim = attr_param("dim", ParamType::dim, std::int64_t{0});

  OpSpec cat = join_spec("cat");
  cat.params.push_back(dim);
  cat.rule = cat_rule;
  cat.least_rank = 1;
  cat.has_axis = true;
  add_concatenations(cat, cat_variant);
  cat.invalid_variants.push_back(cat_variant("a 0-dim input", no_dims, same));
  cat.invalid_variants.push_back(cat_variant("only 0-dim inputs", no_dims, no_dims));
  cat.invalid_variants.push_back(bad_dim(0));

  OpSpec stack = join_spec("stack");
  stack.params.push_back(dim);
  stack.rule = stack_rule;
  stack.most_rank = max_rank - 1;
  stack.has_axis = true;
  stack.variants = {stack_variant("before the axis", 0, same),
                    stack_variant("after the axis", 1, same)};
  stack.invalid_variants.push_back(stack_variant("lengths differ", 0, other_length));
  stack.invalid_variants.push_back(stack_variant("extents are swapped", 0, swapped_extents));
  stack.invalid_variants.push_back(stack_variant("ranks differ", 0, other_rank));
  stack.invalid_variants.push_back(stack_variant("an input of shape (0,)", 0, skipped));
  stack.invalid_variants.push_back(bad_dim(1));

  OpSpec hstack = join_spec("hstack");
  hstack.rule = hstack_rule;
  add_concatenations(hstack, hstack_variant);
  hstack.variants.push_back(hstack_variant("a 0-dim input", no_dims, other_length));
  hstack.invalid_variants.push_back(hstack_variant("0-dim beside 2-D", no_dims, same));

  OpSpec vstack = join_spec("vstack");
  vstack.rule = vstack_rule;
  vstack.variants = {vstack_variant("equal lengths", same, same, 0),
                     vstack_variant("mixed lengths", other_length, other_length),
                     vstack_variant("an empty input", no_length, other_length),
                     vstack_variant("one long input", far_longer, same),
                     vstack_variant("a vector among matrices", one_row, other_length)};
  vstack.invalid_variants.push_back(vstack_variant("extents differ", other_extent, same));
  vstack.invalid_variants.push_back(vstack_variant("extents are swapped", swapped_extents, same));
  vstack.invalid_variants.push_back(vstack_variant("ranks differ", other_rank, same));
  vstack.invalid_variants.push_back(vstack_variant("vectors differ", other_length, same, 1));
  vstack.invalid_variants.push_back(vstack_variant("an input of shape (0,)", skipped, same, 1));

  return {cat, stack, hstack, vstack};
}

}  // namespace opcert
