// glu: one half of a dim times the sigmoid of the other.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/layers/arguments.h>
#include <opcert/kernels/pointwise/engine.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

struct Gate {
  static constexpr Signature signature{.arity = 2};

  template <class T>
  __device__ T operator()(T value, T gate) const {
    return value / (1 + exp(-gate));
  }
};

void glu(const Call& call) {
  const View x = floating_tensor(call, 0);
  require(x.rank() > 0, "a 0-dim tensor has no halves");
  const int axis = wrap_dim(call.integer("dim", -1), x.rank());
  require(x.shape[axis] % 2 == 0, "the dim's extent must be even");
  const std::int64_t half = x.shape[axis] / 2;
  const View values = x.sliced(axis, 0, half);
  const View out = call.result(x.dtype, values.shape);
  if (out.numel() == 0) return;
  const Loop loop = Loop::over(std::array{out, values, x.sliced(axis, half, half)});
  const Path path = is_fast_float(x.dtype) ? choose_path(loop) : Path::general;
  call.note_path(pointwise_paths[static_cast<int>(path)]);
  const Access as_it_is{x.dtype, x.dtype};
  apply(call, {loop, x.dtype, path, {{as_it_is, as_it_is, as_it_is}}}, Gate{});
}

}  // namespace

Family gate_family() { return {{{"glu", glu}}, {}}; }

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
