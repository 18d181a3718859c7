// linear and matmul: the matrix products that take any number of leading dims.
#include <opcert/specs/ops/along.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/signature/drawing.h>

#include <utility>

namespace opcert {
namespace {

Inference matmul_rule(const Case& test, const Attrs& /*attrs*/) {
  const Dims& left = test.inputs[0].shape();
  const Dims& right = test.inputs[1].shape();
  if (left.empty() || right.empty()) return Inference::invalid("a factor is 0-dim");
  if (left.back() != right[std::max(right.size() - 2, 0)]) {
    return Inference::invalid("the inner extents differ");
  }
  const auto batch_of = [](const Dims& shape) {
    return Dims(std::span(shape.data(), std::max(shape.size() - 2, 0)));
  };
  std::optional<Dims> shape = broadcast_shapes(batch_of(left), batch_of(right));
  if (!shape) return Inference::invalid("the batches do not broadcast");
  if (test.inputs[1].dtype != test.inputs[0].dtype)
    return Inference::invalid("the inputs differ in dtype");
  require_real(test, test.inputs[0].dtype);
  if (left.size() > 1) shape->push_back(left[left.size() - 2]);
  if (right.size() > 1) shape->push_back(right.back());
  return Inference::of(test.inputs[0].dtype, *shape);
}

Inference linear_rule(const Case& test, const Attrs& /*attrs*/) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& weight = test.inputs[1];
  const InputSpec& bias = test.inputs[2];
  if (input.layout.rank() == 0 || weight.layout.rank() == 0 || weight.layout.rank() > 2) {
    return Inference::invalid("the input or the weight has another rank");
  }
  if (input.shape().back() != weight.shape().back())
    return Inference::invalid("the inner extents differ");
  if (weight.dtype != input.dtype) return Inference::invalid("the inputs differ in dtype");
  require_real(test, input.dtype);
  Dims shape = input.shape();
  shape.erase(shape.size() - 1);
  if (weight.layout.rank() == 2) shape.push_back(weight.shape()[0]);
  Inference inference = Inference::of(input.dtype, shape);
  if (!bias.is_tensor()) return inference;
  if (broadcast_shapes(bias.shape(), shape) != shape) {
    return Inference::invalid("the bias does not broadcast to the result");
  }
  return unspecified_if(bias.dtype != input.dtype,
                        optional_if(weight.layout.rank() == 1 || bias.layout.rank() > 1, inference,
                                    "PyTorch takes this bias for some inputs only"),
                        "the bias has another dtype");
}

// How a variant's inputs differ from those of the signature; then what makes its call invalid.
enum class Factors : std::uint8_t {
  plain,
  no_bias,
  left_broadcast,
  right_broadcast,
  both_broadcast,
  left_vector,
  right_vector,
  vectors,
  // Invalid:
  inner,
  batch,
  bias,
  dtype,
  zero_dim,
};

Dims last_dim(const Dims& shape) { return {shape.back()}; }

void draw_linear(const Signature& signature, Factors factors, Draw& draw) {
  Dims input = drawn_shape(signature, 0, draw);
  Dims weight = drawn_shape(signature, 1, draw);
  const Dims bias{weight[0] + (factors == Factors::bias ? 2 : 0)};
  if (factors == Factors::left_vector) input = last_dim(input);
  if (factors == Factors::right_vector) weight = last_dim(weight);
  if (factors == Factors::inner) ++weight.back();
  if (factors == Factors::batch) weight.insert(0, 2);
  draw.tensor(factors == Factors::zero_dim ? Dims{} : input);
  draw.tensor(weight, factors == Factors::dtype ? mismatched_dtype(draw) : draw.dtype());
  factors == Factors::no_bias || factors == Factors::right_vector ? draw.absent()
                                                                  : draw.tensor(bias);
}

void draw_matmul(const Signature& signature, Factors factors, Draw& draw) {
  const bool both = factors == Factors::both_broadcast;
  Dims left = drawn_shape(signature, 0, draw, both || factors == Factors::left_broadcast);
  Dims right = drawn_shape(signature, 1, draw, both || factors == Factors::right_broadcast);
  const Dims vector = last_dim(left);
  if (factors == Factors::right_broadcast && draw.random().chance(0.5))
    right = {vector[0], right.back()};
  if (factors == Factors::left_vector || factors == Factors::vectors) left = vector;
  if (factors == Factors::right_vector || factors == Factors::vectors) right = vector;
  if (factors == Factors::inner) ++left.back();
  if (factors == Factors::batch) {
    if (left.size() == max_rank) return draw.reject();
    left.insert(0, 2);
    right.insert(0, 3);
  }
  draw.tensor(factors == Factors::zero_dim ? Dims{} : left);
  draw.tensor(right, factors == Factors::dtype ? mismatched_dtype(draw) : draw.dtype());
}

void finish_product(OpSpec& op, Signature signature,
                    void (*draw_call)(const Signature&, Factors, Draw&),
                    std::vector<std::pair<const char*, Factors>> variants) {
  op.refused_dtypes = {boolean};
  op.accumulates = true;
  op.operations = product_operations(0);
  signature.dims = {{"M"},
                    {.name = "N", .typical = {768, 1024}},
                    {.name = "K", .role = DimRole::summed, .typical = {768, 1024}}};
  attach(op, std::move(signature));
  variants.insert(variants.begin(), {"plain", Factors::plain});
  variants.insert(variants.end(), {{"a vector on the left", Factors::left_vector},
                                   {"a vector on the right", Factors::right_vector},
                                   {"inner extents differ", Factors::inner},
                                   {"dtypes differ", Factors::dtype},
                                   {"a 0-dim factor", Factors::zero_dim}});
  for (const auto& named : variants) {
    (named.second < Factors::inner ? op.variants : op.invalid_variants)
        .push_back({named.first, [=, own = op.signature, factors = named.second](Draw& draw) {
                      draw_call(*own, factors, draw);
                    }});
  }
}

Param factor_param(std::string name, RevealingData revealing, int summed) {
  return {
      .name = std::move(name), .low = -2, .high = 2, .revealing = revealing, .row_axis = summed};
}

OpSpec linear_spec() {
  OpSpec op = layer_spec("linear", "product");
  op.params = {factor_param("input", RevealingData::exact, -1),
               factor_param("weight", RevealingData::cofactor, -1),
               {.name = "bias", .optional = true, .row_axis = -1}};
  op.rule = linear_rule;
  finish_product(op,
                 {.inputs = {{"input", "..., M?, K"},
                             {"weight", "N?, K"},
                             {.name = "bias", .shape = "N?", .optional = true}},
                  .results = {{"result", "..., M, N"}}},
                 draw_linear,
                 {{"no bias", Factors::no_bias},
                  {"a batch of weights", Factors::batch},
                  {"a bias of another length", Factors::bias}});
  return op;
}

OpSpec matmul_spec() {
  OpSpec op{.name = "matmul",
            .family = "product",
            .torch_path = "torch.matmul",
            .params = {factor_param("input", RevealingData::exact, -1),
                       factor_param("other", RevealingData::cofactor, -2)},
            .dtypes = integer_dtypes | floating_dtypes,
            .forms = {CallForm::fresh, CallForm::out},
            .rule = matmul_rule};
  finish_product(op,
                 {.inputs = {{"input", "...?, M, K"}, {"other", "...?, K, N"}},
                  .results = {{"result", "..., M, N"}}},
                 draw_matmul,
                 {{"input is broadcast", Factors::left_broadcast},
                  {"other is broadcast", Factors::right_broadcast},
                  {"both are broadcast", Factors::both_broadcast},
                  {"two vectors", Factors::vectors},
                  {"batches differ", Factors::batch}});
  return op;
}

}  // namespace

std::vector<OpSpec> linear_specs() { return {linear_spec(), matmul_spec()}; }

}  // namespace opcert
