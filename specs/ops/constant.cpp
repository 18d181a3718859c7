#include <opcert/specs/ops/constant.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace opcert {
namespace {

// Optional at the fringes, which PyTorch's ops and versions treat differently: a number past the
// range that rounds back into it, and a negative integer that wraps into u8.
Validity validity_of(DType dtype, const Scalar& value) {
  if (dtype == boolean) return Validity::valid;
  if (const auto* parts = std::get_if<std::complex<double>>(&value)) {
    if (!is_complex(dtype) && parts->imag() != 0) return Validity::invalid;
    if (!holds(part_of(dtype), parts->imag())) return Validity::invalid;
  }
  const double real = to_double(value);
  if (is_inexact(dtype)) {
    if (!holds(dtype, real)) return Validity::invalid;
    const bool inside = !std::isfinite(real) || std::abs(real) <= to_double(highest(dtype));
    return inside ? Validity::valid : Validity::optional;
  }
  if (category(value) == Category::integer) {
    if (holds(dtype, value)) return Validity::valid;
    return dtype == u8 && real < 0 && real > -256 ? Validity::optional : Validity::invalid;
  }
  if (!holds(dtype, std::trunc(real))) return Validity::invalid;
  const bool inside = real >= to_double(lowest(dtype)) && real <= to_double(highest(dtype));
  return inside ? Validity::valid : Validity::optional;
}

}  // namespace

Inference with_constant(Inference inference, const Scalar& value, bool written) {
  if (inference.validity == Validity::invalid) return inference;
  const DType dtype = inference.results[0].dtype;
  const Validity validity = validity_of(dtype, value);
  if (validity == Validity::valid) return inference;
  inference.reason = strfmt("{} overflows {}", to_string(value), name(dtype));
  if (validity == Validity::invalid && written) return Inference::invalid(inference.reason);
  inference.validity = std::max(inference.validity, Validity::optional);
  return inference;
}

Scalar draw_constant(Draw& draw, Category kind) {
  if (kind == Category::complex && !is_complex(draw.dtype())) kind = Category::floating;
  constexpr int tries = 8;
  for (int i = 0; i < tries; ++i) {
    const Scalar value = draw.number(kind);
    if (validity_of(draw.dtype(), value) == Validity::valid) return value;
  }
  return std::int64_t{3};
}

Scalar draw_overflowing_constant(Draw& draw) {
  const DType dtype = part_of(draw.dtype());
  if (dtype == boolean || dtype == f64) draw.reject();
  if (is_floating(dtype)) return dtype == f16 ? 65536.0 : -1e39;
  if (dtype == i64 || draw.random().chance(0.3)) {
    return draw.random().pick({1e19, std::numeric_limits<double>::quiet_NaN()});
  }
  return std::int64_t{1} << info(dtype).digits;
}

}  // namespace opcert
