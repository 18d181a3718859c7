// Pointwise ops of three operands.
#include <opcert/reference/families.h>
#include <opcert/reference/pointwise/rule.h>

namespace opcert {
namespace {

using namespace pointwise;

// With min above max, the result is max. PyTorch passes a NaN bound on in some calls and ignores it
// in others.
constexpr auto clamped = [](const auto& e) {
  const double above = e.has(1) ? greater_of(e.y, e.x) : e.x;
  const double result = e.has(2) ? lesser_of(e.z, above) : above;
  const double ignoring_low = e.has(1) && e.y > e.x ? e.y : e.x;
  return Allowed(result).or_else(e.has(2) && e.z < ignoring_low ? e.z : ignoring_low).any_zero();
};

Whole whole_clamped(const WholeElement& e) {
  const std::int64_t above = e.has(1) ? std::max(e.x, e.y) : e.x;
  return e.has(2) ? std::min(above, e.z) : above;
}

// Kernels step from the start, step back from the end if that is nearer, or weigh the two.
constexpr auto interpolated = []<class T>(const Element<T>& e) {
  const T span = e.y - e.x;
  const T result = e.x + e.z * span;
  if (std::isnan(e.x) || std::isnan(e.y) || std::isnan(e.z)) return Allowed(result);
  const T rest = 1 - e.z;
  const T from_start = std::abs(e.z * span);
  const T from_end = std::abs(e.z) < 0.5 ? 0 : std::abs(rest * span);
  const T weighed = 2 * std::abs(rest * e.x) + std::abs(e.z * e.y);
  const T mass = std::max({2 * from_start, 3 * from_end, weighed});
  const T error = e.u * (mass + std::abs(result)) + e.narrowing(mass) + e.tiny() * 2 +
                  (e.if_fast(e.tiny()) + e.narrowing(0)) * (1 + std::abs(e.z));
  const auto too_large = [&](T term) { return !std::isfinite(e.narrowed(term * (1 + 4 * e.u))); };
  const bool overflows = too_large(span) || too_large(from_start) || too_large(from_end) ||
                         too_large(rest * e.x) || too_large(e.z * e.y);
  return e.within(result, error)
      .or_else(e.z == 0 ? e.x : e.y, e.z == 0 || e.z == 1)
      .with(or_overflow, overflows)
      .any_zero();
};

// x + w * y * z, with the factors in any order.
constexpr auto product_added = []<class T>(const Element<T>& e) {
  const T product = e.w * e.y * e.z;
  const T result = e.x + product;
  const int roundings = std::abs(e.w) == 1 ? 1 : 2;
  T error = roundings * (e.u * std::abs(product) + e.narrowing(product)) + e.tiny();
  Leeway more = leeway::zero_sign;
  const auto first_product = [&](T a, T b, T last) {
    const T size = std::abs(a * b);
    if (a == 0 || b == 0 || !std::isfinite(size)) return;
    if (size < e.least_normal) error += e.tiny() * std::abs(last);
    error += e.narrowing(0) * std::abs(last);
    if (!std::isfinite(e.narrowed(size * (1 + 4 * e.u)))) more |= or_overflow;
    if (size < e.least_normal && std::isinf(last)) more |= leeway::or_nan;
  };
  first_product(e.y, e.z, e.w);
  if (roundings > 1) {
    first_product(e.w, e.y, e.z);
    first_product(e.w, e.z, e.y);
    first_product(e.w * e.y, e.z, 0);
  }
  // Rounding the ends stands for the kernel's last rounding. Long double has only 11 bits more than
  // f64, so the reference's own need a little room.
  const T own = product == 0 ? 0 : e.u * (std::abs(product) + std::abs(result)) / 512;
  return e.within(result, error + own).with(more);
};

}  // namespace

std::vector<Reference> ternary_references() {
  return {
      pointwise_reference(
          "where", {.real = [](const auto& e) { return e.x != 0 ? e.y : e.z; },
                    .whole = [](const WholeElement& e) -> Whole { return e.x != 0 ? e.y : e.z; },
                    .casting = Casting::required,
                    .selects = true,
                    .mask = 0}),
      pointwise_reference("clamp", {.real = clamped, .whole = whole_clamped, .selects = true}),
      pointwise_reference("lerp", {interpolated}),
      pointwise_reference("addcmul", {product_added,
                                      [](const WholeElement& e) -> Whole {
                                        return e.x + wrapping(e.w) * e.y * e.z;
                                      }}),
      pointwise_reference(
          "masked_fill",
          {.real = [](const auto& e) { return e.y != 0 ? e.z : e.x; },
           .whole = [](const WholeElement& e) -> Whole { return e.y != 0 ? e.z : e.x; },
           .casting = Casting::required,
           .selects = true,
           .mask = 1}),
  };
}

}  // namespace opcert
