#include <opcert/specs/ops/families.h>

#include <utility>

namespace opcert {

std::vector<OpSpec> builtin_specs() {
  std::vector<OpSpec> specs;
  for (const auto family : {
           copy_specs,          round_specs,    unary_specs,      binary_specs,
           ternary_specs,       join_specs,     shift_specs,      reduction_specs,
           scan_specs,          row_specs,      product_specs,    linear_specs,
           quantised_specs,     movement_specs, arange_specs,     indexing_specs,
           subscript_specs,     bag_specs,      nonzero_specs,    order_specs,
           normalisation_specs, loss_specs,     gate_specs,       attention_specs,
           convolution_specs,   pooling_specs,  resampling_specs,
       }) {
    for (OpSpec& spec : family()) specs.push_back(std::move(spec));
  }
  return specs;
}

}  // namespace opcert
