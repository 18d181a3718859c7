// The two pieces of CUDA's syntax that are not C++, rewritten for the host runtime.
#pragma once

#include <string>
#include <string_view>

namespace opcert {

// Takes and gives preprocessed source, with every line where it was. Rewrites launches with
// <<<...>>>, and declarations of `extern __shared__` arrays. What it does not understand it leaves
// for the compiler to report.
std::string rewrite_cuda_syntax(std::string_view source);

}  // namespace opcert
