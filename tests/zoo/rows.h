// What the specimens that work row by row are written with.
#pragma once

#include <functional>
#include <vector>

#include "zoo/zoo.h"

namespace opcert::zoo {

using Row = std::vector<float>;

double number(const Job& job, const char* attr, double otherwise);

// Calls along one dim, or over the last one alone, go to `compute`; the others are left right. It
// returns one value or a whole row.
void by_rows(Job& job, const std::function<Row(Row)>& compute);

// For valid calls in these dtypes alone.
Specimen in(std::uint32_t dtypes, Specimen specimen);

}  // namespace opcert::zoo
