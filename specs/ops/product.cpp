// Matrix products: mm, bmm, addmm and baddbmm.
#include <opcert/specs/ops/along.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/signature/signature.h>
#include <opcert/specs/strfmt.h>

#include <cmath>
#include <utility>

namespace opcert {
namespace {

Inference multiplied(const Case& test, int rank) {
  const InputSpec& left = test.inputs[test.inputs.size() - 2];
  const InputSpec& right = test.inputs.back();
  if (left.layout.rank() != rank || right.layout.rank() != rank) {
    return Inference::invalid(strfmt("both factors must have rank {}", rank));
  }
  if (left.shape().back() != right.shape()[rank - 2] ||
      (rank == 3 && left.shape()[0] != right.shape()[0])) {
    return Inference::invalid(strfmt("shapes [{}] and [{}] cannot be multiplied",
                                     to_string(left.shape()), to_string(right.shape())));
  }
  for (const InputSpec& input : test.inputs) {
    if (input.dtype != left.dtype) return Inference::invalid("the inputs differ in dtype");
  }
  require_real(test, left.dtype);
  Dims shape = left.shape();
  shape.back() = right.shape().back();
  return Inference::of(left.dtype, shape);
}

Inference addmm_rule(const Case& test, const Attrs& attrs, int rank) {
  Inference inference = multiplied(test, rank);
  if (inference.validity == Validity::invalid) return inference;
  const ResultSpec& result = inference.results[0];
  if (broadcast_shapes(test.inputs[0].shape(), result.shape) != result.shape) {
    return Inference::invalid(strfmt("shape [{}] does not broadcast to [{}]",
                                     to_string(test.inputs[0].shape()), to_string(result.shape)));
  }
  for (const char* factor : {"beta", "alpha"}) {
    const double value = attrs.number(factor);
    if (std::isfinite(value) && holds(result.dtype, value)) continue;
    inference.validity = Validity::unspecified;
    inference.reason = strfmt("{} is no finite value of the tensors' dtype", factor);
  }
  return inference;
}

// What an invalid variant gets wrong.
enum class Slip : std::uint8_t { none, inner, batch, rank, dtype };

Dims result_shape(const Draw& draw) {
  Dims shape{draw.extent("M"), draw.extent("N")};
  if (draw.extents().contains("batch")) shape.insert(0, draw.extent("batch"));
  return shape;
}

void draw_factors(Draw& draw, Slip slip = Slip::none) {
  Dims left = result_shape(draw);
  left.back() = draw.extent("K");
  Dims right = result_shape(draw);
  right[right.size() - 2] = left.back() + (slip == Slip::inner ? draw.random().pick({-1, 1}) : 0);
  if (right[right.size() - 2] < 0) return draw.reject();
  if (slip == Slip::batch) right[0] = left[0] > 1 && draw.random().chance(0.5) ? 1 : left[0] + 1;
  if (slip == Slip::rank) draw.random().chance(0.5) ? left.insert(0, 1) : left.erase(0);
  draw.tensor(left);
  const DType other = draw.dtype() == f32 ? f16 : f32;
  draw.tensor(right, slip == Slip::dtype ? other : draw.dtype());
}

OpSpec product_spec(const std::string& name, int rank, std::string left, std::string right,
                    void (*before)(Draw&)) {
  const auto variant = [=](std::string title, Slip slip) -> Variant {
    return {std::move(title), [=](Draw& draw) {
              before(draw);
              draw_factors(draw, slip);
            }};
  };
  OpSpec spec{
      .name = name,
      .family = "product",
      .torch_path = "torch." + name,
      .params = {{.name = std::move(left), .low = -2, .high = 2, .row_axis = -1},
                 {.name = std::move(right),
                  .low = -2,
                  .high = 2,
                  .revealing = RevealingData::cofactor,
                  .row_axis = -2}},
      .dtypes = integer_dtypes | floating_dtypes,
      .refused_dtypes = {boolean},
      .forms = {CallForm::fresh, CallForm::out},
      .rule = [rank](const Case& test, const Attrs& /*attrs*/) { return multiplied(test, rank); },
      .accumulates = true,
      .variants = {variant("plain", Slip::none)},
      .invalid_variants = {variant("inner extents differ", Slip::inner),
                           variant("another rank", Slip::rank),
                           variant("dtypes differ", Slip::dtype)}};
  spec.operations = product_operations(0);
  if (rank == 3) spec.invalid_variants.push_back(variant("batches differ", Slip::batch));
  const std::string batch = rank == 3 ? "batch, " : "";
  Signature signature{
      .dims = {{"M"}, {"N"}, {"K", DimRole::summed}},
      .inputs = {{spec.params[0].name, batch + "M, K"}, {spec.params[1].name, batch + "K, N"}},
      .results = {{"out", batch + "M, N"}}};
  if (rank == 3) signature.dims.push_back({"batch", DimRole::batch});
  attach(spec, std::move(signature));
  return spec;
}

void draw_whole_addend(Draw& draw) { draw.tensor(result_shape(draw)); }

Attr draw_scale(Draw& draw) {
  if (is_floating(draw.dtype()) && draw.random().chance(0.6)) {
    return draw.random().pick({0.5, -1.5, 0.1, 2.5});
  }
  return draw.random().pick<std::int64_t>({2, 3, draw.dtype() == u8 ? 5 : -1});
}

OpSpec addmm_spec(const std::string& name, int rank, const std::string& factor) {
  OpSpec spec = product_spec(name, rank, factor + "1", factor + "2", draw_whole_addend);
  spec.params.insert(spec.params.begin(), tensor_param("input"));
  spec.params.push_back(keyword_param("beta", ParamType::number, std::int64_t{1}));
  spec.params.push_back(keyword_param("alpha", ParamType::number, std::int64_t{1}));
  spec.operations = product_operations(1);
  spec.forms.push_back(CallForm::inplace);
  spec.rule = [rank](const Case& test, const Attrs& attrs) {
    return addmm_rule(test, attrs, rank);
  };
  Signature signature = *spec.signature;
  signature.inputs.insert(signature.inputs.begin(),
                          {"input", rank == 3 ? "batch?, M?, N?" : "M?, N?"});
  // The input and the result count too, or a batch of thin products would be mostly those.
  if (rank == 3) signature.work = "max(batch, 1)*max(M, 1)*max(N, 1)*(K + 3)";
  attach(spec, std::move(signature));

  const auto with_addend = [](std::string title, Dims (*shape)(Draw&, const Dims&)) -> Variant {
    return {std::move(title), [=](Draw& draw) {
              draw.tensor(shape(draw, result_shape(draw)));
              draw_factors(draw);
            }};
  };
  const auto scaled = [](std::string title, bool beta, bool alpha) -> Variant {
    return {std::move(title), [=](Draw& draw) {
              draw_whole_addend(draw);
              draw_factors(draw);
              draw.attr("beta", beta ? draw_scale(draw) : std::int64_t{0});
              draw.attr("alpha", alpha ? draw_scale(draw) : std::int64_t{0});
            }};
  };
  spec.variants.push_back(with_addend(
      "a bias", [](Draw& /*draw*/, const Dims& result) { return Dims{result.back()}; }));
  spec.variants.push_back(with_addend("a broadcast input", [](Draw& draw, const Dims& result) {
    const auto without = [&](int dim) {
      Dims shape = result;
      shape[dim] = 1;
      return shape;
    };
    const int last = result.size() - 1;
    return draw.random().pick(
        {without(last), without(last > 1 ? 0 : last), without(last - 1), Dims{}});
  }));
  spec.variants.push_back(scaled("beta and alpha", true, true));
  spec.variants.push_back(scaled("beta 0", false, true));
  spec.variants.push_back(scaled("alpha 0", true, false));
  spec.invalid_variants.push_back(
      with_addend("an input that does not broadcast", [](Draw& draw, const Dims& result) {
        Dims higher = result;
        higher.insert(0, 2);
        return draw.random().pick({Dims{result.back() + 1}, higher});
      }));
  return spec;
}

}  // namespace

std::vector<OpSpec> product_specs() {
  const auto nothing = [](Draw& /*draw*/) {};
  return {product_spec("mm", 2, "input", "mat2", nothing),
          product_spec("bmm", 3, "input", "mat2", nothing), addmm_spec("addmm", 2, "mat"),
          addmm_spec("baddbmm", 3, "batch")};
}

}  // namespace opcert
