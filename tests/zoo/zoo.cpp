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
  return found == specimens().end() ? nullptr : &*found;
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
