// The families of built-in ops. Each has one file here, one in reference/ and one in kernels/.
#pragma once

#include <opcert/specs/op_spec.h>

#include <vector>

namespace opcert {

// OpSpec::operations, for a product along the last dim of that input.
inline auto product_operations(int left) {
  return [left](const Case& test, const Dims& result, const Attrs& /*attrs*/) {
    return 2.0 * static_cast<double>(result.product()) *
           static_cast<double>(test.inputs[left].shape().back());
  };
}

std::vector<OpSpec> copy_specs();
std::vector<OpSpec> round_specs();
std::vector<OpSpec> unary_specs();
std::vector<OpSpec> binary_specs();
std::vector<OpSpec> ternary_specs();
std::vector<OpSpec> reduction_specs();
std::vector<OpSpec> scan_specs();
std::vector<OpSpec> row_specs();
std::vector<OpSpec> product_specs();
std::vector<OpSpec> quantised_specs();
std::vector<OpSpec> linear_specs();
std::vector<OpSpec> join_specs();
std::vector<OpSpec> shift_specs();
std::vector<OpSpec> movement_specs();
std::vector<OpSpec> arange_specs();
std::vector<OpSpec> indexing_specs();
std::vector<OpSpec> subscript_specs();
std::vector<OpSpec> bag_specs();
std::vector<OpSpec> nonzero_specs();
std::vector<OpSpec> order_specs();
std::vector<OpSpec> normalisation_specs();
std::vector<OpSpec> loss_specs();
std::vector<OpSpec> gate_specs();
std::vector<OpSpec> attention_specs();
std::vector<OpSpec> convolution_specs();
std::vector<OpSpec> pooling_specs();
std::vector<OpSpec> resampling_specs();

}  // namespace opcert
