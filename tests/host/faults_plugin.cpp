#include <opcert/cuda_plugin.h>

#include "faults.h"

namespace {

opcert::Kernel on_its_stream(void (*launcher)(In, Out, cudaStream_t)) {
  return [=](const opcert::KernelCall& call) {
    if (call.raw().attr_count > 0 && (call.has("dim") || call.has("dtype"))) {
      throw opcert::Unsupported("dim or dtype");
    }
    launcher(call.input(0), call.output(), call.stream());
  };
}

opcert::Kernel on_no_stream(void (*launcher)(In, Out)) {
  return [=](const opcert::KernelCall& call) { launcher(call.input(0), call.output()); };
}

void scatter(const opcert::KernelCall& call) {
  if (!call.is_tensor(2) || call.input(0).dl.ndim != 1 || call.input(1).dl.ndim != 1 ||
      opcert::dtype_of(call.input(1)) != opcert::i64) {
    throw opcert::Unsupported("only vectors");
  }
  scatter_in_any_order(call.input(0), call.input(1), call.input(2), call.output(), call.stream());
}

opcert::Plugin faults() {
  opcert::Domain domain{.dtypes = {opcert::f32}, .empty = false, .invalid_calls = false};
  domain.max_elements = 100;
  return opcert::cuda_plugin("faults")
      .add("sum", domain, on_its_stream(sum_of_unwritten_slots))
      .add("mean", domain, on_its_stream(mean_without_atomics))
      .add("square", domain, on_its_stream(square_by_fast_power))
      .add("ceil", domain, on_its_stream(ceil_through_a_host_pointer))
      .add("scatter", domain, scatter)
      .add("neg", domain, opcert::without_stream(on_no_stream(neg_on_the_default_stream)))
      .add("abs", domain, on_no_stream(abs_that_is_not_waited_for));
}

}  // namespace

OPCERT_EXPORT_PLUGIN(faults())
