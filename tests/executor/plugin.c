/* A plug-in as one built against the first, shortest table would be. It has `round`, and refuses
 * every call. */
#include <opcert/backend.h>

static int32_t supports(void* state, const char* op, opcert_domain* domain) {
  (void)state;
  domain->dtypes = OPCERT_F32;
  return strcmp(op, "round") == 0;
}

static opcert_status run(void* state, const opcert_call* call) {
  (void)state;
  call->set_message(call, "not today");
  return OPCERT_REFUSED;
}

#ifdef WITHOUT_ENTRY
#define opcert_backend_v1 another_entry
#endif

const opcert_backend* opcert_backend_v1(void) {
  static const opcert_backend table = {
      .struct_size = offsetof(opcert_backend, memory_kind),
      .interface_version = OPCERT_INTERFACE_VERSION,
      .supports = supports,
      .run = run,
      .memory_kind = 99, /* past struct_size, so never read */
  };
  return &table;
}
