#include <opcert/harness/support/version.h>

namespace opcert {

std::string_view version() { return OPCERT_VERSION; }

}  // namespace opcert
