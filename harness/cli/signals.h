// Turns the signals that would end the program into a request to stop and report.
#pragma once

#include <atomic>

namespace opcert {

// Returns the flag that SIGINT, SIGTERM and SIGHUP set from now on. Another of them, two seconds or
// more after the first, ends the program at once. A closed pipe or a file size limit only makes the
// write fail.
const std::atomic<bool>& catch_signals();

}  // namespace opcert
