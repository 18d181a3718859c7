// The ops on a row's sum of exponentials: logsumexp, softmax and log_softmax.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/rows/rescale.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// The sum is kept relative to the largest element so far, so that one pass is enough.
template <class T>
struct Exponentials {
  using Value = T;
  struct State {
    T max;
    T sum;  // of exp(x - max); of exp(x) while max is infinite
  };
  struct Scale {
    T max;
    T by;  // the sum's reciprocal, or its logarithm
  };
  static constexpr bool affine = false;

  __device__ State identity() const { return {-INFINITY, 0}; }
  __device__ State merge(State a, State b) const {
    const State high = a.max < b.max ? b : a;
    const State low = a.max < b.max ? a : b;
    return {high.max, high.sum + low.sum * (low.max == high.max ? 1 : exp(low.max - high.max))};
  }
  template <int n>
  __device__ State fold(const Run<T, n>& values, std::int64_t /*position*/) const {
    State state{values[0], 0};
    OPCERT_UNROLL
    for (int k = 1; k < n; ++k) state.max = fmax(state.max, values[k]);
    if (n == 1 && isfinite(state.max)) return {state.max, 1};
    const T offset = isinf(state.max) ? 0 : state.max;
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k) state.sum += exp(values[k] - offset);
    return state;
  }

  __device__ void finish(const RowArgs& args, const RowOffsets& row, State state) const {
    args.write<T>(row, log(state.sum) + (isinf(state.max) ? 0 : state.max));
  }

  __device__ Scale scale(State state) const {
    return {isinf(state.max) ? NAN : state.max, logarithmic ? log(state.sum) : 1 / state.sum};
  }
  __device__ T apply(Scale scale, T x) const {
    return logarithmic ? (x - scale.max) - scale.by : exp(x - scale.max) * scale.by;
  }

  bool logarithmic;
};

void logsumexp_op(const Call& call) {
  const DType input = call.tensor(0).dtype;
  const DType dtype = is_inexact(input) ? input : f32;
  require_floating(dtype);
  const RowPlan plan = plan_reduction(call, reduced_axes(call), dtype, OutDType::castable, false);
  visit_floating_type(dtype, [&]<class T>(Tag<T>) { reduce_rows(call, plan, Exponentials<T>{}); });
}

template <bool logarithmic>
void softmax_op(const Call& call) {
  const View input = call.tensor(0);
  const DType dtype = asked_dtype(call).value_or(input.dtype);
  if (!is_floating(dtype)) throw Refused("the dtype cannot be " + std::string(name(dtype)));
  const unsigned axis = one_axis(call);
  const View out = call.result(dtype, input.shape);
  if (share_memory(out, input) && !same_elements(out, input)) {
    throw Refused("out shares memory with the input");
  }
  RowPlan plan = RowPlan::of({input, out}, axis, false);
  plan.via = dtype;
  visit_floating_type(
      dtype, [&]<class T>(Tag<T>) { rescale_rows(call, plan, Exponentials<T>{logarithmic}); });
}

}  // namespace

Family softmax_family() {
  return {{{"logsumexp", logsumexp_op},
           {"softmax", softmax_op<false>},
           {"log_softmax", softmax_op<true>}},
          {rescale_paths.begin(), rescale_paths.end()}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
