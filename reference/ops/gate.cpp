// glu: one half of a dim times the sigmoid of the other.
#include <opcert/reference/bounded.h>
#include <opcert/reference/bounds/estimates.h>
#include <opcert/reference/families.h>

namespace opcert {
namespace {

// The elements of one half of the dim, with all that lies inside them.
std::int64_t half_slab(const Call& call, int result) { return Slab::granule(call, result) / 2; }

template <class T>
Bounded<T> gated_value(const Bounded<T>& x, const Bounded<T>& gate, DType narrow) {
  // exp may be 2 to the power of a rounded product.
  const Bounded<T> exponent(-gate.value(), 2.4 * Precision<T>::unit * std::abs(gate.value()));
  return x * may_round_to(narrow, 1 / may_round_to(narrow, 1 + exp(exponent)));
}

Expected expect_glu(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  const DType narrow = call.accuracy == Accuracy::fast ? dtype : f64;
  const std::int64_t half = half_slab(call, 0);
  return in_higher_precision(dtype, [&]<class T>(T) {
    const BoundedArray<T> both =
        bounded<T>(call.inputs[0].read(2 * range.begin, 2 * range.count), call.accuracy);
    BoundedArray<T> results(range.count);
    for (std::int64_t i = 0; i < range.count; ++i) {
      const std::int64_t at = i + i / half * half;
      results[i] = gated_value(both[at], both[at + half], narrow);
    }
    return expect_bounded(call, 0, results);
  });
}

}  // namespace

std::vector<Reference> gate_references() { return {{"glu", expect_glu, half_slab}}; }

}  // namespace opcert
