// The pieces of CUDA's syntax that are not C++, rewritten for the host runtime.
#pragma once

#include <string>
#include <string_view>

namespace opcert {

// Takes and gives preprocessed source, with every line where it was. Rewrites launches, kernels,
// shared variables and inline PTX, to what kernels/host/rewritten.h declares. What it does not
// understand it leaves for the compiler to report.
std::string rewrite_cuda_syntax(std::string_view source);

// A header of the CUDA Toolkit that the source has included, since the host runtime has no stand-in
// for it. Empty if there is none.
std::string toolkit_header(std::string_view source);

}  // namespace opcert
