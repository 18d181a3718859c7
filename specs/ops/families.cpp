#include <opcert/specs/ops/families.h>

#include <utility>

namespace opcert {

std::vector<OpSpec> builtin_specs() {
  std::vector<OpSpec> specs;
  for (const auto family : {
           copy_specs,
           round_specs,
           unary_specs,
           binary_specs,
           ternary_specs,
           join_specs,
           shift_specs,
           reduction_specs,
           scan_specs,
           row_specs,
           product_specs,
           quantised_specs,
           movement_specs,
           indexing_specs,
           order_specs,
           normalisation_specs,
           loss_specs,
           gate_specs,
       }) {
    for (OpSpec& spec : family()) specs.push_back(std::move(spec));
  }
  return specs;
}

}  // namespace opcert
