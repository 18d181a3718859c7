// glu: one half of a dim times the sigmoid of the other.
#include <opcert/kernels/layers/plain.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

struct Gate {
  __device__ void operator()(std::int64_t index) const {
    const double opening = gates.read(gates.offset(index));
    out.write(out.offset(index), values.read(values.offset(index)) / (1 + exp(-opening)));
  }

  Strided values;
  Strided gates;
  Strided out;
};

void glu(const Call& call) {
  const View x = floating_tensor(call, 0);
  require(x.rank() > 0, "a 0-dim tensor has no halves");
  const int axis = wrap_dim(call.integer("dim", -1), x.rank());
  require(x.shape[axis] % 2 == 0, "the dim's extent must be even");
  const std::int64_t half = x.shape[axis] / 2;
  const View values = x.sliced(axis, 0, half);
  const View out = call.result(x.dtype, values.shape);
  for_each_index(
      call, out.numel(),
      Gate{Strided::of(values), Strided::of(x.sliced(axis, half, half)), Strided::of(out)});
}

}  // namespace

Family gate_family() { return {{{"glu", glu}}, {}}; }

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
