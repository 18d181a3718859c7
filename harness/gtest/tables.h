// Tensors as tables, and the account of where a result differs from what was expected.
//
// A slice is written as in Python, "2, 0:4, -8:". Dims that it leaves out are shown whole.
#pragma once

#include <opcert/harness/tensor.h>

#include <string>
#include <string_view>

namespace opcert {

// Without a slice, the first 8 rows and columns of the first matrix. Throws Error for a bad slice.
std::string table(const Tensor& tensor, std::string_view slice = "");

namespace detail {

// The worst element, the largest and mean error, and a slice: without one, that around the worst.
std::string format_comparison(const Compared& compared, std::string_view slice);

}  // namespace detail
}  // namespace opcert
