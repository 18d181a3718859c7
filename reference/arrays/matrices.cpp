#include <opcert/reference/arrays/matrices.h>

namespace opcert {

Eigen::MatrixXd dot_products(const Vectors<double>& a, const Vectors<double>& b) {
  return a.transpose() * b;
}

// No processor has vectors of these, so blocking gains nothing.
Eigen::MatrixX<long double> dot_products(const Vectors<long double>& a,
                                         const Vectors<long double>& b) {
  return a.transpose().lazyProduct(b);
}

std::int64_t serving_matrix(const Dims& shape, const Dims& batch, std::int64_t index) {
  std::int64_t found = 0;
  std::int64_t stride = 1;
  for (int own = shape.size() - 3, dim = batch.size() - 1; own >= 0 && dim >= 0; --own, --dim) {
    found += index % batch[dim] / (batch[dim] / shape[own]) * stride;
    index /= batch[dim];
    stride *= shape[own];
  }
  return found;
}

}  // namespace opcert
