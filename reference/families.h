// Each family of ops returns its references from one function.
#pragma once

#include <opcert/reference/reference.h>

#include <vector>

namespace opcert {

std::vector<Reference> copy_references();
std::vector<Reference> round_references();
std::vector<Reference> unary_references();
std::vector<Reference> binary_references();
std::vector<Reference> ternary_references();
std::vector<Reference> reduction_references();
std::vector<Reference> scan_references();
std::vector<Reference> row_references();
std::vector<Reference> product_references();
std::vector<Reference> quantised_references();
std::vector<Reference> join_references();
std::vector<Reference> shift_references();
std::vector<Reference> movement_references();
std::vector<Reference> indexing_references();
std::vector<Reference> order_references();
std::vector<Reference> normalisation_references();
std::vector<Reference> loss_references();
std::vector<Reference> gate_references();

}  // namespace opcert
