// The built-in backend's table: finds an op among the families, and turns exceptions into statuses.
#include <opcert/kernels/builtin.h>
#include <opcert/kernels/core/device.h>
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/launches.h>

#include <bit>
#include <exception>
#include <set>
#include <string>
#include <unordered_map>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

std::vector<Family> families() {
  return {
      binary_family(),        constant_family(),   copy_family(),       indexing_family(),
      subscript_family(),     join_family(),       order_family(),      product_family(),
      quantised_family(),     reduction_family(),  remap_family(),      scan_family(),
      shift_family(),         statistics_family(), ternary_family(),    unary_family(),
      normalisation_family(), loss_family(),       gate_family(),       attention_family(),
      convolution_family(),   pooling_family(),    resampling_family(), mask_family(),
      bag_family(),
  };
}

const OpKernel* find_op(std::string_view name) {
  static const auto ops = [] {
    std::unordered_map<std::string_view, OpKernel> by_name;
    for (const Family& family : families()) {
      for (const OpKernel& op : family.ops) by_name.emplace(op.name, op);
    }
    return by_name;
  }();
  const auto found = ops.find(name);
  return found != ops.end() ? &found->second : nullptr;
}

std::int32_t supports(void* /*state*/, const char* op, opcert_domain* domain) {
  const OpKernel* const kernel = find_op(op);
  if (kernel == nullptr) return 0;
  if (kernel->dtypes != all_dtypes) domain->dtypes = dtypes_to_c(kernel->dtypes);
  return 1;
}

opcert_status run(void* /*state*/, const opcert_call* call) {
  const auto end_with = [&](opcert_status status, const std::exception& error) {
    call->set_message(call, (std::string(call->op) + ": " + error.what()).c_str());
    return status;
  };
  try {
    const OpKernel* const op = find_op(call->op);
    if (op == nullptr) throw Unsupported("there is no kernel of this name");
#ifndef __CUDACC__
    const host::ScopedSchedule schedule({.reversed = std::popcount(call->seed) % 2 == 1});
#endif
    op->run(Call(*call));
    return OPCERT_OK;
  } catch (const Refused& error) {
    return end_with(OPCERT_REFUSED, error);
  } catch (const Unsupported& error) {
    return end_with(OPCERT_UNSUPPORTED, error);
  } catch (const std::exception& error) {
    return end_with(OPCERT_FAILED, error);
  }
}

// Creates the CUDA context, or says why there is none.
const char* start(void* /*state*/) { return error_text(cudaFree(nullptr)); }

constexpr opcert_backend table{
    .struct_size = sizeof(opcert_backend),
    .interface_version = OPCERT_INTERFACE_VERSION,
    .supports = supports,
    .run = run,
    .memory_kind = on_gpu ? OPCERT_MEMORY_CUDA : OPCERT_MEMORY_HOST,
    .flags = on_gpu ? 0 : OPCERT_HOST_STREAMS,
    .name = on_gpu ? "cuda" : "host",
    .version = OPCERT_KERNELS_VERSION,
    .start = start,
};

}  // namespace
}  // namespace opcert::kernels::inline OPCERT_RUNTIME

namespace opcert {

#ifdef __CUDACC__
Builtin cuda_builtin() { return {&kernels::table, kernels::write_data, kernels::delay}; }
#else
Builtin host_builtin() { return {&kernels::table, kernels::write_data, kernels::delay}; }

std::vector<std::string_view> builtin_paths(bool with_gpu_paths) {
  std::set<std::string_view> paths;
  for (const kernels::Family& family : kernels::families()) {
    paths.insert(family.paths.begin(), family.paths.end());
    if (with_gpu_paths) paths.insert(family.gpu_paths.begin(), family.gpu_paths.end());
  }
  return {paths.begin(), paths.end()};
}
#endif

}  // namespace opcert
