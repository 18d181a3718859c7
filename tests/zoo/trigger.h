// Compares a diagnosis with what a specimen's kernel really needs.
#pragma once

#include <opcert/harness/records/report.h>

#include <string>

#include "zoo/zoo.h"

namespace opcert::zoo {

// The commonest finding of the specimen's first kind, if there is one.
const Finding* main_finding(const Specimen& specimen, const Report& report);

// What the diagnosis leaves out of the trigger, and what it says that is not in it. Empty if they
// match.
std::string difference(const Specimen& specimen, const Diagnosis& diagnosis);

}  // namespace opcert::zoo
