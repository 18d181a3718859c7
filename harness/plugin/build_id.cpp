// A file of its own, since it is compiled again whenever the digest changes.
#include <version>

#if defined(_LIBCPP_VERSION)
#define OPCERT_LIBRARY "libc++"
#elif defined(_GLIBCXX_DEBUG)
#define OPCERT_LIBRARY "libstdc++ in debug mode"
#elif _GLIBCXX_USE_CXX11_ABI
#define OPCERT_LIBRARY "libstdc++"
#else
#define OPCERT_LIBRARY "libstdc++ with the old ABI"
#endif

namespace opcert {

const char* build_id() {
  return OPCERT_VERSION " (headers " OPCERT_HEADER_DIGEST ", " OPCERT_LIBRARY ")";
}

}  // namespace opcert
