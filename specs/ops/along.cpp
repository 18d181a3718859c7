#include <opcert/specs/ops/along.h>

#include <opcert/specs/strfmt.h>

#include <utility>

namespace opcert {
namespace {

std::optional<DType> written_dtype(const Case& test) {
  if (test.call == CallForm::inplace) return test.inputs[0].dtype;
  if (test.outs.empty()) return std::nullopt;
  return test.outs[0].dtype;
}

}  // namespace

Param input_param(RevealingData revealing) { return {.name = "input", .revealing = revealing}; }

std::optional<DType> asked_dtype(const Attrs& attrs) {
  if (!attrs.has("dtype")) return std::nullopt;
  return parse_dtype(attrs.text("dtype"));
}

DType accumulated_dtype(const Case& test, const Attrs& attrs) {
  const DType input = test.inputs[0].dtype;
  return asked_dtype(attrs).value_or(written_dtype(test).value_or(is_inexact(input) ? input : i64));
}

Inference checked_against_asked(const Case& test, const Attrs& attrs, Inference inference) {
  const std::optional<DType> asked = asked_dtype(attrs);
  const std::optional<DType> written = written_dtype(test);
  if (!asked || !written || asked == written) return inference;
  return Inference::invalid(
      strfmt("dtype is {}, but the tensor written is {}", name(*asked), name(*written)));
}

void require_real(const Case& test, DType dtype) {
  if (!is_complex(dtype) && !is_complex(test.inputs[0].dtype)) return;
  throw Error(strfmt("opcert has no reference for {} of complex numbers", test.op));
}

void draw_dtype(Draw& draw, DTypeSet choices) {
  if (draw.call() == CallForm::inplace) return draw.attr("dtype", std::string(name(draw.dtype())));
  const std::vector<DType> list = choices.list();
  DType dtype = draw.random().pick(list);
  for (int i = 0; i < 2 && promote(dtype, draw.dtype()) != dtype; ++i) {
    dtype = draw.random().pick(list);
  }
  // The usual reason to give it is to get the sum of 16-bit values in f32.
  if (is_floating(draw.dtype()) && draw.random().chance(0.4)) {
    dtype = size_of(draw.dtype()) == 2 ? f32 : f64;
  }
  draw.attr("dtype", std::string(name(dtype)));
}

void limit_rows(Draw& draw, int axis) {
  constexpr std::int64_t most = std::int64_t{1} << 26;
  if (draw.rank() > 0 && draw.shape().product(axis, draw.rank()) > most) draw.reject();
}

}  // namespace opcert
