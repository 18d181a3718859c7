// The names in report.json that its writer and its reader must agree on.
#pragma once

#include <opcert/specs/domain.h>
#include <opcert/specs/names.h>

#include <array>
#include <string_view>
#include <utility>

namespace opcert::stored {

inline constexpr int format = 1;

inline constexpr auto memory_names = std::to_array<std::string_view>({"host", "cuda", "own"});
inline constexpr auto layout_names =
    std::to_array<std::string_view>({"any", "non_negative", "unit_inner", "contiguous"});

inline constexpr auto domain_sizes = std::to_array<std::pair<const char*, std::int64_t Domain::*>>({
    {"alignment", &Domain::alignment},
    {"inner_multiple", &Domain::inner_multiple},
    {"max_inner", &Domain::max_inner},
    {"max_elements", &Domain::max_elements},
    {"max_inputs", &Domain::max_inputs},
    {"base_alignment", &Domain::base_alignment},
    {"ulps", &Domain::ulps},
});
inline constexpr auto domain_flags = std::to_array<std::pair<const char*, bool Domain::*>>({
    {"empty", &Domain::empty},
    {"mixed_dtypes", &Domain::mixed_dtypes},
    {"invalid_calls", &Domain::invalid_calls},
    {"aliasing", &Domain::aliasing},
    {"non_finite", &Domain::non_finite},
    {"numbers", &Domain::numbers},
    {"broadcasting", &Domain::broadcasting},
    {"subnormals", &Domain::subnormals},
});

}  // namespace opcert::stored
