// sum, prod, mean, all and any; amax, amin, argmax, argmin, max and min.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/rows/reduce.h>
#include <opcert/kernels/rows/summaries.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// In bool a sum is `any`, and a product `all`.
template <class T>
struct Total {
  using Value = T;
  using State = T;

  __device__ T identity() const { return convert<T>(multiplies); }
  __device__ T merge(T a, T b) const { return combined(a, b, multiplies); }
  template <int n, int width>
  __device__ T fold(const Terms<T, n, width>& terms) const {
    T total = terms.runs[0][0];
    terms.each([&](T x, int index) {
      if (index > 0) total = merge(total, x);
    });
    return total;
  }
  __device__ void finish(const RowArgs& args, const RowOffsets& row, T total) const {
    if constexpr (std::is_integral_v<T>) {
      if (args.via == DType::boolean) total = total != 0;
    } else if constexpr (std::is_floating_point_v<T>) {
      if (averages) total /= static_cast<T>(args.length);
    }
    args.write(row, total);
  }

  bool multiplies;
  bool averages;
};

// Unlike fmax, it passes a NaN on.
template <class T>
__device__ __forceinline__ T larger(T a, T b) {
  return is_nan(a) || a >= b ? a : b;
}
#if __CUDA_ARCH__ >= 800
template <>
__device__ __forceinline__ float larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// The first NaN, or else the first of the largest. The smallest is the largest of the reversed.
template <class T>
struct Extreme {
  using Value = T;
  struct State {
    T value;
    std::int64_t position;  // past all others while there is no element
  };

  __device__ T ranked(T x) const {
    if constexpr (std::is_integral_v<T>) {
      return largest ? x : ~x;
    } else {
      return x * (largest ? 1 : -1);  // a GPU multiplies twice as fast as it selects
    }
  }
  __device__ static bool beats(T x, T best) { return !(x <= best) && !is_nan(best); }

  __device__ State identity() const {
    if constexpr (std::is_integral_v<T>) {
      return {INT64_MIN, INT64_MAX};
    } else {
      return {-INFINITY, INT64_MAX};
    }
  }
  __device__ State merge(State a, State b) const {
    // All three are found first, so that there is no branch.
    const bool wins = beats(b.value, a.value);
    const bool loses = beats(a.value, b.value);
    const bool earlier = b.position < a.position;
    const bool second = wins || (earlier && !loses);
    return {second ? b.value : a.value, second ? b.position : a.position};
  }
  template <int n, int width>
  __device__ State fold(const Terms<T, n, width>& terms) const {
    T best = ranked(terms.runs[0][0]);
    terms.each([&](T x, int /*index*/) { best = larger(best, ranked(x)); });
    int at = 0;
    if (n * width > 1 && gives_position) {
      const T wanted = ranked(best);
      // One comparison instead of two is worth a branch only for many terms.
      at = n * width < batch_size || is_nan(best)
               ? terms.find([&](T x) { return x == wanted || is_nan(x); })
               : terms.find([&](T x) { return x == wanted; });
    }
    return {best, terms.position(at)};
  }
  __device__ void finish(const RowArgs& args, const RowOffsets& row, State state) const {
    gives_position ? args.write(row, state.position) : args.write(row, ranked(state.value));
  }

  bool largest;
  bool gives_position;
};

void total(const Call& call, DType dtype, bool multiplies, bool averages) {
  if (is_complex(dtype) && (multiplies || averages)) {
    throw Unsupported("there is no kernel for complex numbers");
  }
  RowPlan plan = plan_reduction(call, reduced_axes(call), dtype, OutDType::same, false);
  plan.via = dtype;
  const auto run = [&]<class T>(Tag<T>) {
    reduce_rows(call, plan, Total<T>{multiplies, averages});
  };
  is_complex(dtype) ? run(Tag<Complex<double>>{}) : visit_real_type(dtype, run);
}

template <bool multiplies>
void total_op(const Call& call) {
  total(call, accumulated_dtype(call), multiplies, false);
}

void mean_op(const Call& call) {
  require_floating(asked_dtype(call).value_or(call.tensor(0).dtype));
  require_floating(accumulated_dtype(call));
  total(call, accumulated_dtype(call), false, true);
}

template <bool all>
void truth_op(const Call& call) {
  const DType decisive = call.has_out() ? call.out().dtype : call.tensor(0).dtype;
  RowPlan plan = plan_reduction(call, reduced_axes(call, false), decisive == u8 ? u8 : boolean,
                                OutDType::same, false);
  plan.via = boolean;
  reduce_rows(call, plan, Total<std::int64_t>{all, false});
}

RowPlan plan_extreme(const Call& call, bool gives_position, int result) {
  const View input = call.tensor(0);
  if (is_complex(input.dtype)) throw Refused("the input cannot be complex");
  const unsigned axes = reduced_axes(call);
  for (int dim = 0; dim < input.rank(); ++dim) {
    if ((axes >> dim & 1U) != 0 && input.shape[dim] == 0) {
      throw Refused("dim " + std::to_string(dim) + " is empty");
    }
  }
  return plan_reduction(call, axes, gives_position ? i64 : input.dtype, OutDType::same,
                        gives_position, result);
}

void find_extremes(const Call& call, const RowPlan& plan, bool largest, bool gives_position) {
  visit_real_type(call.tensor(0).dtype, [&]<class T>(Tag<T>) {
    reduce_rows(call, plan, Extreme<T>{largest, gives_position});
  });
}

template <bool largest, bool gives_position>
void extreme_op(const Call& call) {
  if (gives_position && call.tensor(0).dtype == boolean) throw Refused("the input cannot be bool");
  find_extremes(call, plan_extreme(call, gives_position, 0), largest, gives_position);
}

template <bool largest>
void extreme_and_position_op(const Call& call) {
  const RowPlan values = plan_extreme(call, false, 0);
  if (call.given("dim")) find_extremes(call, plan_extreme(call, true, 1), largest, true);
  find_extremes(call, values, largest, false);
}

}  // namespace

void write_means(const Call& call, const View& x, unsigned axes, const View& out) {
  visit_floating_type(x.dtype, [&]<class T>(Tag<T>) {
    reduce_rows(call, RowPlan::of({x, out.expanded(x.shape)}, axes, false), Total<T>{false, true});
  });
}

Family reduction_family() {
  return {{{"sum", total_op<false>},
           {"prod", total_op<true>},
           {"mean", mean_op},
           {"all", truth_op<true>},
           {"any", truth_op<false>},
           {"amax", extreme_op<true, false>},
           {"amin", extreme_op<false, false>},
           {"argmax", extreme_op<true, true>},
           {"argmin", extreme_op<false, true>},
           {"max", extreme_and_position_op<true>},
           {"min", extreme_and_position_op<false>}},
          {reduce_paths.begin(), reduce_paths.end()}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
