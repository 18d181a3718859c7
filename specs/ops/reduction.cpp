// Reductions over a set of dims: sums, products, moments, extremes and truth.
#include <opcert/specs/ops/along.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/strfmt.h>

#include <utility>

namespace opcert {
namespace {

// How an op's signature differs from that of sum.
struct Reduction {
  ParamType dim = ParamType::dims;
  bool needs_dim = false;
  bool overloaded = false;   // PyTorch has keepdim and out only beside a dim
  bool has_identity = true;  // else an empty dim cannot be reduced
  bool empty_is_all = true;  // what dim=[] means; else it reduces nothing
  DType (*dtype)(const Case&, const Attrs&) = nullptr;  // of the result, if not the input's
};

Inference reduce(const Reduction& op, const Case& test, const Attrs& attrs) {
  const Dims& shape = test.inputs[0].shape();
  const Integers dims = attrs.integers("dim");
  unsigned reduced = dims.empty() && (op.empty_is_all || !attrs.has("dim")) ? ~0U : 0;
  for (const std::int64_t dim : dims) {
    const std::optional<int> axis = wrap_axis(dim, shape.size());
    if (!axis) return axis_out_of_range(dim, shape.size());
    if ((reduced >> *axis & 1U) != 0) return Inference::invalid(strfmt("dim {} is repeated", dim));
    reduced |= 1U << *axis;
  }
  Dims result;
  for (int dim = 0; dim < shape.size(); ++dim) {
    const bool gone = (reduced >> dim & 1U) != 0;
    if (gone && shape[dim] == 0 && !op.has_identity) {
      return Inference::invalid(strfmt("dim {} is empty, and {} has no identity", dim, test.op));
    }
    if (!gone || attrs.flag("keepdim")) result.push_back(gone ? 1 : shape[dim]);
  }
  Inference inference =
      Inference::of(op.dtype != nullptr ? op.dtype(test, attrs) : test.inputs[0].dtype, result);

  const bool has_dim = test.attrs.find("dim") != nullptr;
  const bool wants_more = test.attrs.find("keepdim") != nullptr || test.call == CallForm::out;
  const bool takes_none = op.dim == ParamType::dims;
  if (op.overloaded && (has_dim ? !takes_none && !attrs.has("dim") : wants_more)) {
    inference.validity = Validity::optional;
    inference.reason = "PyTorch has no such overload without a dim";
  } else if (op.needs_dim && dims.empty()) {
    inference.validity = Validity::optional;
    inference.reason = "PyTorch wants at least one dim";
  }
  return checked_against_asked(test, attrs, std::move(inference));
}

void draw_one_dim(Draw& draw) {
  draw.tensor(draw.shape());
  draw.attr("dim", draw.spell(draw.axis(), draw.rank()));
}

void draw_keepdim(Draw& draw) {
  draw_one_dim(draw);
  draw.attr("keepdim", true);
}

void draw_several_dims(Draw& draw) {
  draw.tensor(draw.shape());
  draw.attr("dim", draw.some_axes());
  if (draw.random().chance(0.4)) draw.attr("keepdim", true);
}

void draw_all_dims(const Reduction& op, Draw& draw) {
  draw.tensor(draw.shape());
  const bool keepdim = draw.random().chance(0.25);
  const bool wants_more = keepdim || draw.call() == CallForm::out;
  if (op.needs_dim) {
    Integers dims{draw.spell(0, draw.rank())};
    while (std::ssize(dims) < draw.rank()) dims.push_back(std::ssize(dims));
    draw.attr("dim", dims);
  } else if (op.overloaded && op.dim == ParamType::dim) {
    if (draw.call() == CallForm::out) draw.reject();
    return;
  } else if (op.overloaded && wants_more) {
    draw.attr("dim", none);
  }
  if (keepdim) draw.attr("keepdim", true);
}

void draw_no_dims(Draw& draw) {
  draw.tensor(draw.shape());
  draw.attr("dim", Integers{});
}

void draw_bad_dim(Draw& draw) {
  draw.tensor(draw.shape());
  draw.attr("dim", draw.bad_axis(draw.rank()));
}

void draw_repeated_dim(Draw& draw) {
  draw.tensor(draw.shape());
  draw.attr("dim", Integers{draw.axis(), draw.spell(draw.axis(), draw.rank())});
}

void draw_empty_dim(Draw& draw) {
  if (draw.rank() == 0) return draw.reject();
  Dims shape = draw.shape();
  shape[draw.axis()] = 0;
  draw.tensor(shape);
  if (draw.random().chance(0.75)) draw.attr("dim", draw.spell(draw.axis(), draw.rank()));
}

OpSpec reduction(const std::string& name, const Reduction& op, DTypeSet dtypes,
                 RevealingData revealing) {
  OpSpec spec{.name = name,
              .family = "reduction",
              .torch_path = "torch." + name,
              .params = {input_param(revealing),
                         op.needs_dim ? attr_param("dim", op.dim) : attr_param("dim", op.dim, none),
                         attr_param("keepdim", ParamType::flag, false)},
              .dtypes = dtypes,
              .forms = {CallForm::fresh, CallForm::out},
              .rule =
                  [op, dtypes](const Case& test, const Attrs& attrs) {
                    Inference inference = reduce(op, test, attrs);
                    if (inference.validity != Validity::invalid && !dtypes.contains(c64)) {
                      require_real(test, inference.results[0].dtype);
                    }
                    return inference;
                  },
              .has_axis = true,
              .accumulates = true,
              .variants = {{"one dim", draw_one_dim},
                           {"keepdim", draw_keepdim},
                           {"all dims", [op](Draw& draw) { draw_all_dims(op, draw); }}},
              .invalid_variants = {{"dim out of range", draw_bad_dim}}};
  if (op.dim == ParamType::dims) {
    spec.variants.push_back({"several dims", draw_several_dims});
    spec.invalid_variants.push_back({"a repeated dim", draw_repeated_dim});
    // For the other ops an empty list means all dims, which PyTorch has announced it will change.
    if (!op.empty_is_all) spec.variants.push_back({"no dims", draw_no_dims});
  }
  if (!op.has_identity) spec.invalid_variants.push_back({"an empty dim", draw_empty_dim});
  return spec;
}

// Adds a check to the op's rule, which gives the reason why a call is invalid, or nothing.
void require(OpSpec& spec, std::function<const char*(const Case&, const Attrs&)> fault) {
  spec.rule = [rule = spec.rule, fault = std::move(fault)](const Case& test, const Attrs& attrs) {
    const char* const reason = fault(test, attrs);
    return reason != nullptr ? Inference::invalid(reason) : rule(test, attrs);
  };
}

// `out` decides the dtype that these work in, as `dtype` does.
OpSpec with_dtype(OpSpec spec, DTypeSet choices) {
  spec.params.push_back(keyword_param("dtype", ParamType::dtype, none));
  spec.out_dtype = OutDType::any;
  spec.variants.push_back({"dtype", [choices](Draw& draw) {
                             draw_one_dim(draw);
                             draw_dtype(draw, choices);
                           }});
  return spec;
}

OpSpec sum_spec() {
  const Reduction op{.overloaded = true, .dtype = accumulated_dtype};
  return with_dtype(reduction("sum", op, all_dtypes, RevealingData::exact), all_dtypes);
}

OpSpec prod_spec() {
  const Reduction op{.dim = ParamType::dim, .overloaded = true, .dtype = accumulated_dtype};
  OpSpec spec = with_dtype(reduction("prod", op, real_dtypes, RevealingData::factors), real_dtypes);
  spec.params[0].low = -2;
  spec.params[0].high = 2;
  return spec;
}

OpSpec mean_spec() {
  const Reduction op{.overloaded = true, .dtype = accumulated_dtype};
  OpSpec spec =
      with_dtype(reduction("mean", op, floating_dtypes, RevealingData::exact), floating_dtypes);
  spec.out_dtype = OutDType::castable;
  require(spec, [](const Case& test, const Attrs& attrs) -> const char* {
    const bool fine = is_inexact(asked_dtype(attrs).value_or(test.inputs[0].dtype));
    return fine ? nullptr : "a mean needs a floating dtype";
  });
  spec.rule = [rule = spec.rule](const Case& test, const Attrs& attrs) {
    Inference inference = rule(test, attrs);
    if (inference.validity != Validity::invalid && !is_inexact(inference.results[0].dtype)) {
      inference.validity = Validity::unspecified;
      inference.reason = "PyTorch refuses an integer out on the CPU alone";
    }
    return inference;
  };
  const auto of_integers = [](Draw& draw) {
    draw.tensor(draw.shape(), draw.random().pick({boolean, u8, i8, i16, i32, i64}));
    draw.attr("dim", draw.spell(draw.axis(), draw.rank()));
  };
  spec.variants.push_back({"integers with a dtype", [=](Draw& draw) {
                             of_integers(draw);
                             draw.attr("dtype", std::string(name(draw.dtype())));
                           }});
  spec.invalid_variants.push_back({"integers without a dtype", of_integers});
  spec.invalid_variants.push_back({"an integer dtype", [](Draw& draw) {
                                     draw_one_dim(draw);
                                     draw.attr("dtype", std::string("i64"));
                                   }});
  return spec;
}

OpSpec spread_spec(const std::string& name) {
  OpSpec spec = reduction(name, {}, floating_dtypes, RevealingData::peaks);
  spec.refused_dtypes = real_dtypes - floating_dtypes;
  spec.out_dtype = OutDType::castable;
  spec.params[2].keyword_only = true;
  spec.params.insert(spec.params.begin() + 2, keyword_param("correction", ParamType::number, none));
  spec.rule = [rule = spec.rule](const Case& test, const Attrs& attrs) {
    Inference inference = rule(test, attrs);
    if (inference.validity != Validity::valid || test.outs.empty()) return inference;
    const InputSpec& out = test.outs[0];
    const bool widens = size_of(test.inputs[0].dtype) == 2 && size_of(out.dtype) > 2;
    if (widens && is_floating(out.dtype) && out.layout.numel() == 1) {
      inference.validity = Validity::optional;
      inference.reason = "on the CPU, PyTorch refuses a wider out of one element for 16-bit input";
    }
    return inference;
  };
  spec.variants.push_back({"no correction", [](Draw& draw) {
                             draw_one_dim(draw);
                             draw.attr("correction", std::int64_t{0});
                           }});
  spec.variants.push_back({"another correction", [](Draw& draw) {
                             draw_several_dims(draw);
                             const std::array<Attr, 6> choices{
                                 std::int64_t{1}, std::int64_t{2}, std::int64_t{7}, 0.5, 1.5, -1.0};
                             draw.attr("correction", draw.random().pick(choices));
                           }});
  return spec;
}

OpSpec extreme_spec(const std::string& name, RevealingData revealing) {
  OpSpec spec = reduction(name, {.has_identity = false}, real_dtypes, revealing);
  spec.refused_dtypes = complex_dtypes;
  return spec;
}

OpSpec position_spec(const std::string& name, RevealingData revealing) {
  const Reduction op{.dim = ParamType::dim,
                     .has_identity = false,
                     .dtype = [](const Case&, const Attrs&) { return i64; }};
  OpSpec spec = reduction(name, op, integer_dtypes | floating_dtypes, revealing);
  spec.refused_dtypes = all_dtypes - spec.dtypes;
  return spec;
}

// Along a dim these give positions too; without one, the value alone.
OpSpec extreme_and_position_spec(const std::string& name, RevealingData revealing) {
  const Reduction op{.dim = ParamType::dim, .overloaded = true, .has_identity = false};
  OpSpec spec = reduction(name, op, real_dtypes, revealing);
  spec.refused_dtypes = complex_dtypes;
  spec.further_results = {i64};
  spec.rule = [rule = spec.rule](const Case& test, const Attrs& attrs) {
    Inference inference = rule(test, attrs);
    if (inference.validity != Validity::invalid && attrs.has("dim")) {
      inference.results.push_back({i64, inference.results[0].shape});
    }
    return inference;
  };
  return spec;
}

// The result is bool, or u8 for u8; `out` may be either.
DType truth_dtype(const Case& test, const Attrs& /*attrs*/) {
  const DType decisive = test.outs.empty() ? test.inputs[0].dtype : test.outs[0].dtype;
  return decisive == u8 ? u8 : boolean;
}

OpSpec truth_spec(const std::string& name, RevealingData revealing) {
  const Reduction op{.overloaded = true, .empty_is_all = false, .dtype = truth_dtype};
  return reduction(name, op, real_dtypes, revealing);
}

OpSpec logsumexp_spec() {
  const Reduction op{.needs_dim = true, .dtype = [](const Case& test, const Attrs&) {
                       return is_inexact(test.inputs[0].dtype) ? test.inputs[0].dtype : f32;
                     }};
  OpSpec spec = reduction("logsumexp", op, real_dtypes, RevealingData::peaks);
  spec.out_dtype = OutDType::castable;
  return spec;
}

}  // namespace

std::vector<OpSpec> reduction_specs() {
  return {sum_spec(),
          prod_spec(),
          mean_spec(),
          spread_spec("var"),
          spread_spec("std"),
          extreme_spec("amax", RevealingData::peak),
          extreme_spec("amin", RevealingData::pit),
          position_spec("argmax", RevealingData::peak),
          position_spec("argmin", RevealingData::pit),
          extreme_and_position_spec("max", RevealingData::peak),
          extreme_and_position_spec("min", RevealingData::pit),
          truth_spec("all", RevealingData::one_false),
          truth_spec("any", RevealingData::one_true),
          logsumexp_spec()};
}

}  // namespace opcert
