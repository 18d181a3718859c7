// softmax, log_softmax, layer_norm and rms_norm: each element from its row's statistics.
#include <opcert/reference/bounds/normaliser.h>
#include <opcert/reference/bounds/softmax.h>
#include <opcert/reference/families.h>

namespace opcert {
namespace {

template <bool logarithmic>
Expected expect_softmax(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  const Slab slab = Slab::of(call);
  return after_cast(call, dtype, [&](Reading reading) {
    return in_higher_precision(dtype, [&]<class T>(T) {
      Estimates estimates(call, range.count);
      estimates.share_errors(slab.length);
      Softmax<T> softmax(dtype, call.accuracy, estimates.randomness());
      const auto visit = [&](std::int64_t i, const RealRow& row) {
        softmax.load(row);
        const std::int64_t start = slab.start(i);
        for (std::int64_t along = 0; along < slab.length; ++along) {
          const std::int64_t index = start + along * slab.inner;
          if constexpr (logarithmic) {
            estimates.set(index, softmax.log_probability(row[along]));
            estimates.cap(index, softmax.most_log_probability());
          } else {
            estimates.set(index, softmax.probability(row[along], along));
          }
        }
      };
      RowView(call.inputs[0], named_axes(call), reading)
          .for_each<double>(range.begin / slab.length, range.count / slab.length, visit);
      return estimates.expected();
    });
  });
}

std::int64_t norm_length(const Call& call, int /*result*/) {
  const Integers extents = call.attrs.integers("normalized_shape");
  return Dims(extents).product();
}

template <class T>
Expected expect_norm_in(const Call& call, const Range& range, bool centres, T eps) {
  const Values& input = call.inputs[0];
  const DType dtype = input.dtype();
  const std::int64_t length = norm_length(call, 0);
  bool has_parameters = false;
  const auto parameter = [&](std::size_t index, double otherwise) -> Reals {
    if (index >= call.inputs.size() || call.inputs[index].is_absent()) {
      return Reals::Constant(length, otherwise);
    }
    has_parameters = true;
    return to_reals(call.inputs[index].all());
  };
  const Reals weight = parameter(1, 1);
  const Reals bias = parameter(2, 0);

  Estimates estimates(call, range.count);
  estimates.share_errors(length);
  const auto visit = [&](std::int64_t i, const RealRow& row) {
    const RowNormaliser<T> own(row, centres, eps, call);
    for (std::int64_t along = 0; along < length; ++along) {
      const Estimate<T> y = own.estimate([&](const Normaliser<T>& normalise) {
        const double x = row[along];
        if (!has_parameters) return normalise(x);
        return affine(normalise(x), normalise.reach(x), weight[along], bias[along], dtype,
                      call.accuracy);
      });
      estimates.set(i * length + along, y);
    }
  };
  const auto kept = input.shape().size() - call.attrs.integers("normalized_shape").size();
  RowView(input, ~0U << kept, {dtype})
      .for_each<double>(range.begin / length, range.count / length, visit);
  return estimates.expected();
}

template <bool centres>
Expected expect_norm(const Call& call, const Range& range) {
  const DType dtype = call.inputs[0].dtype();
  return in_higher_precision(dtype, [&]<class T>(T) {
    const auto with_eps = [&](T eps) { return expect_norm_in<T>(call, range, centres, eps); };
    if (call.attrs.has("eps")) return with_eps(call.attrs.number("eps"));
    // rms_norm's default is the epsilon of the type that it computes in, or by PyTorch's documents
    // and its older versions, of the input's.
    Expected computed = with_eps(Precision<T>::ulp);
    if (size_of(dtype) > 2) return computed;
    return one_of(std::move(computed), with_eps(std::ldexp(1.0, 1 - info(dtype).digits)));
  });
}

}  // namespace

std::vector<Reference> row_references() {
  return {{"softmax", expect_softmax<false>, Slab::granule},
          {"log_softmax", expect_softmax<true>, Slab::granule},
          {"layer_norm", expect_norm<true>, norm_length},
          {"rms_norm", expect_norm<false>, norm_length}};
}

}  // namespace opcert
