// A certificate on the terminal.
#pragma once

#include <opcert/harness/certificate/certificate.h>

#include <string>

namespace opcert {

// A table of the verdicts and the first reasons for those below the top, or why there are none.
std::string format_verdicts(const Certificate& certificate);

// Lines that say what was tested: the backend, its file's hash, the driver.
std::string format_identity(const Certificate& certificate, const BackendInfo& backend);

}  // namespace opcert
