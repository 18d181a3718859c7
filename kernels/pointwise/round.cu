// round, with and without decimals.
#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/movement/copy.h>

#include <cmath>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

template <class T>
__global__ void round_general(__grid_constant__ InPlace<WideIndexer<2>> indexer, std::int64_t count,
                              void* out, const void* x, DType dtype, T scale, bool negative) {
  if (thread_index() >= count) return;
  const auto at = indexer.offsets(thread_index());
  const T value = load_as<T>(x, at[1], dtype);
  store_as(out, at[0], dtype, negative ? rint(value / scale) * scale : rint(value * scale) / scale);
}

void round(const Call& call) {
  const View x = call.tensor(0);
  if (!is_integer(x.dtype) && !is_floating(x.dtype)) throw Refused("bool and complex are invalid");
  const View out = call.result(x.dtype, x.shape);
  if (!same_elements(out, x) && share_memory(out, x)) throw Refused("out overlaps the input");
  if (is_integer(x.dtype)) {
    if (call.given("decimals")) throw Refused("decimals is for floating dtypes only");
    return copy_views(call, std::array{Transfer{out, x}});
  }
  if (x.numel() == 0) return;
  const auto decimals = static_cast<double>(call.integer("decimals", 0));
  const double scale = std::pow(10.0, std::abs(decimals));
  const Loop loop = Loop::over(std::array{out, x});
  call.note_path("pointwise.general");
  const auto run = [&](auto s) {
    enqueue(call, round_general<decltype(s)>, threads_for(x.numel()), WideIndexer<2>::of(loop),
            x.numel(), loop.data[0], loop.data[1], x.dtype, s, decimals < 0);
  };
  x.dtype == f64 ? run(scale) : run(static_cast<float>(scale));
}

}  // namespace

Family round_family() { return {{{"round", round}}, {"pointwise.general"}}; }

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
