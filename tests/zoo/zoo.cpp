#include "zoo/zoo.h"

#include <algorithm>

namespace opcert::zoo {

const std::vector<Specimen>& specimens() {
  static const std::vector<Specimen> all = [] {
    std::vector<Specimen> list;
    for (const auto file : {
             layout_faults,
             value_faults,
             pointwise_faults,
             size_faults,
             argument_faults,
             index_faults,
             execution_faults,
             row_faults,
             precision_faults,
             fast_path_faults,
             combination_faults,
             dispatch_faults,
             dense_faults,
             moment_faults,
             thread_faults,
             trigger_faults,
             unusual_kernels,
         }) {
      for (Specimen& specimen : file()) list.push_back(std::move(specimen));
    }
    return list;
  }();
  return all;
}

const Specimen* find_specimen(std::string_view name) {
  const auto found = std::ranges::find(specimens(), name, &Specimen::name);
  if (found != specimens().end()) return &*found;
  // These have a test of their own, and `allclose` has no valid call of their ops.
  static const std::vector<Specimen> attention = attention_faults();
  static const std::vector<Specimen> layers = layer_faults();
  for (const auto* list : {&attention, &layers}) {
    const auto layer = std::ranges::find(*list, name, &Specimen::name);
    if (layer != list->end()) return &*layer;
  }
  return nullptr;
}

opcert_status run_specimen(const Specimen& specimen, const opcert_call& call) {
  try {
    Job job(call);
    specimen.kernel(job);
    return OPCERT_OK;
  } catch (const Stop& stop) {
    if (stop.message != nullptr) call.set_message(&call, stop.message);
    return stop.status;
  }
}

}  // namespace opcert::zoo
