// Products of quantised matrices: _scaled_mm on fp8, and _int_mm on i8.
#include <opcert/specs/draw.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/scaling.h>
#include <opcert/specs/rules.h>
#include <opcert/specs/signature/signature.h>
#include <opcert/specs/strfmt.h>

#include <utility>

namespace opcert {
namespace {

constexpr DTypeSet scaled_results = fp8_dtypes | DTypeSet{f16, bf16, f32};

std::optional<Inference> unmultipliable(const InputSpec& left, const InputSpec& right) {
  if (left.layout.rank() != 2 || right.layout.rank() != 2) {
    return Inference::invalid("both factors must have rank 2");
  }
  if (left.shape()[1] == right.shape()[0]) return std::nullopt;
  return Inference::invalid(strfmt("shapes [{}] and [{}] cannot be multiplied",
                                   to_string(left.shape()), to_string(right.shape())));
}

Inference int_mm_rule(const Case& test, const Attrs& /*attrs*/) {
  const InputSpec& left = test.inputs[0];
  const InputSpec& right = test.inputs[1];
  if (auto invalid = unmultipliable(left, right)) return *invalid;
  if (right.dtype != i8 || (left.dtype != i8 && left.dtype != u8)) {
    return Inference::invalid("the factors must be i8");
  }
  Inference inference = Inference::of(i32, {left.shape()[0], right.shape()[1]});
  if (left.dtype == u8) return {Validity::optional, inference.results, "input is u8"};
  return inference;
}

Inference scaled_mm_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& left = test.inputs[0];
  const InputSpec& right = test.inputs[1];
  const InputSpec& bias = test.inputs[4];
  if (auto invalid = unmultipliable(left, right)) return *invalid;
  if (!fp8_dtypes.contains(left.dtype) || !fp8_dtypes.contains(right.dtype)) {
    return Inference::invalid("the factors must be fp8");
  }
  const Dims shape{left.shape()[0], right.shape()[1]};
  if (test.inputs[2].dtype != test.inputs[3].dtype ||
      !Scaling::of(shape[0], left.shape()[1], shape[1], test.inputs[2].dtype,
                   test.inputs[2].shape(), test.inputs[3].shape())) {
    return Inference::invalid("the scales fit no way of scaling");
  }
  if (bias.is_tensor() && bias.layout.numel() != shape[1]) {
    return Inference::invalid("bias must have an element for each column");
  }
  const DType dtype = attrs.has("out_dtype") ? parse_dtype(attrs.text("out_dtype")) : left.dtype;
  Inference inference = Inference::of(dtype, shape);
  const auto unspecified = [&](const char* why) {
    return Inference{Validity::unspecified, inference.results, why};
  };
  if (!attrs.has("out_dtype") && !test.outs.empty() && test.outs[0].dtype != dtype) {
    return {Validity::unspecified, Inference::of(test.outs[0].dtype, shape).results,
            "out has another dtype, and there is no out_dtype"};
  }
  if (test.inputs[5].is_tensor()) return unspecified("PyTorch's devices differ on scale_result");
  if (!scaled_results.contains(dtype))
    return unspecified("out_dtype is wider than f32, or no float");
  if (bias.is_tensor() && !DTypeSet{f16, bf16, f32}.contains(bias.dtype)) {
    return unspecified("bias is not f16, bf16 or f32");
  }
  return inference;
}

// What an invalid variant gets wrong.
enum class Flaw : std::uint8_t { none, inner, rank, dtype, scale_shape, scale_dtype, bias };

enum class Scales : std::uint8_t { tensor, row, blocks, swizzled };

// Tensor cores take mat2 by columns, and so that is how it mostly comes.
void draw_quantised(Draw& draw, DType right, Flaw flaw) {
  const std::int64_t k = draw.extent("K");
  draw.tensor(flaw == Flaw::rank ? Dims{1, draw.extent("M"), k} : Dims{draw.extent("M"), k});
  draw.tensor({flaw == Flaw::inner ? k + 1 : k, draw.extent("N")},
              flaw == Flaw::dtype ? f16 : right);
  if (draw.random().chance(0.7)) draw.store_by_columns();
}

std::pair<Dims, Dims> scale_shapes(Draw& draw, Scales scales) {
  const std::int64_t m = draw.extent("M");
  const std::int64_t k = draw.extent("K");
  const std::int64_t n = draw.extent("N");
  if (scales == Scales::tensor) {
    const Dims one = Dims::filled(draw.random().below(3), 1);
    return {one, one};
  }
  if (scales == Scales::row) return {{m, 1}, {1, n}};
  if (scales == Scales::swizzled) {
    return {{Scaling::swizzled_size(m, k)}, {Scaling::swizzled_size(n, k)}};
  }
  const std::int64_t depth = draw.extent("scale_groups") * Scaling::mx_block;
  const std::int64_t width = depth == Scaling::mx_block ? 1 : draw.extent("scale_columns");
  const std::int64_t parts = (k + depth - 1) / depth;
  return {{m, parts}, {parts, (n + width - 1) / width}};
}

void draw_scales(Draw& draw, Scales scales, Flaw flaw) {
  auto [left, right] = scale_shapes(draw, scales);
  const bool mx =
      scales == Scales::swizzled || (scales == Scales::blocks && draw.extent("scale_groups") == 1);
  const std::int64_t k = draw.extent("K");
  // CUDA takes any e8m0 scales of that number for swizzled ones.
  if (mx && scales == Scales::blocks &&
      left.product() == Scaling::swizzled_size(draw.extent("M"), k) &&
      right.product() == Scaling::swizzled_size(draw.extent("N"), k)) {
    draw.reject();
  }
  if (flaw == Flaw::scale_shape) left[0] += 1;
  const DType dtype = flaw == Flaw::scale_dtype ? f16 : mx ? e8m0 : f32;
  // Whole scales keep a sum of whole terms exact.
  const bool whole = draw.random().chance(0.5);
  for (const Dims& shape : {left, right}) {
    const std::uint64_t seed = draw.random().bits() >> 40U;
    draw.tensor(shape, dtype,
                whole ? DataSpec::of(DataKind::integers, 1, 4, seed)
                      : DataSpec::of(DataKind::uniform, 0.2, 3, seed));
  }
}

// The other format of the same family.
DType sibling_of(DType dtype) {
  if (dtype == e4m3fn || dtype == e5m2) return dtype == e5m2 ? e4m3fn : e5m2;
  return dtype == e5m2fnuz ? e4m3fnuz : e5m2fnuz;
}

void draw_scaled(Draw& draw, Scales scales, bool with_bias, Flaw flaw) {
  Random& random = draw.random();
  draw_quantised(draw, random.chance(0.2) ? sibling_of(draw.dtype()) : draw.dtype(), flaw);
  draw_scales(draw, scales, flaw);
  const DType result = random.pick({f32, f32, bf16, bf16, f16, draw.dtype()});
  if (result != draw.dtype() || random.chance(0.5))
    draw.attr("out_dtype", std::string(name(result)));
  if (with_bias) {
    draw.tensor({draw.extent("N") + (flaw == Flaw::bias ? 1 : 0)},
                is_minifloat(result) ? bf16 : result);
  } else {
    draw.absent();
  }
  draw.absent();
  if (random.chance(0.3)) draw.attr("use_fast_accum", true);
}

OpSpec quantised_spec(const std::string& name, DTypeSet dtypes, double reach) {
  return {.name = name,
          .family = "quantised",
          .torch_path = "torch." + name,
          .params = {{.name = "input", .low = -reach, .high = reach, .row_axis = -1},
                     {.name = "mat2",
                      .low = -reach,
                      .high = reach,
                      .revealing = RevealingData::cofactor,
                      .row_axis = -2}},
          .dtypes = dtypes,
          .forms = {CallForm::fresh, CallForm::out},
          .accumulates = true,
          .operations = product_operations(0)};
}

Signature product_signature() {
  return {.dims = {{"M"}, {"N"}, {"K", DimRole::summed}},
          .inputs = {{"input", "M, K"}, {"mat2", "K, N"}},
          .results = {{"out", "M, N"}},
          .work = "M*N*K"};
}

OpSpec int_mm_spec() {
  OpSpec spec = quantised_spec("_int_mm", {i8}, 11);
  spec.refused_dtypes = {i32, f32};
  spec.rule = int_mm_rule;
  const auto variant = [](std::string title, Flaw flaw) -> Variant {
    return {std::move(title), [=](Draw& draw) { draw_quantised(draw, draw.dtype(), flaw); }};
  };
  spec.variants = {variant("plain", Flaw::none)};
  spec.invalid_variants = {variant("inner extents differ", Flaw::inner),
                           variant("another rank", Flaw::rank),
                           variant("dtypes differ", Flaw::dtype)};
  attach(spec, product_signature());
  return spec;
}

OpSpec scaled_mm_spec() {
  OpSpec spec = quantised_spec("_scaled_mm", fp8_dtypes, 2);
  // As with a mask, the op decides a scale's dtype, and it takes no part in promotion.
  spec.params.insert(spec.params.end(),
                     {{.name = "scale_a", .role = Role::mask},
                      {.name = "scale_b", .role = Role::mask},
                      {.name = "bias", .optional = true},
                      {.name = "scale_result", .optional = true, .role = Role::mask},
                      attr_param("out_dtype", ParamType::dtype, Attr{}),
                      attr_param("use_fast_accum", ParamType::flag, false)});
  spec.domain.dtypes = all_dtypes | fp8_dtypes | DTypeSet{e8m0};
  spec.rule = scaled_mm_rule;
  const auto variant = [](std::string title, Scales scales, bool bias, Flaw flaw = Flaw::none) {
    return Variant{std::move(title), [=](Draw& draw) { draw_scaled(draw, scales, bias, flaw); }};
  };
  spec.variants = {variant("a scale for each tensor", Scales::tensor, false),
                   variant("a bias", Scales::tensor, true),
                   variant("a scale for each row", Scales::row, false),
                   variant("a scale for each row, and a bias", Scales::row, true),
                   variant("a scale for each block", Scales::blocks, false),
                   variant("a scale for each block, and a bias", Scales::blocks, true),
                   variant("swizzled MX scales", Scales::swizzled, false)};
  spec.invalid_variants = {variant("inner extents differ", Scales::tensor, false, Flaw::inner),
                           variant("another rank", Scales::tensor, false, Flaw::rank),
                           variant("mat2 is not fp8", Scales::tensor, false, Flaw::dtype),
                           variant("too many scales", Scales::row, false, Flaw::scale_shape),
                           variant("scales of f16", Scales::tensor, false, Flaw::scale_dtype),
                           variant("too long a bias", Scales::tensor, true, Flaw::bias)};

  Signature signature = product_signature();
  // One scale serves so many groups of 32 terms, and so many columns of mat2.
  signature.dims.push_back(
      {.name = "scale_groups", .role = DimRole::fixed, .least = 1, .typical = {4, 1}});
  signature.dims.push_back({.name = "scale_columns",
                            .role = DimRole::fixed,
                            .least = 1,
                            .typical = {1, Scaling::block}});
  signature.inputs.insert(signature.inputs.end(),
                          {{"scale_a", "M?, ceil(K/(32*scale_groups))?"},
                           {"scale_b", "ceil(K/(32*scale_groups))?, ceil(N/scale_columns)?"},
                           {.name = "bias", .shape = "N", .optional = true},
                           {.name = "scale_result", .optional = true}});
  attach(spec, std::move(signature));
  return spec;
}

}  // namespace

std::vector<OpSpec> quantised_specs() { return {scaled_mm_spec(), int_mm_spec()}; }

}  // namespace opcert
