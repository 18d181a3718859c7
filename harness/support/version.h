// The release that this build is of.
#pragma once

#include <string_view>

namespace opcert {

std::string_view version();

}  // namespace opcert
