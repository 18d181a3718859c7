// Visiting a shape in row-major order, for kernels whose offsets are not all addresses.
#pragma once

#include <opcert/kernels/core/indexer.h>

#include <array>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// Unlike a Loop, it neither reorders nor turns dims: element i is the i-th in row-major order.
template <int n>
WideIndexer<n> row_major_indexer(const Dims& shape, const std::array<Dims, n>& strides) {
  WideIndexer<n> indexer{};
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    if (shape[dim] == 1) continue;
    const int inner = indexer.rank - 1;
    bool merges = inner >= 0;
    for (int i = 0; i < n && merges; ++i) {
      merges = strides[i][dim] == indexer.strides[inner][i] * indexer.shape[inner];
    }
    if (merges) {
      indexer.shape[inner] *= shape[dim];
      continue;
    }
    indexer.shape[indexer.rank] = shape[dim];
    for (int i = 0; i < n; ++i) indexer.strides[indexer.rank][i] = strides[i][dim];
    ++indexer.rank;
  }
  return indexer;
}

// A 0-dim view as a vector of one element, which has the dims 0 and -1.
inline View with_a_dim(const View& view) { return view.rank() == 0 ? view.unsqueezed(0) : view; }

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
