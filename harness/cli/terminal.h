// Standard output and standard error: results, errors and the progress bar.
#pragma once

#include <opcert/harness/records/report.h>
#include <opcert/harness/report/text/progress_bar.h>

#include <string_view>

namespace opcert {

// To stdout, at once. The text has to be printable already.
void print(std::string_view text);

// "opcert: MESSAGE" to stderr, made printable.
void print_error(std::string_view message);

// Whether stdout is a terminal that shows colour, and NO_COLOR is not set.
bool wants_colour();

// Keeps files that are opened later from taking the place of a closed stdout or stderr.
void reserve_standard_streams();
// Why some of what was printed is lost; empty if none is.
std::string output_problem();

}  // namespace opcert
