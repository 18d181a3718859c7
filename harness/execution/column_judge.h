// The reference of an op along a dim must hold all rows that lie side by side, as the columns of a
// matrix do, and so runs on one thread. With that dim last, the same rows are shared out.
#pragma once

#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/judge/judge.h>

namespace opcert::detail {

// The dim, if the call has a large result of that kind.
std::optional<int> dim_of_columns(const PreparedCase& prepared);

// As `judge`, for a result in host memory. A failure names elements as if `dim` were the last.
Outcome judge_columns(const PreparedCase& prepared, int dim, const std::byte* result,
                      const Layout& layout, const Array& poison, ThreadPool* pool);

}  // namespace opcert::detail
