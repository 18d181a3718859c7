// Complex sums and products. Where a part is not finite, results depend on the formula.
#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/arrays/piecewise.h>
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/pointwise/rule.h>

#include <complex>
#include <limits>

namespace opcert::pointwise {
namespace {

using Wide = long double;

// One part of a result: the sum of two terms.
struct Terms {
  Wide first;
  Wide second;
  int roundings;  // of the terms, relative to their size
};

struct Parts {
  Terms real;
  Terms imaginary;
  Leeway leeway;
};

using Formula = std::function<Parts(std::complex<Wide> x, std::complex<Wide> y)>;

bool is_finite(std::complex<Wide> z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

// Whether a kernel may have the operand in higher precision than the result's.
bool is_rounded(const Values& input, DType dtype) {
  return info(input.dtype()).digits > info(dtype).digits;
}

Expected expect_complex(const Call& call, const Range& range, const Formula& formula) {
  const ResultSpec& result = call.results[0];
  const bool single = result.dtype == c64;
  const bool fast = call.accuracy == Accuracy::fast;
  const Wide unit = single ? Precision<double>::unit : Precision<Wide>::unit;
  const Wide largest = single ? Precision<double>::largest : Precision<Wide>::largest;
  const Wide tiny = single ? Precision<double>::underflow(call.accuracy)
                           : Precision<Wide>::underflow(call.accuracy);
  const int casts = static_cast<int>(is_rounded(call.inputs[0], result.dtype)) +
                    static_cast<int>(is_rounded(call.inputs[1], result.dtype));
  const Array xs = cast(broadcast(call.inputs[0], result.shape, range), result.dtype);
  const Array ys = cast(broadcast(call.inputs[1], result.shape, range), result.dtype);

  return piecewise(range.count, [&](std::int64_t begin, std::int64_t count) {
    const Reals x = to_reals(xs.slice(begin, count));
    const Reals y = to_reals(ys.slice(begin, count));
    Reals value(2 * count);
    Reals low(2 * count);
    Reals high(2 * count);
    std::vector<Leeway> leeways(count);
    for (Eigen::Index i = 0; i < count; ++i) {
      const Parts parts = formula({x[2 * i], x[2 * i + 1]}, {y[2 * i], y[2 * i + 1]});
      leeways[i] = parts.leeway | leeway::zero_sign;
      // A flushed operand takes its product with the other one along.
      const Wide flushing =
          fast ? tiny * (x.segment<2>(2 * i).abs().sum() + y.segment<2>(2 * i).abs().sum() + 2) : 0;
      for (const Eigen::Index at : {2 * i, 2 * i + 1}) {
        const Terms& terms = at == 2 * i ? parts.real : parts.imaginary;
        const int roundings = terms.roundings + casts;
        const Wide mass = std::abs(terms.first) + std::abs(terms.second);
        // Long double to double would round a plain sum twice.
        const Wide sum = roundings == 0
                             ? static_cast<double>(terms.first) + static_cast<double>(terms.second)
                             : terms.first + terms.second;
        // The terms and their sum were rounded here too, if only to long double.
        const Wide relative = roundings * unit + 2 * std::numeric_limits<Wide>::epsilon();
        const Wide error = flushing + (roundings == 0 ? 0 : relative * mass + 2 * tiny);
        const Allowed allowed = Element<Wide>::within(sum, error);
        value[at] = allowed.value;
        low[at] = allowed.low;
        high[at] = allowed.high;
        if (roundings > 0 && mass > largest) leeways[i] |= or_overflow;
      }
    }
    Expected expected = expect_between(call, 0, value, low, high);
    if (single && call.stored[0] == c128) {
      // The kernel need not round to c64 on the way.
      expected.low = from_reals(c128, low.min(to_reals(expected.low)));
      expected.high = from_reals(c128, high.max(to_reals(expected.high)));
    }
    expected.element_leeway = std::move(leeways);
    return expected;
  });
}

}  // namespace

Expected expect_complex_sum(const Call& call, const Range& range, double factor) {
  const int roundings = std::abs(factor) == 1 ? 0 : 2;
  return expect_complex(call, range, [=](std::complex<Wide> x, std::complex<Wide> y) -> Parts {
    // As a complex factor, alpha's imaginary 0 turns an infinity in one part into NaN in the other.
    return {{x.real(), factor * y.real(), roundings},
            {x.imag(), factor * y.imag(), roundings},
            is_finite(y) ? leeway::none : leeway::or_nan};
  });
}

Expected expect_complex_product(const Call& call, const Range& range) {
  return expect_complex(call, range, [](std::complex<Wide> x, std::complex<Wide> y) -> Parts {
    return {{x.real() * y.real(), -x.imag() * y.imag(), 1},
            {x.real() * y.imag(), x.imag() * y.real(), 1},
            is_finite(x) && is_finite(y) ? leeway::none : leeway::unspecified};
  });
}

}  // namespace opcert::pointwise
