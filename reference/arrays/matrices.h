// Matrices in a batch, and their products.
#pragma once

#include <opcert/specs/dims.h>

#include <Eigen/Core>

#include <cstdint>

namespace opcert {

// Vectors of one length, end to end: the rows of a row-major matrix are its columns.
template <class T>
using Vectors = Eigen::Ref<const Eigen::MatrixX<T>>;

// Element (i, j) is the dot product of vector i of `a` and vector j of `b`.
Eigen::MatrixXd dot_products(const Vectors<double>& a, const Vectors<double>& b);
Eigen::MatrixX<long double> dot_products(const Vectors<long double>& a,
                                         const Vectors<long double>& b);

// Which matrix of a tensor with that shape serves matrix `index` of the batch. Where the tensor has
// a shorter dim, each of its matrices serves several neighbours.
std::int64_t serving_matrix(const Dims& shape, const Dims& batch, std::int64_t index);

}  // namespace opcert
