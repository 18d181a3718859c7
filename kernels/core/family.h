// The registry: each family of ops returns its entries from a function that backend.cu lists.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/runtime.h>

#include <string_view>
#include <vector>

namespace opcert::kernels::inline OPCERT_RUNTIME {

struct OpKernel {
  std::string_view name;
  // Validates the arguments, asks for the results and queues the work.
  void (*run)(const Call& call);
  DTypeSet dtypes = all_dtypes;  // of its operands
};

struct Family {
  std::vector<OpKernel> ops;
  std::vector<std::string_view> paths;      // all that its ops pass to Call::note_path
  std::vector<std::string_view> gpu_paths;  // and those that they pass only on a GPU
};

Family constant_family();
Family copy_family();
Family indexing_family();
Family subscript_family();
Family mask_family();
Family bag_family();
Family join_family();
Family product_family();
Family quantised_family();
Family reduction_family();
Family scan_family();
Family statistics_family();
Family order_family();
Family remap_family();
Family unary_family();
Family binary_family();
Family ternary_family();
Family shift_family();
Family normalisation_family();
Family loss_family();
Family gate_family();
Family attention_family();
Family convolution_family();
Family pooling_family();
Family resampling_family();

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
