// The bound on dot products that a kernel may take in any order, and on tensor cores: the elements
// of matrix products and of convolutions.
#pragma once

#include <opcert/reference/arrays/matrices.h>
#include <opcert/reference/bounds/estimates.h>

namespace opcert {

// Each result is alpha * dot + beta * addend.
struct ProductForm {
  DType dtype = f32;
  Accuracy accuracy = Accuracy::strict;
  double alpha = 1;
  double beta = 0;
  bool stores_dot = false;   // a kernel may store alpha * dot before it adds to it
  bool skips_zeros = false;  // it need not multiply by a zero on the right, which may be padding
  bool scatters = false;     // it may add the terms with atomics, which flush f32's subnormals
  // Under `fast` it may transform the right factors, as Winograd's method and the FFT do. Each then
  // counts as this large.
  double transformed_size = 0;
};

// Sets the estimate at `first + i * pitch + j` from vector i of `left`, vector j of `right`, and
// the addend at that same place.
void estimate_products(const ProductForm& form, const Vectors<double>& left,
                       const Vectors<double>& right, const Reals& addends, std::int64_t first,
                       std::int64_t pitch, Estimates& estimates);

}  // namespace opcert
