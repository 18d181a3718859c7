// A row's mean and variance: the rescaler of var, std, layer_norm and rms_norm.
#pragma once

#include <opcert/kernels/rows/rescale.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// Merges partial moments as Chan, Golub and LeVeque do, which needs one pass and does not cancel.
template <class T>
struct Moments {
  using Value = T;
  struct State {
    T count;
    T mean;
    T deviations;  // the sum of their squares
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
  template <int n, int width>
  __device__ State fold(const Terms<T, n, width>& terms) const {
    T sum = 0;
    terms.each([&](T x, int /*index*/) { sum += x; });
    const auto count = static_cast<T>(terms.size());
    State state{count, centres ? sum / count : 0, 0};
    terms.each([&](T x, int /*index*/) { state.deviations += term(x - state.mean); });
    return state;
  }

  __device__ void finish(const RowArgs& args, const RowOffsets& row, State state) const {
    const T variance = state.deviations / divisor;
    args.write(row, takes_root ? sqrt(variance) : variance);
  }

  __device__ static T ungathered() { return 0; }
  __device__ static T gather(T a, T b) { return a + b; }
  __device__ T centre(T sum) const { return sum / divisor; }
  __device__ static T term(T centred) { return centred * centred; }
  __device__ static T summand(T centred) { return term(centred); }
  __device__ static bool needs_terms(DType /*out*/) { return false; }
  __device__ static T kept(T centred, T /*square*/) { return centred; }

  __device__ static RowSums<T> sums(State state) { return {state.mean, state.deviations}; }
  // Adding -0 changes nothing, not even a zero's sign.
  __device__ Line<T> line(T sum) const { return {1 / sqrt(sum / divisor + eps), T(-0.0)}; }

  T divisor;
  T eps = 0;
  bool centres = true;
  bool takes_root = false;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
