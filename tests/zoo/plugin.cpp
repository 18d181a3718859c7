// The zoo as a plug-in: a backend with one op, which is the specimen that $OPCERT_ZOO names.
#include <cstdlib>

#include "zoo/zoo.h"

namespace {

using opcert::zoo::Specimen;

const Specimen* chosen() {
  static const Specimen* const specimen = [] {
    const char* name = std::getenv(opcert::zoo::specimen_variable);
    return name == nullptr ? nullptr : opcert::zoo::find_specimen(name);
  }();
  return specimen;
}

const char* start(void* /*state*/) {
  return chosen() != nullptr ? nullptr : "set OPCERT_ZOO to a name from tests/zoo/README.md";
}

std::int32_t supports(void* /*state*/, const char* op, opcert_domain* domain) {
  *domain = chosen()->domain;
  domain->struct_size = sizeof(opcert_domain);
  return chosen()->op == op ? 1 : 0;
}

opcert_status run(void* /*state*/, const opcert_call* call) {
  return opcert::zoo::run_specimen(*chosen(), *call);
}

}  // namespace

const opcert_backend* opcert_backend_v1() {
  static constexpr opcert_backend table{.struct_size = sizeof(opcert_backend),
                                        .interface_version = OPCERT_INTERFACE_VERSION,
                                        .supports = supports,
                                        .run = run,
                                        .flags = OPCERT_HOST_STREAMS,
                                        .name = "zoo",
                                        .start = start};
  return &table;
}
