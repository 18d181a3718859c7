// The ops on a row's mean and variance: var, std, layer_norm and rms_norm.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/rows/rescale.h>

#include <limits>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// Merges partial moments as Chan, Golub and LeVeque do, which needs one pass and does not cancel.
template <class T>
struct Moments {
  using Value = T;
  struct State {
    T count;
    T mean;
    T deviations;  // the sum of their squares
  };
  struct Scale {
    T mean;
    T factor;
  };
  static constexpr bool affine = true;

  __device__ State identity() const { return {0, 0, 0}; }
  __device__ State merge(State a, State b) const {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const T count = a.count + b.count;
    const T weight = b.count / count;
    const T shift = b.mean - a.mean;
    return {count, a.mean + shift * weight,
            a.deviations + b.deviations + shift * shift * (a.count * weight)};
  }
  template <int n>
  __device__ State fold(const Run<T, n>& values, std::int64_t /*position*/) const {
    T sum = 0;
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k) sum += values[k];
    State state{n, centres ? sum / n : 0, 0};
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k) {
      state.deviations += (values[k] - state.mean) * (values[k] - state.mean);
    }
    return state;
  }

  __device__ void finish(const RowArgs& args, const RowOffsets& row, State state) const {
    const T variance = state.deviations / divisor;
    args.write(row, takes_root ? sqrt(variance) : variance);
  }

  __device__ Scale scale(State state) const {
    return {state.mean, 1 / sqrt(state.deviations / divisor + eps)};
  }
  __device__ T apply(Scale scale, T x) const { return (x - scale.mean) * scale.factor; }

  T divisor;
  T eps = 0;
  bool centres = true;
  bool takes_root = false;
};

double number(const Call& call, const char* name, double otherwise) {
  const opcert_value& value = call.attr(name);
  return value.kind == OPCERT_VALUE_NONE ? otherwise : value.real;
}

template <bool takes_root>
void spread_op(const Call& call) {
  const DType dtype = call.tensor(0).dtype;
  require_floating(dtype);
  const RowPlan plan = plan_reduction(call, reduced_axes(call), dtype, OutDType::castable, false);
  const double freedom = static_cast<double>(plan.length) - number(call, "correction", 1);
  const double divisor = plan.length > 0 ? std::max(freedom, 0.0) : 0;
  visit_floating_type(dtype, [&]<class T>(Tag<T>) {
    reduce_rows(call, plan,
                Moments<T>{.divisor = static_cast<T>(divisor), .takes_root = takes_root});
  });
}

// A weight or a bias, spread over the rows; without data if it is absent.
View parameter(const Call& call, int index, const Dims& row, bool any_dtype) {
  if (index >= call.input_count() || call.input(index).kind == OPCERT_VALUE_NONE) return {};
  const View input = call.tensor(0);
  const View view = call.tensor(index);
  if (view.shape != row) {
    throw Refused("a weight or bias has shape " + shape_text(view.shape) + ", not " +
                  shape_text(row));
  }
  const bool wider = size_of(input.dtype) == 2 && view.dtype == f32;
  if (view.dtype != input.dtype && !wider && !any_dtype) {
    throw Refused("a weight or bias is " + std::string(name(view.dtype)) + ", but the input is " +
                  std::string(name(input.dtype)));
  }
  return view.expanded(input.shape);
}

template <bool centres>
void norm_op(const Call& call) {
  const View input = call.tensor(0);
  require_floating(input.dtype);
  const auto extents = call.integers("normalized_shape").value_or(std::span<const std::int64_t>());
  const int kept = input.rank() - static_cast<int>(extents.size());
  if (extents.empty() || kept < 0 ||
      !std::equal(extents.begin(), extents.end(), input.shape.begin() + kept)) {
    throw Refused("normalized_shape must be the last extents of " + shape_text(input.shape));
  }
  const View weight = parameter(call, 1, Dims(extents), !centres);
  const View bias = parameter(call, 2, Dims(extents), false);
  const RowPlan plan =
      RowPlan::of({input, call.result(input.dtype, input.shape), weight, bias}, ~0U << kept, false);
  visit_floating_type(input.dtype, [&]<class T>(Tag<T>) {
    const double eps = number(call, "eps", centres ? 1e-5 : std::numeric_limits<T>::epsilon());
    rescale_rows(call, plan, Moments<T>{static_cast<T>(plan.length), static_cast<T>(eps), centres});
  });
}

}  // namespace

Family moments_family() {
  return {{{"var", spread_op<false>},
           {"std", spread_op<true>},
           {"layer_norm", norm_op<true>},
           {"rms_norm", norm_op<false>}},
          {rescale_paths[0], rescale_paths[1]}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
