// A backend together with the ops that it brings.
#pragma once

#include <opcert/harness/judge/catalogue.h>

#include <span>
#include <string>

namespace opcert {

// Throws Error for an op that lacks a part, or whose name is taken or unfit for a file's name.
void add_custom_ops(Catalogue& catalogue, std::span<const Op> ops);

// Adds the custom ops of a backend that Backend::load has loaded by this name, if it has any. Also
// throws Error if they were compiled against another build of opcert.
void add_custom_ops_of(Catalogue& catalogue, const std::string& backend);

}  // namespace opcert
