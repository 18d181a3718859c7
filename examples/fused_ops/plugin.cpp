// Joins each op with its kernel, and says which calls that takes.
#include <opcert/cuda_plugin.h>

#include "kernels.h"
#include "ops.h"

namespace {

// Calls `launch(kernels, call)` with the kernels for the call's dtype.
opcert::Kernel by_dtype(auto launch) {
  return [=](const opcert::KernelCall& call) {
    if (call.dtype() == opcert::f16) return launch(Kernels<__half>{}, call);
    launch(Kernels<__nv_bfloat16>{}, call);
  };
}

opcert::Plugin fused_kernels() {
  opcert::Domain rows{.layouts = opcert::Layouts::unit_inner, .empty = false};
#ifdef OPCERT_HOST_RUNTIME
  rows.max_elements = 10000;  // a block for each of 65,537 rows takes seconds on a CPU
#endif
  opcert::Domain tokens = rows;
  tokens.ranks = opcert::ranks({3});

  opcert::Plugin plugin = opcert::cuda_plugin("fused", "1.0");
  plugin.add(silu_and_mul_op(), rows, by_dtype([](auto kernels, const auto& call) {
               kernels.silu_and_mul(call.input(0), call.output(), call.stream());
             }));
  plugin.add(add_rms_norm_op(), rows, by_dtype([](auto kernels, const auto& call) {
               kernels.add_rms_norm(call.input(0), call.input(1), call.input(2),
                                    static_cast<float>(call.number("eps")), call.stream());
             }));
  plugin.add(rotary_embedding_op(), tokens, by_dtype([](auto kernels, const auto& call) {
               kernels.rotary_embedding(call.input(0), call.input(1), call.input(2), call.input(3),
                                        call.stream());
             }));
  return plugin;
}

}  // namespace

OPCERT_EXPORT_PLUGIN(fused_kernels())
