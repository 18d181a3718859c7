// The catalogue as a Markdown page, which is docs/reference/ops.md.
#pragma once

#include <string>

namespace opcert {

std::string format_op_table();

}  // namespace opcert
