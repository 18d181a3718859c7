// A row's sum of exponentials: the rescaler of logsumexp, softmax and log_softmax.
#pragma once

#include <opcert/kernels/core/flushed.h>
#include <opcert/kernels/rows/rescale.h>

#include <numbers>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// The sum is kept relative to the largest element so far, so that one pass is enough.
template <class T>
struct Exponentials {
  using Value = T;
  struct State {
    T max;
    T sum;  // of exp(x - max); of exp(x) while max is infinite
  };
  static constexpr bool affine = false;
  static constexpr bool centres = true;

  // A GPU has an instruction for powers of two, which is within the error allowed for exp.
  static constexpr float log2_e = std::numbers::log2e_v<float>;
  __device__ static T term(T x) { return std::is_same_v<T, float> ? exp2(x * log2_e) : exp(x); }
  // Beside the maximum's own term of 1 a subnormal is lost anyway.
  __device__ static T summand(T x) {
    return std::is_same_v<T, float> ? flushed_exp2(x * log2_e) : exp(x);
  }

  __device__ State identity() const { return {-INFINITY, 0}; }
  __device__ State merge(State a, State b) const {
    const State high = a.max < b.max ? b : a;
    const State low = a.max < b.max ? a : b;
    return {high.max, high.sum + low.sum * (low.max == high.max ? 1 : summand(low.max - high.max))};
  }
  template <int n, int width>
  __device__ State fold(const Terms<T, n, width>& terms) const {
    State state = identity();
    terms.each([&](T x, int /*index*/) { state.max = fmax(state.max, x); });
    if (n * width == 1 && isfinite(state.max)) return {state.max, 1};
    const T offset = isinf(state.max) ? 0 : state.max;
    terms.each([&](T x, int /*index*/) { state.sum += summand(x - offset); });
    return state;
  }

  __device__ void finish(const RowArgs& args, const RowOffsets& row, State state) const {
    args.write<T>(row, log(state.sum) + (isinf(state.max) ? 0 : state.max));
  }

  __device__ static T ungathered() { return -INFINITY; }
  __device__ static T gather(T a, T b) { return fmax(a, b); }
  __device__ static T centre(T max) { return max; }
  // f16 has no room for a subnormal of f32.
  __device__ bool needs_terms(DType out) const { return !logarithmic && out != DType::f16; }
  __device__ T kept(T centred, T exponential) const { return logarithmic ? centred : exponential; }

  __device__ static RowSums<T> sums(State state) {
    return {isinf(state.max) ? NAN : state.max, state.sum};
  }
  __device__ Line<T> line(T sum) const {
    return logarithmic ? Line<T>{1, -log(sum)} : Line<T>{1 / sum, 0};
  }

  bool logarithmic;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
