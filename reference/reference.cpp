#include <opcert/reference/reference.h>

#include <opcert/reference/families.h>

#include <utility>

namespace opcert {

std::vector<Reference> builtin_references() {
  std::vector<Reference> all;
  const auto add = [&](std::vector<Reference> family) {
    for (Reference& reference : family) all.push_back(std::move(reference));
  };
  add(copy_references());
  add(round_references());
  add(unary_references());
  add(binary_references());
  add(ternary_references());
  add(reduction_references());
  add(scan_references());
  add(row_references());
  add(product_references());
  add(quantised_references());
  add(join_references());
  add(shift_references());
  add(movement_references());
  add(indexing_references());
  add(order_references());
  add(normalisation_references());
  add(loss_references());
  add(gate_references());
  return all;
}

}  // namespace opcert
